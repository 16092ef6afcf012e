"""Observed against predicted, in bins that each hold several of a site's patients or none."""

import numpy as np

from mosaic_shared.arrays import Array, Indices
from mosaic_shared.evaluation.blur import Blur
from mosaic_shared.evaluation.metrics import Curve
from mosaic_shared.evaluation.ratio import Z
from mosaic_shared.evaluation.scored import Scored
from mosaic_shared.method.outcome import Outcome

EDGES = np.linspace(-8, 8, 129)  # of the score
GROUPS_A_SITE = 40
POINTS = 10


def reliability_sums(scored: Scored, least: int, blur: Blur | None) -> Array:
    """For each bin: the rows, and the sums of predicted, observed and squared residuals."""
    key, predicted, observed = scored.score, scored.mean, scored.target
    if observed.ndim > 1:
        predicted, best = predicted.max(axis=1), key.argmax(axis=1)
        key, observed = 16 * predicted - 8, observed[np.arange(len(best)), best]
    elif scored.expected is not None:
        predicted = scored.expected
    squares = (observed - predicted) ** 2
    if blur and scored.expected is None:
        observed, squares = blur.share, blur.share * (1 - 2 * predicted) + predicted**2
    elif blur:
        # Survival's prediction holds the row's own time, so it is blurred too.
        exposure = blur.mixed(observed, predicted / np.maximum(scored.mean, 1e-300))
        observed, predicted = blur.share, blur.fitted(scored.mean * exposure, predicted)
        squares = blur.fitted(observed, squares)
    group = _groups(key, scored.patient, least)
    middle = np.bincount(group, key) / np.maximum(np.bincount(group), 1)
    place = np.searchsorted(EDGES, middle)[group]
    columns = (np.ones(len(key)), predicted, observed, squares)
    return np.array([np.bincount(place, each, len(EDGES) + 1) for each in columns], dtype=float)


def _groups(key: Array, patient: Indices, least: int) -> Indices:
    """Runs of rows in the order of `key`, each with at least `least` patients."""
    order, size = np.argsort(key, kind="stable"), len(key) / GROUPS_A_SITE
    group, number, rows, patients = np.zeros(len(key), np.int64), 0, 0, set[int]()
    for row, owner in zip(order.tolist(), patient[order].tolist(), strict=True):
        group[row], rows = number, rows + 1
        patients.add(owner)
        if len(patients) >= least and rows >= size:
            number, rows, patients = number + 1, 0, set()
    return np.minimum(group, max(number - 1, 0))


def reliability_curve(sums: Array, outcome: Outcome) -> Curve:
    point = (POINTS * (sums[0].cumsum() - sums[0] / 2) // sums[0].sum()).astype(int)
    merged = np.array([np.bincount(point, each) for each in sums])
    rows, predicted, observed, squares = merged[:, merged[0] > 0]
    margin = Z * np.sqrt(np.maximum(squares - (observed - predicted) ** 2 / rows, 0))
    band = np.array([predicted, observed, observed - margin, observed + margin]) / rows
    if outcome.family_name != "gaussian":
        band = band.clip(0, 1 if outcome.family_name in ("binomial", "multiclass") else None)
    return Curve(*(outcome.centre + outcome.scale * band).tolist())
