"""Eq. (2.7) over the pooled rows, from sums that add over sites."""

from collections.abc import Sequence

import numpy as np

from mosaic_shared.arrays import Array
from mosaic_shared.method.ranks import CodeLayout
from mosaic_shared.method.symmetric import Symmetric
from mosaic_shared.records import Record
from mosaic_shared.study.settings import Loss, Settings


class LossSums(Record, frozen=True):
    together: Array  # (L, L): rows that have both modalities
    labelled: float
    alignment: Array  # (L, L), Eq. (2.4)
    moments: tuple[Symmetric, ...]  # Eq. (2.5)
    reconstruction: Array  # (L,), Eq. (2.6)
    deviance: float

    @classmethod
    def zeros(cls, widths: Sequence[int]) -> "LossSums":
        pairs, moments = np.zeros((len(widths),) * 2), tuple(map(Symmetric.zeros, widths))
        return cls(pairs, 0.0, pairs, moments, np.zeros(len(widths)), 0.0)

    @property
    def present(self) -> Array:
        return np.diag(self.together)

    @property
    def part_rows(self) -> Array:
        """The rows behind each part of the network: the modalities, then the supervised head."""
        return np.append(self.present, self.labelled)

    @property
    def per_modality(self) -> Array:
        """Turns a modality's sum into its part of the mean over modalities."""
        return (self.present > 0) / np.maximum(self.present, 1) / len(self.present)

    def per_pair(self, layout: CodeLayout) -> Array:
        """Turns a pair's sum into its part of the mean over the paper's 𝒫_N."""
        sharing = np.array(layout.shared) > 0
        pairs = np.triu(self.together > 0, 1) & np.outer(sharing, sharing)
        return pairs / np.maximum(self.together, 1) / max(pairs.sum(), 1)

    def excess_moments(self) -> list[Array]:
        """Each code's second moment less the identity; zero where no row has the modality."""
        full = (moment.full() for moment in self.moments)
        return [
            total / max(rows, 1) - (rows > 0) * np.eye(len(total))
            for total, rows in zip(full, self.present, strict=True)
        ]


class RowObjective(Record, frozen=True):
    """Eq. (2.7) as a mean over rows: each term's weight in one row's loss."""

    alignment: Array  # (L, L), above the diagonal
    orthogonality: tuple[Array, ...]  # Eq. (2.5), linearised: a quadratic form in each code
    reconstruction: Array  # (L,)
    supervised: float
    binary: bool

    @classmethod
    def of(
        cls,
        counts: LossSums,
        excess: Sequence[Array],
        layout: CodeLayout,
        loss: Loss,
        rows: float,
        binary: bool,
    ) -> "RowObjective":
        """`excess` has each code's second moment less its target."""
        each = rows * counts.per_modality
        return cls(
            loss.alignment * rows * counts.per_pair(layout),
            tuple(2 * loss.orthogonality * w * e for w, e in zip(each, excess, strict=True)),
            loss.reconstruction * each,
            float(loss.supervised * rows / max(counts.labelled, 1)),
            binary,
        )


class Losses(Record, frozen=True):
    alignment: float
    orthogonality: float
    reconstruction: float
    supervised: float
    total: float

    @classmethod
    def of(cls, sums: LossSums, layout: CodeLayout, settings: Settings) -> "Losses":
        weights = settings.loss
        alignment = float((sums.per_pair(layout) * sums.alignment).sum())
        orthogonality = float(np.mean([(excess**2).sum() for excess in sums.excess_moments()]))
        reconstruction = float(sums.per_modality @ sums.reconstruction)
        supervised = sums.deviance / max(sums.labelled, 1)
        total = (
            weights.alignment * alignment
            + weights.orthogonality * orthogonality
            + weights.reconstruction * reconstruction
            + weights.supervised * supervised
        )
        return cls(alignment, orthogonality, reconstruction, supervised, total)
