"""Metrics under many weightings of the rows at once, as a bootstrap needs."""

import numpy as np

from mosaic_baselines.task import TaskFamily
from mosaic_shared.arrays import Array

# The primary metric comes first.
METRICS: dict[TaskFamily, tuple[str, ...]] = {
    "binomial": ("auroc", "auprc", "f1", "log_loss"),
    "multiclass": ("accuracy", "log_loss"),
    "gaussian": ("mse",),
    "poisson": ("deviance",),
}
LOSSES = ("log_loss", "mse", "deviance")
LEAST_MEAN = 1e-7


def weighted(family: TaskFamily, y: Array, mean: Array, threshold: float, weights: Array) -> Array:
    """Shape (metrics, weightings), for `weights` of shape (rows, weightings). NaN if undefined."""
    with np.errstate(invalid="ignore", divide="ignore"):
        averages = np.array(_by_row(family, y, mean), dtype=float) @ weights / weights.sum(axis=0)
        if family != "binomial":
            return averages
        flagged = (mean >= threshold).astype(float)
        f1 = 2 * (flagged * y) @ weights / ((flagged + y) @ weights)
        return np.vstack([*_of_ranks(y, mean, weights), f1, averages])


def _by_row(family: TaskFamily, y: Array, mean: Array) -> list[Array]:
    if family == "gaussian":
        return [(y - mean) ** 2]
    if family == "poisson":
        mean = mean.clip(LEAST_MEAN)
        return [2 * (y * np.log(y.clip(LEAST_MEAN) / mean) - y + mean)]
    if family == "binomial":
        return [-np.log(np.where(y == 1, mean, 1 - mean).clip(LEAST_MEAN))]
    given = mean[np.arange(len(y)), y.astype(int)]
    return [mean.argmax(axis=1) == y, -np.log(given.clip(LEAST_MEAN))]


def _of_ranks(y: Array, risk: Array, weights: Array) -> tuple[Array, Array]:
    """AUROC and average precision, as sums over the events."""
    events = y == 1

    def above(rows: "np.ndarray") -> tuple[Array, Array, Array]:
        """The weight of `rows` above each event, that with its ties, and that of them all."""
        order = np.flatnonzero(rows)[np.argsort(-risk[rows])]
        sums = np.zeros((len(order) + 1, weights.shape[1]))
        np.cumsum(weights[order], axis=0, out=sums[1:])
        falling, at = -risk[order], -risk[events]
        return sums[falling.searchsorted(at)], sums[falling.searchsorted(at, "right")], sums[-1]

    (_, hits, positives), (higher, false, negatives) = above(events), above(~events)
    share = weights[events] / positives
    undefined = np.where(positives * negatives > 0, 0, np.nan)
    auroc = 1 - (share * (higher + false) / 2).sum(axis=0) / negatives
    return auroc + undefined, (share * hits / (hits + false).clip(1)).sum(axis=0) + undefined
