"""Who can be singled out by a linear combination of indicators."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mosaic_shared.arrays import Array, Indices, Mask

GREATEST_LEVERAGE = 0.5 + 1e-9
TELLING_SHARE = 0.1


class Indicator(NamedTuple):
    rows: Mask
    column: int | None = None  # of the cell that it tells of, if hiding that cell would clear it


def distinct(indicators: Iterable[Indicator]) -> list[Indicator]:
    first: dict[bytes, Indicator] = {}
    for each in indicators:
        if each.rows.any():
            first.setdefault(each.rows.tobytes(), each)
    return list(first.values())


def telling_columns(indicators: list[Indicator], matrix: Array, exposed: Array) -> list[int | None]:
    """For each exposed row, the cell that does most to single it out; None if no cell does much."""
    weights = exposed @ np.linalg.pinv(matrix.T @ matrix, 1e-10, hermitian=True)
    of_cells = weights * exposed * [each.column is not None for each in indicators]
    telling = of_cells.max(axis=1) > TELLING_SHARE * np.abs(weights).max(axis=1)
    best = of_cells.argmax(axis=1)
    return [indicators[b].column if tells else None for b, tells in zip(best, telling, strict=True)]


def singled_out(indicators: Array, patient: Indices) -> Mask:
    """The rows of patients who hold over half of some combination's sum of squares."""
    indicators = indicators[:, indicators.any(axis=0)]
    values, vectors = np.linalg.eigh(indicators.T @ indicators)
    basis = indicators @ (vectors[:, values > 1e-6] / np.sqrt(values[values > 1e-6]))
    leverage = np.einsum("ij,ij->i", basis, basis)
    # A patient's leverage is at most the sum of their rows', which clears nearly everyone.
    exposed = np.bincount(patient, leverage)[patient] > GREATEST_LEVERAGE
    for suspect in np.unique(patient[exposed & (leverage <= GREATEST_LEVERAGE)]):
        own = patient == suspect
        exposed[own] = np.linalg.norm(basis[own], 2) ** 2 > GREATEST_LEVERAGE
    return exposed
