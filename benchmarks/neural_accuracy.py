"""Linear against neural encoders on the unlike sites, in the nonlinear regime.

python -m benchmarks.neural_accuracy [key=value ...]
"""

import sys

import numpy as np

from benchmarks.harness import (
    EXACT,
    as_rows,
    fitted,
    mean_with_interval,
    predict_at_sites,
    unlike_nonlinear,
)
from benchmarks.simulation import MODALITIES, RANK, Sample, balanced_mse, recovery_error
from mosaic_shared.model.store import load_model

SUPERVISED = "loss.supervised=0.05"
SEEDS = range(10)
MEASURES = ("balanced MSE", "shared recovery error", "specific recovery error")
TRUE_RANKS = (f"ranks.shared={RANK}", f"ranks.specific={RANK}")


def recovery(sample: Sample, *overrides: str) -> tuple[float, float]:
    """The fused shared code's error, and the specific codes' where each is observed."""
    with fitted(sample, *EXACT, *TRUE_RANKS, "calibration.enabled=false", *overrides) as run:
        representation = load_model(run.folder / "model").first_stage.design.representation
    shared, *specific = zip(
        np.hsplit(representation.fused(as_rows(sample), complete=False), 1 + MODALITIES),
        np.hsplit(sample.latent, 1 + MODALITIES),
        strict=True,
    )
    errors = [
        recovery_error(code[seen], truth[seen])
        for (code, truth), seen in zip(specific, sample.observed.T, strict=True)
    ]
    return recovery_error(*shared), float(np.mean(errors))


def measure(seed: int, encoder: str, overrides: list[str]) -> tuple[float, ...]:
    training, test = unlike_nonlinear(seed)
    arm = (f"encoder={encoder}", f"seed={seed}", *overrides)
    with fitted(training, *EXACT, SUPERVISED, *arm) as run:
        error = balanced_mse(test, predict_at_sites(run, test))
    figures = (error, *recovery(training, *arm, "loss.supervised=0"))
    print(*arm, np.round(figures, 4), file=sys.stderr)
    return figures


if __name__ == "__main__":
    pairs = [[measure(seed, arm, sys.argv[1:]) for arm in ("linear", "neural")] for seed in SEEDS]
    for name, (linear, neural) in zip(MEASURES, np.transpose(pairs), strict=True):
        cells = " | ".join(map(mean_with_interval, (linear, neural, neural - linear)))
        print(f"| {name} | {cells} |")
