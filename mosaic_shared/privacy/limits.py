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

    Without `patient`, each value is another patient's.
    """
    if least == 1 or not len(values):
        return values
    lows = highs = values
    if patient is not None:
        order = np.argsort(values)
        lows, highs = (
            values[way[np.unique(patient[way], return_index=True)[1]]]
            for way in (order, order[::-1])
        )
    low, high = np.inf, -np.inf
    if len(lows) >= least:
        low, high = np.partition(lows, least - 1)[least - 1], np.partition(highs, -least)[-least]
    if low > high:
        low = high = np.median((lows + highs) / 2)
    return np.clip(values, low, high)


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
