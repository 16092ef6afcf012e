"""Small rules that keep any sum from resting on fewer than k patients."""

import numpy as np

from mosaic_shared.arrays import Array, Indices, Mask
from mosaic_shared.study.patterns import by_pattern
from mosaic_shared.study.rows import Rows


def enough(patient: Indices, least: int) -> bool:
    """Whether these rows belong to at least `least` different patients."""
    return len(set(patient[: 4 * least].tolist())) >= least or len(np.unique(patient)) >= least


def without_extremes(values: Array, patient: Indices | None, least: int) -> Array:
    """Clip at the k-th least and greatest patient, or at the median patient if those cross.

    The last axis is the rows, and NaN is no value. Without `patient`, each row is another's.
    """
    if least == 1 or not values.size:
        return values
    lows = highs = values
    if patient is not None:
        order = np.argsort(patient)
        ordered, starts = values[..., order], np.unique(patient[order], return_index=True)[1]
        lows, highs = (way.reduceat(ordered, starts, axis=-1) for way in (np.fmin, np.fmax))
    low, high = _kth_least(lows, least), -_kth_least(-highs, least)
    if not (apart := (low <= high)[..., 0]).all():
        crossed = ~apart & ~np.isnan(lows).all(axis=-1)
        middles = (lows[crossed] + highs[crossed]) / 2
        low[crossed] = high[crossed] = np.nanmedian(middles, axis=-1, keepdims=True)
    return values.clip(low, high)


def _kth_least(values: Array, k: int) -> Array:
    """NaN where there are fewer."""
    if values.shape[-1] < k:
        return np.full((*values.shape[:-1], 1), np.nan)
    return np.partition(values, k - 1)[..., k - 1 : k]


def merge_small_cells(cell: Indices, rest: int, patient: Indices, least: int) -> Indices:
    """Move small cells into the cell `rest`, and fill that up from the largest if it is small."""
    cell = cell.copy()
    for index in np.unique(cell):
        if not enough(patient[cell == index], least):
            cell[cell == index] = rest
    named, sizes = np.unique(cell[cell != rest], return_counts=True)
    if len(named) and (cell == rest).any():
        donor = cell == named[sizes.argmax()]
        for lent in np.unique(patient[donor]):
            if enough(patient[cell == rest], least):
                break
            cell[donor & (patient == lent)] = rest
        if not enough(patient[donor & (cell != rest)], least):
            cell[donor] = rest
    return cell


def safe_holdout(rows: Rows, share: float, least: int) -> Mask:
    """About `share` of the patients, such that both sides of each pattern keep k or none."""
    draw = rows.folds(1000) / 1000
    held = draw < share
    if least == 1 or not share:
        return held
    for _, members in by_pattern(np.column_stack([rows.observed, np.isnan(rows.outcome)])):
        patients, draws = rows.patient[members], np.unique(draw[members])
        if len(draws) >= 3 * least:
            held[members] |= draw[members] <= draws[least - 1]
        if not all(enough(patients[side], least) for side in (held[members], ~held[members])):
            held[members] = False
    return held
