"""Experiment 1: how well the representation recovers the latent blocks."""

import numpy as np

from benchmarks.harness import as_rows, fitted
from benchmarks.paper.cells import PAPER, Cell, Outcome
from benchmarks.paper.spectral import spectral_codes
from benchmarks.simulation import MODALITIES, RANK, Array, Sample, recovery_error
from mosaic_shared.method.linear_encoders import solve_linear_encoders
from mosaic_shared.method.moments import PairMoments, PairSums
from mosaic_shared.method.ranks import CodeLayout
from mosaic_shared.model.store import load_model
from mosaic_shared.study.settings import Loss

LINEAR, NEURAL, SPECTRAL = "MOSAIC, linear", "MOSAIC, neural", "Spectral SVD"
# Linear encoders meet Eq. (2.5) exactly, so only neural ones can drop it.
ABLATIONS = {
    "w/o orth": ("encoder=neural", "loss.orthogonality=0"),
    "w/o recon": ("encoder=neural", "loss.reconstruction=0"),
    "w/o orth & recon": ("encoder=neural", "loss.orthogonality=0", "loss.reconstruction=0"),
}
TRAINED = {NEURAL: ("encoder=neural",), **ABLATIONS}
# The linear start already satisfies both terms; a random one leaves no trace of them.
RANDOM_START = ", random start"
FROM_RANDOM = {arm + RANDOM_START: (*each, "neural.start=random") for arm, each in TRAINED.items()}
ENCODERS = {LINEAR: (), **TRAINED, **FROM_RANDOM}
UNSCALED = "Linear solver, unscaled columns"
# A study needs some labels. The encoders never read them.
LABELLED = 100


def measure_recovery(cell: Cell) -> Outcome:
    sample = cell.training(LABELLED, cell.unlabelled - LABELLED)
    if cell.arm == SPECTRAL:
        return {cell.arm: _errors(spectral_codes(sample), sample)}
    if cell.arm == UNSCALED:
        return {cell.arm: _errors(_unscaled_codes(sample), sample)}
    settings = (*cell.settings, *PAPER, "calibration.enabled=false", *ENCODERS[cell.arm])
    with fitted(sample, *settings) as run:
        representation = load_model(run.folder / "model").first_stage.design.representation
    codes = np.hsplit(representation.fused(as_rows(sample), complete=False), 1 + MODALITIES)
    return {cell.arm: _errors(codes, sample)}


def _unscaled_codes(sample: Sample) -> list[Array]:
    """The product's solver without its column scaling, which Theorem 1's model does not have."""
    moments = PairMoments.from_sums(
        PairSums.of(list(map(np.nan_to_num, sample.x)), sample.observed)
    )
    layout = CodeLayout((RANK,) * MODALITIES, (RANK,) * MODALITIES)
    encoders = solve_linear_encoders(moments, layout, Loss().reconstruction)
    codes = [np.nan_to_num(each.encode(x)) for each, x in zip(encoders, sample.x, strict=True)]
    shared = sum(code[:, :RANK] for code in codes) / sample.observed.sum(axis=1, keepdims=True)
    return [shared, *(code[:, RANK:] for code in codes)]


def _errors(codes: list[Array], sample: Sample) -> dict[str, float]:
    shared, *specific = zip(codes, np.hsplit(sample.latent, 1 + MODALITIES), strict=True)
    errors = [
        recovery_error(code[seen], truth[seen])
        for (code, truth), seen in zip(specific, sample.observed.T, strict=True)
    ]
    return {"shared": recovery_error(*shared), "specific": float(np.mean(errors))}
