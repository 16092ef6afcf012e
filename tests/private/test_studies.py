"""Whole studies under differential privacy, as a user runs them."""

import numpy as np
import polars as pl
import pytest

from mosaic.config import resolve_settings
from mosaic_client.report import analysis, writing
from mosaic_shared.errors import SettingsError
from tests import support
from tests.mosaic.conftest import cli  # noqa: F401
from tests.outcomes import cohorts

GENEROUS = "privacy.epsilon=50"
FALSE_HERE = ("Newton", "coarse", "chosen for each group", "DeLong", "no formal guarantee")


def truth(frame, family):
    """The cohort's mean outcome, for rows with every column."""
    score = (0.06 * (frame["age"] - 65) + 0.5 * frame["crp"] - 0.3 * frame["urea"]).to_numpy()
    return {
        "gaussian": 10 + 3 * score,
        "binomial": 1 / (1 + np.exp(-score)),
        "poisson": np.exp(1 + score / 2),
        "multiclass": np.exp(score) / (1 + 2 * np.cosh(score)),
    }[family]


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "multiclass"])
def test_a_generous_budget_finds_the_truth(cli, tmp_path, family):  # noqa: F811
    frame = cohorts.cohort(family, rows=3000, sites=2)
    data, run = cohorts.write_sites(frame, tmp_path / "data"), tmp_path / "run"
    asked = (
        "--outcome=y",
        GENEROUS,
        f"family={family}",
        *cohorts.ASKING[family],
        "calibration.boosting=false",
    )
    said = cli("simulate", data, "--out", run, *asked).succeeded()
    assert "ε = 50, δ = 1e-06" in said.out and "Note" not in said.err

    site, out = data / "site0", tmp_path / "out.csv"
    cli("predict", run / "model", "--data", site, "--out", out).succeeded()
    whole = frame.drop_nulls().join(pl.read_csv(out), on="id")
    found = whole["p_basal" if family == "multiclass" else "prediction"].to_numpy()
    expected = truth(whole, family)
    assert np.sqrt(np.mean((found - expected) ** 2)) < 0.4 * expected.std()

    for page in (run / "report.html", run / "sites" / "site0" / "report.html"):
        text = page.read_text("utf-8")
        assert "ε = 50" in text and "outside the guarantee" in text
        assert "Fitting the first stage" in text
        assert not [claim for claim in FALSE_HERE if claim in text]
    assert "calibrated" not in (run / "tables" / "metrics.csv").read_text("utf-8")
    for command in ("calibrate", "evaluate"):
        cli(command, run / "model", "--data", site, "--out", tmp_path / command).succeeded()
    assert "which are exact" in (tmp_path / "evaluate" / "report.html").read_text("utf-8")


def test_a_noisy_range_warns_of_other_units_but_does_not_refuse(cli, tmp_path):  # noqa: F811
    frame = cohorts.cohort("gaussian", rows=900, sites=1)
    model = cohorts.run(frame, tmp_path, "gaussian", GENEROUS, "report=false").folder / "model"
    new = cohorts.write_site(frame.with_columns(pl.col("weight") * 1000), tmp_path / "new")
    said = cli("predict", model, "--data", new, "--out", tmp_path / "out.csv").succeeded()
    assert "other units" in said.err


def test_too_few_patients_are_told_so(cli, tmp_path):  # noqa: F811
    data = support.write_sites(support.cohort(rows=30), tmp_path / "data")
    asked = ("--outcome=died", "--out", tmp_path / "run", "privacy.epsilon=0.05")
    cli("simulate", data, *asked).refused("The noise hides", "privacy.epsilon")


def test_a_fault_in_a_sites_report_stops_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(analysis, "analyse", lambda *_: 1 / 0)
    run = support.run(support.cohort(rows=900), tmp_path, GENEROUS, "privacy.shared_noise=true")
    assert run.results.overall.rows and writing.FAULT in run.site_notes["site00"]
    assert "every site added its share" in (run.folder / "report.html").read_text("utf-8")


def test_check_reads_the_true_types_and_lists_what_the_mode_refuses(cli, tmp_path):  # noqa: F811
    data = support.write_sites(support.cohort(rows=60, sites=2), tmp_path / "data")
    asked = ("check", data, "--outcome=died")
    assert "is over 10" in cli(*asked, GENEROUS).succeeded().err
    cli(*asked, GENEROUS, "privacy.bounds.aeg=[0,100]").refused("'aeg', which no file has")
    cli(*asked, GENEROUS, "kinds.labs=wide").refused("tables only")
    (data / "site00" / "policy.yaml").write_text("epsilon: 4")
    cli(*asked, GENEROUS).refused("allows ε = 4")
    cli(*asked).refused("must set privacy.epsilon")


def test_bounds_and_levels_are_read_from_a_file_and_from_overrides(tmp_path):
    (file := tmp_path / "study.yaml").write_text(
        "privacy:\n  bounds:\n    HR_*: [20, 2.2e2]\n  levels:\n    smoker: [yes, no]\n"
    )
    privacy = resolve_settings(file, ["privacy.bounds.age=[-1,99]"]).privacy
    assert (privacy.bounds_of("hr_max"), privacy.bounds_of("Age")) == ((20, 220), (-1, 99))
    assert privacy.levels == {"smoker": ("yes", "no")}
    given = ["privacy.bounds={HR_*:[20,220]}", "privacy.levels={stage:[1,2],fit:[true,false]}"]
    privacy = resolve_settings(overrides=given).privacy
    assert privacy.bounds == {"HR_*": (20, 220)} and privacy.levels["stage"] == ("1", "2")
    for wrong in ("5", "[1]", "[1,2,3]", "[a,b]"):
        with pytest.raises(SettingsError, match=r"\[least,greatest\]"):
            resolve_settings(overrides=[f"privacy.bounds.age={wrong}"])
