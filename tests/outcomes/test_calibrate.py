"""`mosaic calibrate`, at a hospital that took no part."""

import socket

import polars as pl
import pytest

from mosaic_shared.model.store import load_model
from tests.outcomes.cohorts import FAMILIES, cohort, model_at, run, scored, write_site


@pytest.fixture
def calibrate(cli, tmp_path):
    """Adapt a model to `frame`, or to the files in tmp_path/hospital, into tmp_path/adapted."""

    def call(model, frame=None, *extra):
        data = tmp_path / "hospital"
        if frame is not None:
            write_site(frame, data)
        return cli("calibrate", model, "--data", data, "--out", tmp_path / "adapted", *extra)

    return call


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def error_on_average(family, table, new):
    """Between what is predicted and what happens. Survival's horizon is 10."""
    match family:
        case "multiclass":
            return table["p_basal"].mean() - (new["y"] == "basal").mean()
        case "poisson":
            return table["prediction"].mean() - new["y"].sum() / new["years"].sum()
        case "survival":
            known = (new["died"] == 1) | (new["y"] > 10)
            return table["prediction"].mean() - (new["y"].filter(known) <= 10).mean()
    return table["prediction"].mean() - new["y"].mean()


@pytest.mark.parametrize("family", FAMILIES)
def test_it_corrects_a_shifted_hospital_offline(study, calibrate, tmp_path, monkeypatch, family):
    model = model_at(study(family))
    before = contents(model)
    monkeypatch.setattr(socket, "socket", lambda *_, **__: pytest.fail("It opened a socket."))
    printed = calibrate(model, cohort(family, seed=1, rows=350, shift=1.5)).succeeded().out
    assert "As given" in printed
    assert "Calibrated here" in printed
    assert contents(model) == before
    new = cohort(family, seed=2, rows=2000, shift=1.5)
    data = write_site(new, tmp_path / "later")
    given, adapted = (
        abs(error_on_average(family, scored(each, data), new))
        for each in (model, tmp_path / "adapted")
    )
    assert adapted < 0.4 * given


def test_it_never_overwrites(study, calibrate, cli, tmp_path):
    model, adapted = model_at(study("gaussian")), tmp_path / "adapted"
    calibrate(model, cohort("gaussian", rows=100)).succeeded()
    before = contents(adapted)
    calibrate(model, cohort("gaussian", rows=100, shift=2)).refused(adapted, "exists")
    calibrate(adapted).refused(adapted, "exists")
    data = tmp_path / "hospital"
    cli("calibrate", model, "--data", data, "--out", data / "labels.csv").refused("exists")
    assert contents(adapted) == before


def test_it_calibrates_a_model_whose_study_did_not(calibrate, tmp_path):
    run(cohort("gaussian", sites=1), tmp_path, "gaussian", "calibration.enabled=false")
    calibrate(model_at(tmp_path), cohort("gaussian", rows=100, shift=2)).succeeded()
    assert load_model(tmp_path / "adapted").calibration is not None


@pytest.mark.parametrize(
    ("family", "change", "words"),
    [
        ("gaussian", {"y": pl.lit(None)}, ["no training row", "'y'"]),
        ("binomial", {"y": pl.col("y") + 1}, ["labels.csv", "0 or 1"]),
        ("multiclass", {"y": pl.col("y") + " type"}, ["classes", "basal, luminal, normal"]),
        ("survival", {"died": pl.lit(0)}, ["5 events"]),
    ],
)
def test_labels_that_cannot_calibrate_are_refused(
    study, calibrate, tmp_path, family, change, words
):
    frame = cohort(family, rows=100).with_columns(**change)
    calibrate(model_at(study(family)), frame).refused(*words)
    assert not (tmp_path / "adapted").exists()


def test_it_needs_labels_and_takes_only_local_settings(study, calibrate, tmp_path):
    model = model_at(study("gaussian"))
    calibrate(model, cohort("gaussian", rows=100), "preset=paper").refused("calibration.*")
    calibrate(model, None, "calibration.enabled=false").refused("calibration.enabled")
    (tmp_path / "hospital" / "labels.csv").unlink()
    calibrate(model).refused("labels.csv")
