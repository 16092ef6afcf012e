"""A site's folder of tables, in each layout."""

from datetime import datetime

import polars as pl
import pytest

from mosaic_client.layout import read_site, rule_columns, table_files
from mosaic_shared.errors import DataError, SettingsError
from mosaic_shared.study.schema import Modality, Schema
from mosaic_shared.study.settings import Settings

LABELS = "id,y,prediction_time a,1,10 b,0,5 c,0,"
WIDE = "id,y,split,age,lab_a,lab_b,story,los a,1,train,30,1,2,fell,3 b,0,test,17,,4,,5"


@pytest.fixture
def site(tmp_path):
    """Write each file, whose rows are parted by spaces."""

    def write(**files):
        for name, rows in files.items():
            (tmp_path / f"{name}.csv").write_text(rows.replace(" ", "\n"))
        return tmp_path

    return write


def read(folder, known=None, *, scoring=False, **settings):
    return read_site(folder, Settings(outcome="y", **settings), known, scoring=scoring)


def rows(files, name):
    table = files.sources[name].table
    return [(id, *cells) for id, cells in zip(table.ids, table.cells.rows(), strict=True)]


def kinds(files):
    return {name: source.kind for name, source in files.sources.items()}


def noted(files, *words):
    return any(all(word in note for word in words) for note in files.notes)


def test_kinds_are_inferred(site):
    genes = ",".join(f"g{n}" for n in range(1001))
    folder = site(
        Dx="id,Minute,Code,value a,2,007,1.5 a,1,008,",
        notes="id,text a,one a,two b,",
        xray="id,path a,images\\a.png",
        genes=f"id,{genes} a{',1' * 1001}",
        visit="id,code,age a,x,3",
    )
    (folder / "images").mkdir()
    (folder / "images" / "a.png").touch()
    files = read(folder)
    assert list(kinds(files).items()) == [
        ("dx", "codes"),
        ("genes", "wide"),
        ("notes", "text"),
        ("visit", "table"),
        ("xray", "image"),
    ]
    assert rows(files, "dx") == [("a", "008", None), ("a", "007", 1.5)]
    assert rows(files, "notes") == [("a", "one"), ("a", "two")]
    assert rows(files, "xray") == [("a", str(folder / "images" / "a.png"))]
    assert files.labels is None
    assert noted(files, "Dx.csv", "whatever its time")
    assert noted(files, "kinds={visit:codes}")
    assert list(table_files(folder)) == list(files.sources)


def test_the_values_of_codes(site):
    assert rows(read(site(dx="id,code,value a,x,<0.5", none="id,code,value")), "dx") == [
        ("a", "x", 0.5)
    ]
    folder = site(dx="id,code,value a,x,positive")
    with pytest.raises(DataError, match=r"row 2, column 'value'.*exclude=\[dx/value\]"):
        read(folder)
    assert rows(read(folder, exclude=("dx/value",)), "dx") == [("a", "x", None)]


def test_typed_files_are_cut_alike(tmp_path):
    times = [datetime(2024, 1, 1, 12), datetime(2024, 1, 1, 12, 0, 1)]
    labels = {"id": [7], "y": [True], "prediction_time": times[:1]}
    pl.DataFrame(labels).write_parquet(tmp_path / "labels.parquet")
    events = {"id": [7, 7], "time": times, "code": [250, 401], "value": [1.5, 2.0]}
    pl.DataFrame(events).write_parquet(tmp_path / "dx.parquet")
    assert rows(read(tmp_path), "dx") == [("7", "250", 1.5)]


def test_a_kind_can_be_set(site):
    folder = site(dx="id,code,unit a,x,mg a,y,g", report="id,body a,fine")
    with pytest.raises(DataError, match=r"row 3.*kinds=\{dx:codes\}"):
        read(folder)
    files = read(folder, kinds={"DX": "codes", "report": "text", "absent": "wide"})
    assert rows(files, "dx") == [("a", "x", None), ("a", "y", None)]
    assert rows(files, "report") == [("a", "fine")]
    assert noted(files, "'unit'", "not used")
    assert noted(files, "kinds", "'absent'")


