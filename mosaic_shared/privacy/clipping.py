"""Sums in which no patient's part exceeds a known length."""

import numpy as np

from mosaic_shared.arrays import Array, Indices, spans
from mosaic_shared.method.symmetric import Symmetric


def patient_shares(patient: Indices) -> Array:
    """A weight for each row, such that each patient's add up to 1."""
    _, place, rows = np.unique(patient, return_inverse=True, return_counts=True)
    return 1 / rows[place]


def within(length: Array, bound: float) -> Array:
    """The factor that brings each length down to `bound`."""
    return bound / np.maximum(length, bound)


def entry_weights(widths: list[int], cross_weight: float = 1.0) -> Array:
    """They make a triangle as long as its Frobenius norm, with blocks between weighed down."""
    block = np.repeat(np.arange(len(widths)), widths)
    weights = np.sqrt(2) * np.where(block[:, None] == block, 1, cross_weight)
    np.fill_diagonal(weights, 1)
    return Symmetric.of(weights).triangle


def outer_length(squares: Array, cross_weight: float) -> Array:
    """Of weighted outer products, from the squared lengths of their blocks in the last axis."""
    own = (squares**2).sum(axis=-1)
    return np.sqrt(own + cross_weight**2 * np.maximum(squares.sum(axis=-1) ** 2 - own, 0))


def clipped_outer(
    matrix: Array, share: Array, widths: list[int], cross_weight: float, bound: float
) -> Symmetric:
    squares = np.column_stack([(matrix[:, span] ** 2).sum(axis=1) for span in spans(widths)])
    scaled = matrix * np.sqrt(share * within(outer_length(squares, cross_weight), bound))[:, None]
    return Symmetric(Symmetric.of(scaled.T @ scaled).triangle * entry_weights(widths, cross_weight))
