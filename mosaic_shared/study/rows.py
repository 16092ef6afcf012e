"""A site's subjects as arrays, coded by a schema."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct

from mosaic_shared.arrays import Array, Indices, Mask
from mosaic_shared.study.schema import Modality

UNKNOWN_LEVEL = -1.0
CHUNK_ROWS = 2048


class Rows(Struct, frozen=True):
    """Each array has one row a subject.

    `cells` has a matrix for each modality, in the order of `Modality.columns`. A categorical
    cell holds its level's index. NaN marks a missing cell, and an unlabelled subject's outcome.
    """

    cells: tuple[Array, ...]
    observed: Mask
    outcome: Array
    patient: Indices  # a hash of the patient's name, so that folds keep a patient's rows together
    duration: Array | None = None  # of follow-up, or of a count's exposure
    subject: Indices | None = None  # each row's place among all the site's ids

    @classmethod
    def of(
        cls,
        cells: tuple[Array, ...],
        outcome: Array,
        patient: Indices,
        duration: Array | None = None,
        subject: Indices | None = None,
    ) -> "Rows":
        """A modality is observed where any of its cells is filled."""
        observed = np.column_stack([~np.isnan(block).all(axis=1) for block in cells])
        return cls(cells, observed, outcome, patient, duration, subject)

    @classmethod
    def none(cls, modalities: Sequence[Modality]) -> "Rows":
        cells = tuple(np.zeros((0, len(modality.columns))) for modality in modalities)
        return cls(cells, np.zeros((0, len(cells)), bool), np.zeros(0), np.zeros(0, np.int64))

    def __len__(self) -> int:
        return len(self.observed)

    def take(self, which: Mask | Indices | slice) -> "Rows":
        cells = tuple(block[which] for block in self.cells)
        duration = None if self.duration is None else self.duration[which]
        labels = self.outcome[which], self.patient[which], duration
        return Rows(cells, self.observed[which], *labels, self.subjects[which])

    def with_cells(self, cells: tuple[Array, ...]) -> "Rows":
        return Rows.of(cells, self.outcome, self.patient, self.duration, self.subject)

    def without(self, modality: int) -> "Rows":
        cells = list(self.cells)
        cells[modality] = np.full_like(cells[modality], np.nan)
        return self.with_cells(tuple(cells))

    @property
    def subjects(self) -> Indices:
        return np.arange(len(self)) if self.subject is None else self.subject

    @property
    def durations(self) -> Array:
        return np.ones(len(self)) if self.duration is None else self.duration

    def labelled(self) -> "Rows":
        known = ~np.isnan(self.outcome)
        return self if known.all() else self.take(known)

    def chunks(self) -> Iterator["Rows"]:
        """Consecutive parts, small enough for their design matrices. There is at least one."""
        for start in range(0, max(len(self), 1), CHUNK_ROWS):
            yield self.take(slice(start, start + CHUNK_ROWS))

    def folds(self, count: int) -> Indices:
        return self.patient % count
