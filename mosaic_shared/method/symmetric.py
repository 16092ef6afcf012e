"""Symmetric matrices: how they travel, and their spectra."""

from math import isqrt

import numpy as np

from mosaic_shared.arrays import Array
from mosaic_shared.records import Record


class Symmetric(Record, frozen=True):
    """A symmetric matrix held as one triangle, which halves what a site sends."""

    triangle: Array

    @classmethod
    def of(cls, matrix: Array) -> "Symmetric":
        return cls(matrix[np.tri(len(matrix), dtype=bool)])

    @classmethod
    def zeros(cls, size: int) -> "Symmetric":
        return cls(np.zeros(size * (size + 1) // 2))

    def full(self) -> Array:
        size = isqrt(2 * len(self.triangle))
        lower = np.tri(size, dtype=bool)
        matrix = np.empty((size, size))
        matrix[lower] = matrix.T[lower] = self.triangle
        return matrix


def spectrum(matrix: Array) -> tuple[Array, Array]:
    """Eigenvalues from the greatest down, and eigenvectors as columns, with repeatable signs."""
    values, vectors = np.linalg.eigh(matrix)
    lean = np.sqrt(np.arange(2, len(matrix) + 2)) @ vectors
    return values[::-1], (vectors * np.copysign(1, lean))[:, ::-1]