@pytest.mark.parametrize("scoring", [False, True])
def test_later_events_change_nothing(site, scoring):
    events = "id,time,code,value a,10,at,1 a,,static, a,-3,early,2 c,1,unknown, c,,static,"
    folder = site(labels=LABELS, dx=events, xray="id,day,path")
    before = read(folder, scoring=scoring)
    site(dx=f"{events} a,10.5,late,high b,6,late,", xray="id,day,path b,6,absent.png")
    after = read(folder, scoring=scoring)
    assert rows(after, "dx") == [
        ("a", "static", None),
        ("c", "static", None),
        ("a", "early", 2),
        ("a", "at", 1),
    ]
    assert rows(before, "dx") == rows(after, "dx")
    assert kinds(before) == kinds(after) == {"dx": "codes"}
    assert before.notes == after.notes
    assert noted(after, "1 ids have no prediction time")
    assert (after.labels is None) == scoring


def test_times_may_be_dates_but_not_a_mix(site):
    notes = "id,date,text a,2024-01-02,late a,2024-01-01,early"
    folder = site(labels="id,y,prediction_time a,1,2024-01-01T12:00", notes=notes)
    assert rows(read(folder), "notes") == [("a", "early")]
    assert rows(read(folder, exclude=("date",)), "notes") == [("a", "early")]
    with pytest.raises(DataError, match=r"'date': it holds dates.*'prediction_time' holds numbers"):
        read(site(labels=LABELS))


@pytest.mark.parametrize(
    ("header", "message"), [("charted,unit", "named as a time"), ("day,end_time", "could be")]
)
def test_a_doubtful_time_column_is_refused(site, header, message):
    with pytest.raises(DataError, match=message):
        read(site(labels=LABELS, dx=f"id,code,{header} a,x,1,2"), kinds={"dx": "codes"})


def test_one_wide_table_beside_another_file(site):
    groups = {"Labs": ("LAB_*",), "who": ("age", "lab_b"), "story": ("story",), "ecg": ("qt",)}
    folder = site(export=WIDE, notes="id,text b,hello")
    files = read(folder, modalities=groups, kinds={"story": "text"})
    assert kinds(files) == {"labs": "table", "notes": "text", "story": "text", "who": "table"}
    assert rows(files, "labs") == [("a", 1), ("b", None)]
    assert rows(files, "who") == [("a", 30, 2), ("b", 17, 4)]
    assert rows(files, "story") == [("a", "fell")]
    assert files.labels.cells.select("y", "split").rows() == [("1", "train"), ("0", "test")]
    assert noted(files, "'los'", "in no modality")
    assert noted(files, "modalities.ecg")


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ({"a": ("age", "y")}, "'y': this is never a feature"),
        ({"a": ("age", "agee")}, "lacks the columns 'agee'"),
        ({"a": ("lab*",), "b": ("*_a",)}, "'lab_a' are in more than one"),
    ],
)
def test_bad_groups(site, groups, message):
    with pytest.raises(DataError, match=message):
        read(site(export=WIDE), modalities=groups)


def test_a_wide_table_is_scored_up_to_its_prediction_times(site):
    folder = site(export="id,prediction_time,age a,5,30", notes="id,day,text a,5,seen a,6,late")
    known = Schema((Modality("notes", ("1",), {}, "text"), Modality("who", ("age",), {})))
    files = read(folder, known, scoring=True, modalities={"who": ("age",)})
    assert (rows(files, "notes"), rows(files, "who")) == ([("a", "seen")], [("a", 30)])


def test_labels_may_not_be_in_two_files(site):
    with pytest.raises(DataError, match=r"'split': this is never a feature.*labels.csv only"):
        read(site(export=WIDE, labels=LABELS), modalities={"who": ("age",)})


def test_a_single_table_is_one_modality_and_is_scored_without_its_outcome(site):
    files = read(site(north=WIDE), exclude=("lab_*", "features/los"))
    assert rows(files, "features") == [("a", 30, "fell"), ("b", 17, None)]
    assert files.labels.cells.columns == ["y", "split"]
    assert noted(files, "mosaic init")
    known = Schema((Modality("features", ("age",), {}),))
    assert rows(read(site(north="id,age z,9"), known, scoring=True), "features") == [("z", 9)]


