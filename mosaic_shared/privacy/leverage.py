"""Who can be singled out by a linear combination of indicators."""

import numpy as np

from mosaic_shared.arrays import Array, Indices, Mask

GREATEST_LEVERAGE = 0.5 + 1e-9


def distinct_columns(columns: list[Mask]) -> list[Mask]:
    return list({column.tobytes(): column for column in columns if column.any()}.values())


def singled_out(indicators: Array, patient: Indices) -> Mask:
    """The rows of patients who hold over half of some combination's sum of squares."""
    values, vectors = np.linalg.eigh(indicators.T @ indicators)
    basis = indicators @ (vectors[:, values > 1e-6] / np.sqrt(values[values > 1e-6]))
    leverage = np.einsum("ij,ij->i", basis, basis)
    # A patient's leverage is at most the sum of their rows', which clears nearly everyone.
    exposed = np.bincount(patient, leverage)[patient] > GREATEST_LEVERAGE
    for suspect in np.unique(patient[exposed & (leverage <= GREATEST_LEVERAGE)]):
        own = patient == suspect
        exposed[own] = np.linalg.norm(basis[own], 2) ** 2 > GREATEST_LEVERAGE
    return exposed
