"""Symmetric matrices: how they travel, their spectra and their inverses."""

from math import isqrt

import numpy as np

from mosaic_shared.arrays import Array
from mosaic_shared.errors import FitError
from mosaic_shared.records import Record

STRIP_ROWS = 48


class Symmetric(Record, frozen=True):
    """A symmetric matrix, or a stack of them, as one triangle. That halves what a site sends."""

    triangle: Array

    @classmethod
    def of(cls, matrix: Array) -> "Symmetric":
        lower = np.tri(size := matrix.shape[-1], dtype=bool)
        flat = matrix.reshape(*matrix.shape[:-2], size * size)
        return cls(flat[lower.ravel()] if flat.ndim == 1 else flat.compress(lower.ravel(), -1))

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


def invert(matrix: Array, ridge: Array | float = 0.0) -> tuple[Array, float]:
    """The inverse and the log determinant of a positive definite matrix with a ridge added.

    Strips skip the factor's zeros, as LAPACK's potri does. NumPy lacks that, and importing SciPy's
    takes longer than all of a small study's inversions.
    """
    inverse = matrix.copy()
    inverse.flat[:: len(matrix) + 1] += ridge
    try:
        factor = np.linalg.cholesky(inverse)
    except np.linalg.LinAlgError:
        raise FitError(
            "The first stage has no unique solution, as some columns repeat others. "
            "Raise first_stage.penalty, or leave it out."
        ) from None
    root = np.eye(len(matrix))  # becomes the factor's inverse
    strips = [(start, start + STRIP_ROWS) for start in range(0, len(matrix), STRIP_ROWS)]
    for start, stop in strips:
        strip = root[start:stop, :stop]
        strip[:] = np.linalg.inv(factor[start:stop, start:stop]) @ strip
        root[stop:, :stop] -= factor[stop:, start:stop] @ strip
    for start, stop in strips:
        strip = root[start:, start:stop].T @ root[start:, :stop]
        inverse[start:stop, :stop], inverse[:stop, start:stop] = strip, strip.T
    return inverse, 2 * float(np.log(factor.diagonal()).sum())
