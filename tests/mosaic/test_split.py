import csv

import polars as pl
import pytest
from PIL import Image

from tests import support

GROUPS = [
    f"modalities.{name}=[{','.join(columns)}]" for name, columns in support.MODALITIES.items()
]


def table(data, name):
    frames = [
        pl.read_csv(path, infer_schema=False).with_columns(home=pl.lit(path.parent.name))
        for path in sorted(data.glob(f"*/{name}.csv"))
    ]
    return pl.concat(frames).sort("id")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    frame = support.cohort(rows=1200, sites=2)
    frame = frame.with_columns(patient=pl.col("site") + pl.col("id").str.head(5))
    return support.write_sites(frame, tmp_path_factory.mktemp("source"))


@pytest.fixture
def split(cli, source, tmp_path):
    def call(*arguments, out="data"):
        cli("split", source, "--out", tmp_path / out, *arguments).succeeded()
        return tmp_path / out

    return call


def test_cells_are_kept_and_patients_stay_whole(split, source):
    data = split("--sites", 4, "--size-skew", 6)
    for name in (*support.MODALITIES, "labels"):
        assert table(data, name).drop("home").equals(table(source, name).drop("home"))
    homes = table(data, "labels").unique(["patient", "home"])
    assert homes["patient"].is_unique().all()
    sizes = homes["home"].value_counts()["count"]
    assert sizes.max() / sizes.min() == pytest.approx(6, rel=0.1)


def test_a_seed_decides_everything(split):
    first, again, other = (
        table(split("--sites", 3, "--drop", 0.3, f"seed={seed}", out=name), "labs")
        for name, seed in zip("abc", (1, 1, 2), strict=True)
    )
    assert first.equals(again)
    assert not first.equals(other)


def test_outcome_skew_parts_the_sites_rates(split):
    def spread(skew):
        data = split("--sites", 4, "--outcome", "died", "--outcome-skew", skew, out=str(skew))
        return table(data, "labels").group_by("home").agg(pl.col("died").cast(int).mean())["died"]

    assert spread(1).std() > 2 * spread(0).std()


def test_dropping_by_outcome_hits_events_more_and_spares_what_is_kept(split, source):
    data = split(
        *("--sites", 2, "--drop", 0.4, "--drop-by", "outcome", "--outcome", "died"),
        *("--keep", "history"),
    )
    assert len(table(data, "history")) == 1200
    had = table(source, "labs").join(table(source, "labels"), "id")
    had = had.with_columns(lost=~pl.col("id").is_in(table(data, "labs")["id"].implode()))
    assert had["lost"].mean() == pytest.approx(0.4, abs=0.05)
    assert had.filter(died="1")["lost"].mean() > had.filter(died="0")["lost"].mean() + 0.3


def test_dropping_by_site_takes_whole_files_but_never_all(split):
    data = split("--sites", 6, "--drop", 0.9, "--drop-by", "site")
    files = [{path.stem for path in site.iterdir()} - {"labels"} for site in data.iterdir()]
    assert all(files)
    assert set.union(*files) == set(support.MODALITIES)
    assert sum(map(len, files)) < 12


def test_one_table_is_split_by_a_column_and_then_simulated(cli, tmp_path):
    support.cohort().write_csv(path := tmp_path / "all.csv")
    data = tmp_path / "data"
    cli("split", path, "--out", data, "--by", "Site", "--drop", 0.5, *GROUPS).succeeded()
    rows = table(data, "all")
    assert len(rows) == 400
    assert (rows["home"] == rows["site"]).all()
    assert (rows["age"].is_null() == rows["ward"].is_null()).all()
    assert rows["age"].null_count() > 80
    assert rows.select(pl.any_horizontal(pl.col("age", "crp", "volume").is_not_null()).all()).item()
    run = tmp_path / "run"
    cli("simulate", data, "--outcome", "died", "--out", run, "report=false", *GROUPS).succeeded()


def test_awkward_cells_are_verbatim_and_names_stay_in_the_folder(cli, tmp_path):
    rows = [["007", "../up", "1.50", 'a "b",\nc'], ["7", "A", "NA", "=1"], ["8", "a", "1e3", ""]]
    with (path := tmp_path / "t.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["id", "where", "x.*", "note"], *rows])
    cli("split", path, "--out", tmp_path / "data", "--by", "where").succeeded()
    files = sorted((tmp_path / "data").glob("*/t.csv"))
    assert len({file.parent.name.casefold() for file in files}) == 3
    assert sorted(list(csv.reader(f.read_text().splitlines(True)))[1] for f in files) == rows


def test_equal_ids_at_two_sites_stay_two_people_and_images_follow(cli, tmp_path):
    for site in "ab":
        (folder := tmp_path / "source" / site).mkdir(parents=True)
        (folder / "xray.csv").write_text(f"id,path\n1,{site}.png\n")
        Image.new("L", (4, 4)).save(folder / f"{site}.png")
    cli("split", tmp_path / "source", "--out", tmp_path / "data", "--sites", 1).succeeded()
    assert table(tmp_path / "data", "xray")["id"].to_list() == ["a:1", "b:1"]
    assert len(list((tmp_path / "data").glob("*/*.png"))) == 2


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        ((), "--by"),
        (("--by", "nothing"), "'nothing'"),
        (("--sites", 900), "fewer"),
        (("--sites", 2, "--drop", 1), "--drop"),
        (("--sites", 2, "--outcome-skew", 0.5), "--outcome"),
        (("--sites", 2, "--drop", 0.2, "--keep", "genes"), "genes"),
    ],
)
def test_a_refusal_writes_nothing(cli, source, tmp_path, arguments, word):
    cli("split", source, "--out", tmp_path / "data", *arguments).refused(word)
    assert not list(tmp_path.iterdir())


def test_nothing_is_overwritten(cli, split, source):
    cli("split", source, "--out", split("--sites", 2), "--sites", 3).refused("exists")
    cli("split", source, "--out", source / "new", "--sites", 3).refused("lies in")
