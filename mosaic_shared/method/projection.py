"""A wide modality as a few principal components, with nothing quadratic in its width.

Text, codes, images and omics all begin as one sparse matrix. Its columns are terms, which are
counted, then measures, which are numbers. An absent entry is a count of zero, or a missing number.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import scipy
from msgspec import Struct
from numpy.typing import NDArray

from mosaic_shared.arrays import Array, Indices
from mosaic_shared.method.symmetric import spectrum
from mosaic_shared.records import Record

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Axes = NDArray[np.float32]  # (columns, components)
GREATEST_SCORE = 4.0
CHUNK_ENTRIES = 2**21
DENSE_SHARE = 0.1


class Vocabulary(Record, frozen=True):
    terms: tuple[str, ...] = ()
    measures: tuple[str, ...] = ()
    encoder: str | None = None  # the digest of the pretrained model that made the measures

    def __len__(self) -> int:
        return len(self.terms) + len(self.measures)

    def select(self, kept: Indices) -> "Vocabulary":
        """`kept` is in rising order."""
        names, first_measure = (*self.terms, *self.measures), len(self.terms)
        terms = tuple(names[index] for index in kept[kept < first_measure])
        return Vocabulary(terms, tuple(names[i] for i in kept[len(terms) :]), self.encoder)

    def places_in(self, other: "Vocabulary") -> Indices:
        """Each column's place in `other`, or -1."""
        places = {key: place for place, key in enumerate(other._keys())}
        return np.array([places.get(key, -1) for key in self._keys()], dtype=np.int64)

    def _keys(self) -> list[tuple[bool, str]]:
        return [(True, t) for t in self.terms] + [(False, m.casefold()) for m in self.measures]


class WideCells(Struct, frozen=True):
    """One row for each of a site's subjects."""

    vocabulary: Vocabulary
    matrix: "csr_array"

    def chunks(self, subjects: Indices, agreed: Vocabulary) -> "Iterator[csr_array]":
        """These subjects' rows under another vocabulary, a few at a time. There is at least one."""
        places = self.vocabulary.places_in(agreed)
        count = 1 + self.matrix.nnz * len(subjects) // max(self.matrix.shape[0], 1) // CHUNK_ENTRIES
        for some in np.array_split(subjects, count):
            rows = self.matrix[some]
            yield with_entries(rows, places[rows.indices], len(agreed))


def with_entries(rows: "csr_array", columns: Indices, width: int) -> "csr_array":
    """Move each stored entry to the given column, or drop it for -1. Stored zeros stay."""
    kept = columns >= 0
    starts = (rows.indptr - np.searchsorted(np.flatnonzero(~kept), rows.indptr)).astype(
        rows.indptr.dtype
    )
    entries = rows.data[kept], columns[kept].astype(rows.indices.dtype), starts
    return scipy.sparse.csr_array(entries, shape=(rows.shape[0], width))


class ColumnScales(Record, frozen=True):
    """Counts become log(1 + count) and measures standard scores, each times its weight."""

    vocabulary: Vocabulary
    centre: Array  # of each measure
    spread: Array
    weight: Array  # of each column
    unit_rows: bool  # whether every row is brought to one length, as in TF-IDF

    def scaled(self, rows: "csr_array") -> "csr_array | Array":
        terms, column = len(self.vocabulary.terms), rows.indices
        counted = column < terms
        centre, spread = (np.pad(each, (terms, 0)) for each in (self.centre, self.spread))
        gain = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
        values = ((rows.data - centre[column]) * gain[column]).clip(-GREATEST_SCORE, GREATEST_SCORE)
        values[counted] = np.log1p(rows.data[counted])
        values *= self.weight[column]
        if self.unit_rows:
            row = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
            values /= np.sqrt(np.bincount(row, values**2))[row]
        scaled = scipy.sparse.csr_array((values, column, rows.indptr), shape=rows.shape)
        return scaled.toarray() if rows.nnz > DENSE_SHARE * np.prod(rows.shape) else scaled


class Projection(Record, frozen=True):
    scales: ColumnScales
    axes: Axes

    def components(self, cells: WideCells, subjects: Indices) -> Array:
        axes, chunks = self.axes.astype(float), cells.chunks(subjects, self.scales.vocabulary)
        return np.vstack([self.scales.scaled(rows) @ axes for rows in chunks])


class Sketch(Record, frozen=True):
    """One step of subspace iteration, for scaled rows X and trial axes Q."""

    rows: float
    total: Array  # Xᵀ 1
    product: Array  # Xᵀ X Q

    @classmethod
    def of(cls, trial: Projection, cells: WideCells, subjects: Indices) -> "Sketch":
        axes = trial.axes.astype(float)
        total, product = np.zeros(len(axes)), np.zeros_like(axes)
        for rows in cells.chunks(subjects, trial.scales.vocabulary):
            scaled = trial.scales.scaled(rows)
            total += scaled.sum(axis=0)
            product += scaled.T @ (scaled @ axes)
        return cls(len(subjects), total, product)

    def leading_axes(self, trial: Axes) -> Axes:
        """The principal axes of Nyström's approximation to the covariance, greatest first."""
        mean = self.total / max(self.rows, 1)
        image = self.product / max(self.rows, 1) - np.outer(mean, mean @ trial)
        factor = image @ _inverse_root(trial.T @ image)
        return (factor @ _inverse_root(factor.T @ factor)).astype(np.float32)


def _inverse_root(matrix: Array) -> Array:
    """Eigenvectors over the roots of their eigenvalues, without those lost in rounding."""
    values, vectors = spectrum((matrix + matrix.T) / 2)
    kept = values > max(1e-7 * values.max(initial=0), 1e-9)
    return vectors[:, kept] / np.sqrt(values[kept])
