"""Moments over the rows on which two modalities are observed together."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from mosaic_shared.arrays import Array, Mask
from mosaic_shared.method.symmetric import Symmetric
from mosaic_shared.records import Record


class PairSums(Record, frozen=True):
    """Sums of outer products of x_l with a leading 1, so they hold counts and totals too."""

    own: tuple[tuple[Symmetric, ...], ...]  # [l][k]: x_l x_lᵀ over rows that have l and k
    cross: tuple[Array, ...]  # x_l x_kᵀ without the leading 1s, for each pair l < k

    @classmethod
    def of(cls, blocks: Sequence[Array], observed: Mask) -> "PairSums":
        """`blocks` has one matrix a modality, with zeros in the rows that lack it."""
        own = []
        for block, present in zip(blocks, observed.T, strict=True):
            padded = np.column_stack([present, block])
            parts = (padded[present & other] for other in observed.T)
            own.append(tuple(Symmetric.of(part.T @ part) for part in parts))
        return cls(tuple(own), tuple(left.T @ right for left, right in combinations(blocks, 2)))

    @classmethod
    def zeros(cls, widths: Sequence[int]) -> "PairSums":
        return cls.of([np.zeros((0, width)) for width in widths], np.zeros((0, len(widths)), bool))


class PairMoments:
    """Averages of `PairSums`, with each modality centred on the rows that have it.

    `own[l][k]` is the mean of x_l x_lᵀ, `cross[l][k]` that of x_l x_kᵀ and `shift[l][k]` that of
    x_l, all over the `counts[l, k]` rows that have l and k. They are zero where there is none.
    """

    def __init__(
        self,
        counts: Array,
        centres: list[Array],
        shift: list[list[Array]],
        own: list[list[Array]],
        cross: list[list[Array]],
    ) -> None:
        self.counts, self.centres = counts, centres
        self.shift, self.own, self.cross = shift, own, cross
        self.modalities = range(len(counts))

    @classmethod
    def from_sums(cls, sums: PairSums) -> "PairMoments":
        padded = [[part.full() for part in row] for row in sums.own]
        counts = np.array([[part[0, 0] for part in row] for row in padded])
        size, modalities = np.maximum(counts, 1), range(len(counts))
        means = [[padded[m][k][0, 1:] / size[m, k] for k in modalities] for m in modalities]
        centres = [means[m][m] for m in modalities]
        shift = [[(means[m][k] - centres[m]) * (counts[m, k] > 0) for k in modalities]
                 for m in modalities]  # fmt: skip

        def centred(total: Array, left: tuple[int, int], right: tuple[int, int]) -> Array:
            (m, k), (n, j) = left, right
            covariance = total / size[m, k] - np.outer(means[m][k], means[n][j])
            return covariance + np.outer(shift[m][k], shift[n][j])

        own = [[centred(padded[m][k][1:, 1:], (m, k), (m, k)) for k in modalities]
               for m in modalities]  # fmt: skip
        cross = [[own[m][m] for _ in modalities] for m in modalities]
        for (m, k), total in zip(combinations(modalities, 2), sums.cross, strict=True):
            cross[m][k] = centred(total, (m, k), (k, m))
            cross[k][m] = cross[m][k].T
        return cls(counts, centres, shift, own, cross)

    def through(self, maps: Sequence[Array]) -> "PairMoments":
        """The moments of `maps[l] @ (x_l − centre)`."""
        each = list(enumerate(maps))
        return PairMoments(
            self.counts,
            [np.zeros(len(matrix)) for matrix in maps],
            [[a @ self.shift[m][k] for k, _ in each] for m, a in each],
            [[a @ self.own[m][k] @ a.T for k, _ in each] for m, a in each],
            [[a @ self.cross[m][k] @ b.T for k, b in each] for m, a in each],
        )

    def aggregated(self, modality: int) -> Array:
        """Section 3's aggregated covariance: the mean over the partners that it has."""
        partners = max(np.count_nonzero(self.counts[modality]), 1)
        return np.sum(self.own[modality], axis=0) / partners

    def correlation(self, left: int, right: int) -> Array:
        """Correlations between two modalities' columns, on the rows that have both."""

        def deviation(m: int, k: int) -> Array:
            return np.sqrt(np.maximum(np.diag(self.own[m][k]) - self.shift[m][k] ** 2, 1e-6))

        shifts = np.outer(self.shift[left][right], self.shift[right][left])
        scale = np.outer(deviation(left, right), deviation(right, left))
        return (self.cross[left][right] - shifts) / scale
