"""Experiment 2: the balanced error of MOSAIC, its variants and the other methods."""

from dataclasses import replace

import numpy as np
from sklearn.linear_model import RidgeCV

from benchmarks.harness import as_rows, fitted, predict_at_sites
from benchmarks.paper.cells import PAPER, Cell, Outcome
from benchmarks.simulation import RANK, Array, Sample, balanced_mse
from mosaic_baselines.task import Task
from mosaic_shared.model.calibrating import calibrated
from mosaic_shared.model.model import Model
from mosaic_shared.model.store import load_model
from mosaic_shared.study.patterns import by_pattern

DEFAULT, PUBLISHED, NEURAL = "MOSAIC, default", "MOSAIC, paper", "MOSAIC, paper, neural"
NO_REP, NO_CALIB, ONE_SITE = "w/o rep", "w/o calib", "MOSAIC, paper, one site"
LOCAL, POOLED, IMPUTATION = "MOSAIC-local", "MOSAIC-pooled", "Raw imputation"
EXTERNAL = ("M3Care", "MedFuse", "ShaSpec", "IF-MMIN", "TFR-Net", "CorrKD")
FURTHER = ("PatternSub", "SPSM", "FedAvg", "FedProx", "Site alone")
PRODUCT = {
    DEFAULT: (),
    PUBLISHED: PAPER,
    NEURAL: (*PAPER, "encoder=neural"),
    # With nothing shared, a modality's code is its leading principal components.
    NO_REP: ("preset=paper", "ranks.shared=0", f"ranks.specific={2 * RANK}"),
}
VALIDATION_SHARE = 0.2


def measure_prediction(cell: Cell) -> Outcome:
    training, test = cell.training(cell.n, cell.unlabelled), cell.test()
    predict = _by_product if cell.arm in PRODUCT else _by_baseline
    best = cell.population().best_prediction(test)
    return {
        name: {"mse": balanced_mse(test, values), "excess": balanced_mse(test, values, best)}
        for name, values in predict(cell, training, test).items()
    }


def _by_product(cell: Cell, training: Sample, test: Sample) -> dict[str, Array]:
    with fitted(training, *cell.settings, *PRODUCT[cell.arm]) as run:
        predictions = {cell.arm: predict_at_sites(run, test)}
        model = load_model(run.folder / "model")
    if cell.arm == PUBLISHED:
        predictions |= _variants(model, training, test)
    return predictions


def _variants(model: Model, training: Sample, test: Sample) -> dict[str, Array]:
    """What the coordinator's model gives without another study."""
    rows, stage, outcome = as_rows(test), model.first_stage, model.outcome
    # For the full pattern, Eq. (2.8) is one regression on every zero-filled code.
    pooled = outcome.family.mean(stage.design.matrix(rows) @ stage.coef)
    variants = {
        NO_CALIB: model.predict(rows),
        POOLED: outcome.centre + outcome.scale * pooled,
        ONE_SITE: calibrated(model, as_rows(training)).predict(rows),
    }
    if training.family == "gaussian":
        variants[LOCAL] = _local(model, training, test)
    return variants


def _local(model: Model, training: Sample, test: Sample) -> Array:
    """One ridge a pattern on its own code, from that pattern's rows at all sites."""
    own, representation = as_rows(training), model.first_stage.design.representation
    own = own.take(~np.isnan(own.outcome))
    codes, new = representation.fused(own), representation.fused(as_rows(test))
    prediction = np.full(len(new), own.outcome.mean())
    for pattern, members in by_pattern(test.observed):
        if (rows := (own.observed == pattern).all(axis=1)).sum() > 2:
            ridge = RidgeCV(np.geomspace(0.01, 1e4, 25)).fit(codes[rows], own.outcome[rows])
            prediction[members] = ridge.predict(new[members])
    return prediction


def _by_baseline(cell: Cell, training: Sample, test: Sample) -> dict[str, Array]:
    from mosaic_baselines.methods import METHODS

    scales = [(np.nanmean(x, axis=0), np.nanstd(x, axis=0)) for x in training.x]

    def task(sample: Sample) -> Task:
        x = [(x - mean) / spread for x, (mean, spread) in zip(sample.x, scales, strict=True)]
        blocks = tuple(np.nan_to_num(block) for block in x)
        return Task(blocks, sample.observed, sample.y, sample.site, sample.family)

    # Labelled rows come first, in random order.
    held, fitting = np.split(np.arange(cell.n), [round(VALIDATION_SHARE * cell.n)])
    whole = task(training)
    predictor = METHODS[cell.arm].fit(whole.take(fitting), whole.take(held), cell.seed)
    return {cell.arm: predictor(replace(task(test), y=np.full(len(test.y), np.nan)))}
