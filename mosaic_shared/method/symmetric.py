"""Symmetric matrices: how they travel, and their spectra."""

from math import isqrt

import numpy as np

from mosaic_shared.arrays import Array
from mosaic_shared.records import Record


class Symmetric(Record, frozen=True):
    """A symmetric matrix, or a stack of them, as one triangle. That halves what a site sends."""

    triangle: Array

    @classmethod
    def of(cls, matrix: Array) -> "Symmetric":
        return cls(matrix[..., np.tri(matrix.shape[-1], dtype=bool)])

    @classmethod
    def zeros(cls, size: int) -> "Symmetric":
        return cls(np.zeros(size * (size + 1) // 2))

    def full(self) -> Array:
        if not self.triangle.size:
            return np.zeros((0, 0))
        size = isqrt(2 * self.triangle.shape[-1])
        lower = np.tri(size, dtype=bool)
        matrix = np.empty((*self.triangle.shape[:-1], size, size))
        for block, triangle in zip(
            matrix.reshape(-1, size, size), np.atleast_2d(self.triangle), strict=True
        ):
            block[lower] = block.T[lower] = triangle
        return matrix


def spectrum(matrix: Array) -> tuple[Array, Array]:
    """Eigenvalues from the greatest down, and eigenvectors as columns, with repeatable signs."""
    values, vectors = np.linalg.eigh(matrix)
    lean = np.sqrt(np.arange(2, len(matrix) + 2)) @ vectors
    return values[::-1], (vectors * np.copysign(1, lean))[:, ::-1]
