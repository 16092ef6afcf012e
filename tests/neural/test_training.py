"""Neural studies from end to end."""

import numpy as np
import polars as pl
import pytest
import torch
from numpy.testing import assert_allclose

from mosaic_shared.method.neural.network import Network
from mosaic_shared.model.store import load_model
from tests.neural.studies import TINY, UNALTERED_ROWS, recorded
from tests.support import MODALITIES, blank, cohort, predictions, run, write_site

FRAME = cohort(rows=200, sites=2)


def risks(folder):
    return predictions(folder / "run" / "model", folder / "data" / "site00")


def saved_encoders(folder):
    return load_model(folder / "run" / "model").first_stage.design.representation.encoders


@pytest.mark.parametrize("outcome", ["y", "died"])
@pytest.mark.parametrize("preset", ["default", "paper"])
def test_each_preset_learns_each_kind_of_outcome(tmp_path, preset, outcome):
    results = run(FRAME, tmp_path, *TINY, f"preset={preset}", outcome=outcome).results

    truth = FRAME.filter(site="site00")["y"].to_numpy()
    known = ~np.isnan(truth)
    assert np.corrcoef(risks(tmp_path)[known], truth[known])[0, 1] > 0.6
    assert {step.training.supervised > 0 for step in results.loss_curve} == {False}
    assert ("linear core" in results.penalties) == (preset == "default")


def test_contrastive_training_lowers_its_loss(tmp_path):
    curve = run(FRAME, tmp_path, *TINY, "loss.align_by=contrastive").results.loss_curve
    assert curve[-1].training.total < curve[0].training.total
    assert np.isfinite(risks(tmp_path)).all()


def test_training_starts_at_the_linear_solution(tmp_path):
    run(FRAME, tmp_path / "linear", *UNALTERED_ROWS)
    (start, *_), _ = recorded(FRAME, tmp_path, *UNALTERED_ROWS)

    neural = Network(start.architecture).load(start.weights).encoders()
    for linear, encoder in zip(saved_encoders(tmp_path / "linear"), neural, strict=True):
        values = np.random.default_rng(0).normal(size=(20, linear.weights.shape[1]))
        assert_allclose(encoder.encode(values), linear.encode(values), atol=1e-5)


def test_the_seed_decides_the_model(tmp_path):
    def arrays(name, seed):
        folder = run(FRAME, tmp_path / name, *TINY, "neural.batch_size=32", f"seed={seed}").folder
        return next((folder / "model").glob("*.safetensors")).read_bytes()

    assert arrays("first", 1) == arrays("again", 1) != arrays("other", 2)


@pytest.mark.parametrize("exact", ["true", "false"])
def test_early_stopping_keeps_the_best_validation_step(tmp_path, exact):
    overrides = ["neural.averagings=30", "neural.patience=2", "neural.learning_rate=0.03"]
    states, results = recorded(FRAME, tmp_path, *overrides, f"neural.exact={exact}")

    (kept,) = [index for index, step in enumerate(results.loss_curve) if step.kept]
    losses = [step.validation.total for step in results.loss_curve]
    assert kept + 3 == len(losses) < 31
    assert losses[kept] == pytest.approx(min(losses), rel=1e-3)
    best = Network(states[kept].architecture).load(states[kept].weights).encoders()
    for saved, expected in zip(saved_encoders(tmp_path), best, strict=True):
        for name, value in expected.parameters.items():
            assert_allclose(saved.parameters[name], value)


@pytest.mark.parametrize(("exact", "rounds"), [("true", 13), ("false", 8)])
def test_the_approximate_mode_takes_about_half_the_rounds(tmp_path, exact, rounds):
    overrides = ["neural.averagings=6", "neural.validation_fraction=0", f"neural.exact={exact}"]
    curve = run(FRAME, tmp_path, *TINY, *overrides).results.loss_curve
    assert curve[-1].round - curve[0].round + 1 == rounds
    assert curve[-1].kept


@pytest.mark.parametrize("exact", ["true", "false"])
def test_training_lowers_the_pooled_objective(tmp_path, exact):
    overrides = ["neural.averagings=6", "neural.validation_fraction=0", f"neural.exact={exact}"]
    curve = run(FRAME, tmp_path, *TINY, *overrides).results.loss_curve
    assert curve[-1].training.total < curve[0].training.total


def test_a_patient_scores_the_same_alone_as_in_a_batch(tmp_path):
    run(FRAME, tmp_path, *TINY, "neural.validation_fraction=0")
    together = risks(tmp_path)
    for index in range(4):
        folder = write_site(FRAME.filter(site="site00")[index], tmp_path / f"alone{index}")
        assert_allclose(
            predictions(tmp_path / "run" / "model", folder), together[index], atol=1e-10
        )


AWKWARD = {
    "one modality": (FRAME, {"history": MODALITIES["history"]}),
    "one column": (FRAME, MODALITIES | {"scan": ["density"]}),
    "constant modality": (FRAME.with_columns(dose=1.0), MODALITIES | {"drugs": ["dose"]}),
    "site without labels": (blank(FRAME, ["y"], pl.col("site") == "site01"), MODALITIES),
    "site of three rows": (
        pl.concat([FRAME[:3].with_columns(site=pl.lit("tiny")), FRAME[3:]]),
        MODALITIES,
    ),
}


@pytest.mark.parametrize(
    ("case", "align_by"),
    [*((case, "squared") for case in AWKWARD), ("site of three rows", "contrastive")],
)
def test_awkward_studies_train(tmp_path, case, align_by):
    frame, modalities = AWKWARD[case]
    results = run(
        frame, tmp_path, *TINY, f"loss.align_by={align_by}", modalities=modalities
    ).results
    assert np.isfinite([step.training.total for step in results.loss_curve]).all()
    assert risks(tmp_path).std() > 0.1


@pytest.mark.parametrize("rate", [3, 1e9])
@pytest.mark.parametrize("optimiser", ["sgd", "adam"])
def test_divergence_stops_the_run_and_saves_no_model(simulate_cli, tmp_path, optimiser, rate):
    overrides = [f"neural.optimiser={optimiser}", f"neural.learning_rate={rate}"]
    simulate_cli(FRAME, *TINY, *overrides).refused("diverged", "neural.learning_rate")
    assert not list(tmp_path.rglob("model.json"))


def test_cuda_without_a_gpu_is_refused(simulate_cli, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    simulate_cli(FRAME, *TINY, "device=cuda").refused("no CUDA device", "device=auto")
