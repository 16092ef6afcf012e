"""`mosaic check` lists every problem at once, and warns only with cause."""

import re

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from mosaic.inspection.cells import Cells
from mosaic.inspection.findings import inspect
from mosaic.inspection.leakage import Target, find_leaks
from mosaic.inspection.units import unit_warnings
from mosaic_shared.study.settings import Settings
from tests import support


def figures(text, label):
    """The cells of the first row with this label."""
    return re.search(rf"^{re.escape(label)}  +(.*)$", text, re.MULTILINE)[1].split()


def edit(path, change):
    change(pl.read_csv(path, infer_schema=False)).write_csv(path)


def test_the_tables_count_what_the_files_hold(cli, tmp_path):
    frame = support.cohort()
    data = support.write_sites(frame, tmp_path / "data")
    out = cli("check", data, "--outcome", "died", "eligibility=['age >= 60']").succeeded().out

    def counts(condition):
        own = [frame.filter(condition, site=f"site0{index}").height for index in range(3)]
        return [str(count) for count in (sum(own), *own)]

    old = pl.col("age") >= 60
    assert figures(out, "In the files") == counts(pl.lit(True))
    assert figures(out, "Removed by: age >= 60") == counts(~old)
    assert figures(out, "Eligible") == figures(out, "Subjects") == counts(old)
    both = pl.col("crp").is_not_null() & pl.col("volume").is_not_null()
    assert figures(out, "all modalities") == counts(old & both)
    assert figures(out, "Events") == counts(old & (pl.col("died") == 1))
    assert figures(out, "Training rows") == counts(old & (pl.col("split") == "train"))
    share = frame.filter(old)["crp"].is_not_null().mean()
    assert figures(out, "labs (table, 4)")[0] == f"{share:.0%}"


def test_every_problem_is_listed_at_once(cli, tmp_path):
    data = support.write_sites(support.cohort(), tmp_path / "data")
    edit(data / "site00" / "labs.csv", lambda rows: pl.concat([rows, rows.head(1)]))
    edit(data / "site00" / "scan.csv", lambda rows: rows.rename({"id": "key"}))
    edit(data / "site00" / "history.csv", lambda rows: rows.drop("ward"))
    edit(data / "site01" / "labels.csv", lambda rows: rows.with_columns(split=pl.lit("dev")))
    edit(data / "site02" / "history.csv", lambda rows: rows.with_columns(smoker=pl.lit("never")))
    finished = cli("check", data, "--outcome", "died")
    finished.refused(
        "5 problems",
        "this id is also in row",
        "no 'id' column",
        "lacks the column 'ward'",
        "the split must be train or test",
        "text at site02",
    )
    assert finished.code == 1
    cli("check", data).refused("4 problems")


def test_one_site_needs_no_outcome(cli, tmp_path):
    folder = support.write_site(support.cohort(), tmp_path / "north")
    finished = cli("check", folder).succeeded()
    assert figures(finished.out, "Subjects") == ["400"]
    assert "Privacy" not in finished.out


def test_36_sites_fit_80_columns(cli, tmp_path):
    data = support.write_sites(support.cohort(rows=720, sites=36), tmp_path / "data")
    out = cli("check", data).succeeded().out
    assert max(map(len, out.splitlines())) <= 80
    assert len(re.findall(r"^site35 ", out, re.MULTILINE)) == 2


def test_warnings_alone_do_not_fail_and_only_training_rows_count(cli, tmp_path):
    frame = support.cohort(rows=600).with_columns(
        pl.when(site="site02").then(pl.col("volume") / 1000).otherwise("volume").alias("volume"),
        late=pl.when(split="train").then("died").otherwise(1 - pl.col("died")),
    )
    data = support.write_sites(frame, tmp_path / "data", support.MODALITIES | {"after": ["late"]})
    err = cli("check", data, "--outcome", "died").succeeded().err
    assert err.count("Warning: ") == 2
    assert "'volume': the values at site02 look to be in other units" in err
    assert "'late': its value alone nearly determines 'died' (AUROC 1.00" in err