def test_exclusions(site):
    folder = site(labs="id,a,b,mg/dL x,1,2,3", vitals="id,a,c x,4,5", junk="no-header")
    files = read(folder, exclude=("JUNK", "labs/a", "mg/dl", "c*", "typo"))
    assert (rows(files, "labs"), rows(files, "vitals")) == ([("x", 2)], [("x", 4)])
    assert files.notes == (
        "`exclude` names 'typo', which this site does not have. Check the spelling.",
    )


def test_a_model_decides_what_is_read(site):
    folder = site(labs="id,Ward,crp,extra a,01,2,<5", report="id,body a,fine", other="no-header")
    known = Schema(
        (Modality("labs", ("crp",), {"ward": ("01",)}), Modality("report", ("1",), {}, "text"))
    )
    files = read(folder, known, scoring=True, eligibility=("age > 1",))
    assert files.sources["labs"].table.cells.to_dicts() == [{"crp": 2, "Ward": "01"}]
    assert rows(files, "report") == [("a", "fine")]
    assert noted(files, "other.csv", "not a modality of this model")
    with pytest.raises(DataError, match="lacks the columns 'crp'"):
        read(site(labs="id,ward a,1"), known)


@pytest.fixture
def admissions(site):
    return site(
        labels="id,y,patient,admitted a,1,p,2020-05-01 b,0,p,2019-01-01 c,0,q,2021-01-01 "
        "d,1,q,2021-01-01 e,0,r,",
        who="id,age,ward a,18,ICU b,17,icu c,40,2 d,50,er e,,",
        dx="id,code a,x b,x c,x d,x e,x",
    )


@pytest.mark.parametrize(
    ("rules", "kept", "removed"),
    [
        (["age >= 18"], "acd", (2,)),
        (["AGE==18.0"], "a", (4,)),
        (["ward != icu"], "cd", (3,)),
        (["ward in [ 'icu', 2 ]"], "abc", (2,)),
        (["ward is known"], "abcd", (1,)),
        (["admitted < 2021-01-01"], "ab", (3,)),
        (["first admitted"], "bc", (3,)),
        (["last admitted"], "ac", (3,)),
        (["age >= 18", "first admitted"], "ac", (2, 1)),
        (["age > 99", "age < 3", "first admitted"], "", (5, 0, 0)),
    ],
)
def test_eligibility(admissions, rules, kept, removed):
    files = read(admissions, eligibility=tuple(rules), exclude=("who",))
    assert "".join(files.labels.ids) == "".join(files.sources["dx"].table.ids) == kept
    assert tuple(rule.subjects for rule in files.ineligible) == removed


@pytest.mark.parametrize(
    "rule", ["age", "age = 3", "age > old", "sex == f or sex == m", "a in []", "1 < age < 3"]
)
def test_a_rule_that_is_not_understood(rule):
    with pytest.raises(SettingsError, match="eligibility rule"):
        rule_columns(Settings(eligibility=(rule,)))


def test_the_columns_of_rules(admissions):
    rules = ("first visit == 1", "last seen", "'a<b' is known", "seen>1")
    assert rule_columns(Settings(eligibility=rules)) == ("first visit", "seen", "a<b")
    with pytest.raises(DataError, match="no table has the column 'code'"):
        read(admissions, eligibility=("code == x",))


def test_every_problem_is_raised_at_once(site):
    folder = site(
        labels="id,y a,1 a,0",
        labs="id,crp,y a,1e31,1",
        names="id,name " + " ".join(f"{n},x{n}x" for n in range(201)),
        vitals="mrn,hr a,1",
        xray="id,path a,secret.png",
    )
    with pytest.raises(DataError) as raised:
        read(folder)
    lines = str(raised.value).splitlines()
    expected = ["also in row 2", "beyond 1e+30", "never a feature", "200 different", "'id' column"]
    assert len(lines) == 6
    assert all(any(words in line for line in lines) for words in [*expected, "no such file"])
    assert "secret" not in str(raised.value)


def test_too_many_table_columns(site):
    names = ",".join(f"g{n}" for n in range(2001))
    folder = site(genes=f"id,{names},batch a{',1' * 2001},x")
    with pytest.raises(DataError, match=r"2,000 columns.*kinds=\{genes:wide\}"):
        read(folder)
    assert kinds(read(folder, exclude=("batch",))) == {"genes": "wide"}
