"""Score tests for what trees could find in a site's residuals.

With few rows a column, trees find only steps in a column and products of two. Testing for those
is quicker than growing the trees, and keeps them from fitting noise.
"""

import numpy as np

from mosaic_shared.arrays import Array, Indices

BINS = 16
STRIP_ROWS = 100
DIFFUSE_SCORE = 2.0  # in standard errors, for many faint effects together
BEYOND_CHANCE = 0.6  # added to the greatest score that chance gives, for one clear effect


def has_structure(inputs: Array, residual: Array) -> bool:
    """Whether the inputs explain some of the residuals. It errs towards yes."""
    residual = residual - residual.mean()
    if not residual.any():
        return False
    bins, missing = _quantile_bins(inputs), np.isnan(inputs)
    # Missing cells sit at the middle. Single precision is ample for a test.
    ranks = np.where(missing, 0, bins - bins.sum(axis=0) / np.maximum((~missing).sum(axis=0), 1))
    ranks = ranks[:, ranks.any(axis=0)].astype(np.float32)
    ranks /= ranks.std(axis=0)
    scaled = (residual / residual.std()).astype(np.float32)
    return (
        _one_stands_out(_column_scores(np.where(missing, BINS, bins), scaled))
        or _one_stands_out(_pair_scores(ranks, scaled))
        or _slopes_score(ranks, scaled) > DIFFUSE_SCORE
        or _products_agree(ranks, scaled)
    )


def _quantile_bins(inputs: Array) -> Indices:
    """Zero for a missing cell. A bin holds tied values together."""
    ordered, filled = np.sort(inputs, axis=0), (~np.isnan(inputs)).sum(axis=0)
    bins = np.zeros(inputs.shape, np.int8)
    for step in range(1, BINS):
        bins += inputs > ordered[np.maximum(filled * step // BINS - 1, 0), np.arange(len(filled))]
    return bins.astype(np.int64)


def _one_stands_out(scores: Array) -> bool:
    return bool((scores > np.sqrt(2 * np.log(max(scores.size, 1))) + BEYOND_CHANCE).any())


def _column_scores(bins: Indices, residual: Array) -> Array:
    """Each column's χ² between its bins, as a standard score (Wilson and Hilferty)."""
    columns = bins.shape[1]
    places = (bins + (BINS + 1) * np.arange(columns)).ravel()
    sums, counts = (
        np.bincount(places, weights, columns * (BINS + 1)).reshape(columns, -1)
        for weights in (np.repeat(residual, columns), None)
    )
    freedom = np.maximum(np.count_nonzero(counts, axis=1) - 1, 1)
    squares, variance = (sums**2 / np.maximum(counts, 1)).sum(axis=1), 2 / (9 * freedom)
    return (np.cbrt(squares / freedom) - 1 + variance) / np.sqrt(variance)


def _pair_scores(ranks: Array, residual: Array) -> Array:
    weighted = ranks * residual[:, None]
    scores = weighted.T @ ranks / np.sqrt((weighted**2).T @ ranks**2 + 1e-9)
    return np.abs(scores[np.tri(len(scores), dtype=bool)])


def _slopes_score(ranks: Array, residual: Array) -> float:
    """How far rows with like ranks have like residuals, in standard errors."""
    weighted = ranks * residual[:, None]
    own, total, moment = np.vecdot(weighted, weighted), weighted.sum(axis=0), weighted.T @ weighted
    variance = 2 * (np.vdot(moment, moment) - own @ own)
    return float((total @ total - own.sum()) / np.sqrt(max(variance, 1e-9)))


def _products_agree(ranks: Array, residual: Array) -> bool:
    """The same for all products of two columns, part whitened so that no few components rule.

    Two rows' likeness is their squared inner product, less its mean over all pairs.
    """
    correlation = ranks.T @ ranks / len(ranks)
    factor = np.linalg.cholesky(correlation + np.eye(len(correlation), dtype=ranks.dtype))
    whitened, squares = ranks @ np.linalg.inv(factor).T, residual**2
    plain, moment = whitened.T @ whitened, (whitened.T * residual) @ whitened
    mean, own = np.vdot(plain, plain) / len(ranks) ** 2, np.vecdot(whitened, whitened) ** 2
    agreement, variance = np.vdot(moment, moment) - squares @ (own - mean), 1e-9
    for start in range(0, len(ranks), STRIP_ROWS):  # the variance only grows, so a part may do
        likeness = (whitened[start : start + STRIP_ROWS] @ whitened.T) ** 2 - mean
        np.fill_diagonal(likeness[:, start:], 0)
        variance += 2 * squares[start : start + STRIP_ROWS] @ likeness**2 @ squares
        if agreement <= DIFFUSE_SCORE * np.sqrt(variance):
            return False
    return True
