"""What every kind of modality does: it turns its table into cells, one row a subject."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import polars as pl
import scipy

from mosaic_client.tables import Table
from mosaic_shared.arrays import Array, Indices
from mosaic_shared.method.projection import Vocabulary, WideCells
from mosaic_shared.study.schema import Modality
from mosaic_shared.study.settings import KindName


@dataclass(frozen=True)
class Coded:
    """Until projected, a wide modality has one column, named after it, that marks presence."""

    modality: Modality
    cells: Array
    wide: WideCells | None = None


@dataclass(frozen=True)
class Kind(ABC):
    kind: ClassVar[KindName]

    name: str
    table: Table
    subject: Indices  # of each of the table's rows
    subjects: int
    pretrained: str | None

    @abstractmethod
    def coded(self) -> Coded: ...

    def wide(self, cells: WideCells, having: Indices) -> Coded:
        present = np.full((self.subjects, 1), np.nan)
        present[having] = 1
        return Coded(Modality(self.name, (self.name,), {}, self.kind), present, cells)

    def measured(self, values: Array, names: list[str] | None = None) -> Coded:
        """`values` has a row for each of the table's. A subject's several rows are averaged."""
        having, place, repeats = np.unique(self.subject, return_inverse=True, return_counts=True)
        mean = scipy.sparse.csr_array(
            (1 / repeats[place], (place, np.arange(len(place)))), shape=(len(having), len(place))
        )
        values = np.asarray(mean @ values)
        filled, lengths = ~np.isnan(values), np.zeros(self.subjects + 1, np.int64)
        lengths[having + 1] = filled.sum(axis=1)
        columns = np.broadcast_to(np.arange(values.shape[1], dtype=np.int32), values.shape)[filled]
        matrix = scipy.sparse.csr_array(
            (values[filled], columns, lengths.cumsum().astype(np.int32)),
            shape=(self.subjects, values.shape[1]),
        )
        names = names or [f"{index:05}" for index in range(values.shape[1])]
        vocabulary = Vocabulary(measures=tuple(names), encoder=self._encoder())
        return self.wide(WideCells(vocabulary, matrix), np.flatnonzero(lengths[1:]))

    def _encoder(self) -> str | None:
        from mosaic_client.pretrained import weights_digest

        return weights_digest(self.pretrained) if self.pretrained else None


def summed(
    rows: Indices, height: int, names: pl.Series, values: Array | None = None
) -> tuple[tuple[str, ...], "scipy.sparse.csr_array"]:
    """The distinct names, sorted, and for each row the sum of its `values` (or ones) by name."""
    distinct = names.unique().sort()
    columns = names.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.int64)
    entries = np.ones(len(rows)) if values is None else values, (rows, columns)
    return tuple(distinct), scipy.sparse.csr_array(entries, shape=(height, len(distinct)))