@pytest.mark.parametrize(
    ("usual", "spread", "convert", "guess"),
    [
        (120, 0.35, lambda x: x / 18, "mmol/L"),
        (37, 0.02, lambda x: x * 1.8 + 32, "Fahrenheit"),
        (80, 0.27, lambda x: x * 2.2046, "pounds"),
        (170, 0.06, lambda x: x / 100, "cm against m"),
        (0.5, 0.3, lambda x: x * 100, "percent"),
        (80, 0.27, lambda x: x * 1.4, None),
        (65, 0.2, lambda x: np.linspace(0.1, 17, len(x)), None),  # a children's hospital
    ],
)
def test_other_units_are_told_from_case_mix(usual, spread, convert, guess):
    a, b, c = usual * np.random.default_rng(0).lognormal(0, spread, (3, 200))
    c = convert(c)
    sites = {"a": pl.DataFrame({"x": a}), "b": pl.DataFrame({"x": b}), "c": pl.DataFrame({"X": c})}
    warnings = list(unit_warnings("labs", sites))
    assert len(warnings) == (guess is not None)
    assert all("values at c look" in each and guess in each for each in warnings)


def leaks(columns, kind, outcome, observed=None):
    cells = Cells.of(pl.DataFrame(columns, nan_to_null=True))
    observed = np.ones(len(outcome), dtype=bool) if observed is None else observed
    found = find_leaks("m", cells, observed, [Target("y", kind, outcome.astype(float))])
    return {leak.column: leak for leak in found}


def test_leaks_of_a_binary_outcome():
    rng = np.random.default_rng(0)
    died, noise = rng.random(1000) < 0.1, rng.normal(size=1000)
    columns = {
        "strong": 1.5 * died + noise,
        "late": -2.7 * died + noise,
        "cause": np.where(died, noise, np.nan),
        "ward": rng.integers(150, size=1000).astype(str),
        "exit": np.where(died, "morgue", rng.choice(["home", "rehab"], 1000)),
    }
    found = leaks(columns, "binary", died)
    assert {name: leak.by_presence for name, leak in found.items()} == {
        "late": False,
        "cause": True,
        "exit": False,
    }
    assert f"AUROC {roc_auc_score(died, -columns['late']):.2f}" in found["late"].evidence
    assert list(leaks({"cause": columns["cause"]}, "binary", died, observed=died)) == [None]


def test_leaks_of_continuous_and_multiclass_outcomes():
    stay, noise = np.random.default_rng(0).normal(size=(2, 500))
    assert list(leaks({"bill": np.exp(stay), "age": stay + noise}, "continuous", stay)) == ["bill"]
    stage = np.digitize(stay, [-0.7, 0, 0.7])
    columns = {"score": stay, "half": (stage > 1) * 1.0, "name": stage.astype(str)}
    assert list(leaks(columns, "classes", stage)) == ["score", "name"]


def test_the_best_of_many_columns_on_few_rows_is_no_leak():
    cells = np.random.default_rng(0).normal(size=(5000, 24))
    assert not leaks(
        dict(zip(map(str, range(5000)), cells, strict=True)), "binary", np.arange(24) < 5
    )


def test_survival_is_leaked_by_its_time_or_its_event(tmp_path):
    frame = support.cohort().with_columns(y=pl.col("y").abs())
    frame = frame.with_columns(last_seen=pl.col("y") * 7, status=pl.col("died"))
    data = support.write_sites(frame, tmp_path, {"exit": ["age", "last_seen", "status"]})
    found = inspect(data, Settings(outcome="y", event="died")).leaks
    assert {leak.column: leak.evidence.split("'")[1] for leak in found} == {
        "status": "died",
        "last_seen": "y",
    }


@support.needs_real_data
@pytest.mark.parametrize(
    ("name", "outcome", "event"),
    [
        ("heart_disease", "disease", None),
        pytest.param("tcga_brca", "time", "event", marks=pytest.mark.slow),
        pytest.param("eicu_demo", "death", None, marks=pytest.mark.slow),
        pytest.param("physionet2012", "death", None, marks=pytest.mark.slow),
    ],
)
def test_real_case_mix_raises_no_alarm(name, outcome, event):
    found = inspect(support.REAL_DATA / name, Settings(outcome=outcome, event=event))
    assert (found.problems, found.warnings, found.leaks) == ([], [], [])
