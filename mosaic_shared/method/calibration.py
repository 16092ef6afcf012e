"""A site's own heads: its offset, then each pattern's gap. They never leave the site."""

import numpy as np
from msgspec import Struct

from mosaic_shared.arrays import Array, Mask
from mosaic_shared.method.design import Design
from mosaic_shared.method.families import Family
from mosaic_shared.method.gap import fit_gap
from mosaic_shared.study.patterns import by_pattern, pattern_key
from mosaic_shared.study.rows import Rows

FOLDS = 5
FOLD_TOLERANCE = 0.05  # on the last Newton step; what it leaves is about its square
LEAST_PATTERN_ROWS = 15
GREATEST_OFFSET_VARIANCE = 4.0
SHARPNESS_DEVIATION = 0.2  # of its logarithm, before any data
# Multiples of the gradient that noise alone would give, as in Theorem 2.
STRENGTHS = (1.3, 0.9, 0.6, 0.3, 0.1)


def gap_score(gaps: dict[str, Array], design: Design, rows: Rows) -> Array:
    score = np.zeros(len(rows))
    if gaps:
        codes = own_codes(design, rows)
        for pattern, members in by_pattern(rows.observed):
            if (gap := gaps.get(pattern_key(pattern))) is not None:
                score[members] = codes[members][:, design.overlap(pattern)] @ gap
    return score


def own_codes(design: Design, rows: Rows) -> Array:
    """An intercept and the fused code of what is observed: the paper's Z_(k), zero-filled."""
    return np.column_stack([np.ones(len(rows)), design.representation.fused(rows, complete=False)])


def fit_offset(family: Family, target: Array, score: Array) -> float:
    """The site's intercept, shrunk to zero as far as noise alone would explain it."""
    if len(target) < 2:
        return 0.0
    residual, information = target - family.mean(score), family.curvature(score).sum()
    dispersion = max(residual.var(ddof=1), 1e-12) if family.squared_loss else 1.0
    if family.overdispersed:
        dispersion = max(1.0, residual @ residual / information)
    variance = (residual.sum() / information) ** 2 - dispersion / information
    if not variance > 0:
        return 0.0
    ridge, offset = dispersion / min(variance, GREATEST_OFFSET_VARIANCE), 0.0
    for _ in range(50):
        gradient = (target - family.mean(score + offset)).sum() - ridge * offset
        step = gradient / (family.curvature(score + offset).sum() + ridge)
        offset += float(np.clip(step, -1, 1))
        if abs(step) < 1e-10:
            break
    return offset


def fit_sharpness(family: Family, target: Array, score: Array) -> float:
    """A factor on held-out scores, as a ridge leaves classes that barely overlap underconfident."""
    factors = np.geomspace(0.5, 4, 61)
    costs = [family.deviance(target, factor * score).sum() for factor in factors]
    return float(factors[np.argmin(costs + (np.log(factors) / SHARPNESS_DEVIATION) ** 2)])


class _PatternRows(Struct, frozen=True):
    codes: Array
    target: Array
    score: Array
    folds: Array

    def gap(self, family: Family, strength: float, fold: Mask | None = None) -> Array:
        """Without a `fold`'s rows, and then only as precisely as choosing a strength needs."""
        used, tolerance = (slice(None), 1e-6) if fold is None else (~fold, FOLD_TOLERANCE)
        codes, target, score = self.codes[used], self.target[used], self.score[used]
        if len(target) < 2 or target.min() == target.max():
            return np.zeros(codes.shape[1])
        squares = (target - family.mean(score)) ** 2 @ (codes**2).sum(axis=1)
        by_chance = 2 * np.sqrt(squares) / len(target)
        return fit_gap(family, codes, target, score, strength * by_chance, tolerance)

    def held_out_gain(self, family: Family, strength: float) -> Array:
        """How far each row's deviance falls under a gap fitted without its fold."""
        calibrated = self.score.copy()
        for fold in np.unique(self.folds):
            held = self.folds == fold
            calibrated[held] += self.codes[held] @ self.gap(family, strength, held)
        return family.deviance(self.target, self.score) - family.deviance(self.target, calibrated)


def fit_gaps(
    family: Family, design: Design, rows: Rows, target: Array, score: Array, strength: float | None
) -> dict[str, Array]:
    """Eq. (2.9) for each pattern with enough rows. Without a `strength`, cross-validate one."""
    codes, folds = own_codes(design, rows), rows.folds(FOLDS).astype(float)
    patterns = {
        pattern_key(pattern): _PatternRows(
            codes[members][:, design.overlap(pattern)],
            target[members],
            score[members],
            folds[members],
        )
        for pattern, members in by_pattern(rows.observed)
        if len(members) >= LEAST_PATTERN_ROWS
    }
    if strength is None and patterns:
        strength = _best_strength(family, list(patterns.values()))
    if strength is None:
        return {}
    gaps = {key: part.gap(family, strength) for key, part in patterns.items()}
    return {key: gap for key, gap in gaps.items() if gap.any()}


def _best_strength(family: Family, patterns: list[_PatternRows]) -> float | None:
    """Weaken the penalty while held-out rows gain. None unless they gain a standard error."""
    best, best_margin, last_gain = None, 0.0, 0.0
    for strength in STRENGTHS:
        gains = np.concatenate([part.held_out_gain(family, strength) for part in patterns])
        margin = gains.mean() - gains.std() / np.sqrt(len(gains))
        if margin > best_margin:
            best, best_margin = strength, margin
        if strength < 1 and gains.mean() < last_gain:
            break
        last_gain = gains.mean()
    return best
