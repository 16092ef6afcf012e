import subprocess
import sys

import lightgbm
import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace
from numpy.testing import assert_allclose

from mosaic_client.evaluation import metrics_of
from mosaic_shared.method.calibration import fit_sharpness
from mosaic_shared.method.families import FAMILIES
from mosaic_shared.model.calibrating import calibrated
from mosaic_shared.model.store import load_model
from tests.mosaic.test_cli import WITHOUT_TORCH
from tests.outcomes.cohorts import cohort, model_at, run, training_rows, write_site


def interacting(family="gaussian", **options):
    return cohort(family, interaction=1.5, **{"rows": 1000, "sites": 1} | options)


@pytest.fixture(scope="module")
def boosted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("boosted")
    return folder, run(interacting(), folder, "gaussian").results


def test_it_finds_an_interaction_that_the_linear_model_misses(boosted, tmp_path):
    folder, results = boosted
    linear = run(interacting(), tmp_path, "gaussian", "calibration.boosting=false").results
    assert results.overall.mse < 0.5 * linear.overall.mse
    assert load_model(model_at(tmp_path, "site0")).calibration.trees is None
    assert load_model(model_at(folder)).calibration is None


@pytest.mark.parametrize("family", ["binomial", "poisson", "multiclass", "survival"])
def test_it_lowers_the_loss_of_new_patients_in_every_family(study, tmp_path, cli, family):
    data = write_site(interacting(family), tmp_path / "data")
    cli("calibrate", model_at(study(family)), "--data", data, "--out", tmp_path / "new").succeeded()
    model = load_model(tmp_path / "new")
    assert model.calibration.trees
    linear = replace(model, calibration=replace(model.calibration, trees=None))
    new = training_rows(model, write_site(interacting(family, seed=1), tmp_path / "later"))
    better, worse = (metrics_of(m, new) for m in (model, linear))
    if family == "survival":
        assert better.c_index > worse.c_index + 0.03
    else:
        assert (better.log_loss or better.deviance) < 0.9 * (worse.log_loss or worse.deviance)


def test_it_is_absent_at_a_small_site(tmp_path):
    run(interacting(rows=200), tmp_path, "gaussian")
    assert load_model(model_at(tmp_path, "site0")).calibration.trees is None


def test_it_does_no_harm_where_the_truth_is_linear(tmp_path):
    run(cohort("gaussian", rows=1000, sites=1), tmp_path, "gaussian")
    model = load_model(model_at(tmp_path, "site0"))
    linear = replace(model, calibration=replace(model.calibration, trees=None))
    later = write_site(cohort("gaussian", rows=4000, sites=1, seed=1), tmp_path / "later")
    new = training_rows(model, later)
    boosted, plain = (metrics_of(m, new).mse for m in (model, linear))
    assert boosted < 1.01 * plain


def test_a_new_process_predicts_from_the_saved_trees_without_torch(boosted, tmp_path):
    folder, _ = boosted
    data, out = folder / "data" / "site0", tmp_path / "predictions.csv"
    arguments = ["predict", model_at(folder, "site0"), "--data", data, "--out", out, "--explain"]
    subprocess.run([sys.executable, "-c", WITHOUT_TORCH, *arguments], check=True)
    shared = load_model(model_at(folder))
    rows = training_rows(shared, data)
    never_saved = calibrated(shared, rows)
    assert never_saved.calibration.trees
    found = pl.read_csv(out).filter(interacting()["split"] == "train")["prediction"]
    assert_allclose(found, never_saved.predict(rows), atol=1e-6)


def test_every_call_gives_lightgbm_the_same_thread_count(tmp_path, monkeypatch):
    """The count is global, and a change while another site's call runs crashes the process."""
    counts = []

    def watched(call):
        def wrapper(first, *arguments, **options):
            counts.append((first if isinstance(first, dict) else options).get("num_threads"))
            return call(first, *arguments, **options)

        return wrapper

    for owner, name in ((lightgbm, "cv"), (lightgbm, "train"), (lightgbm.Booster, "predict")):
        monkeypatch.setattr(owner, name, watched(getattr(owner, name)))
    run(interacting(rows=2000, sites=3), tmp_path, "gaussian")
    assert len(counts) > 20
    assert set(counts) == {1}


def test_sharpness_recovers_the_factor_by_which_scores_were_shrunk():
    rng = np.random.default_rng(0)
    score = rng.normal(0, 2, (5000, 4))
    target = np.eye(4)[(score + rng.gumbel(size=score.shape)).argmax(axis=1)]
    assert fit_sharpness(FAMILIES["multiclass"], target, score / 1.5) == pytest.approx(
        1.5, rel=0.07
    )
