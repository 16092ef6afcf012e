"""How many shared and specific coordinates each modality's code has."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from mosaic_shared.arrays import Array, Indices, Mask, spans
from mosaic_shared.errors import SettingsError
from mosaic_shared.method.moments import PairMoments
from mosaic_shared.method.symmetric import spectrum
from mosaic_shared.records import Record
from mosaic_shared.study.settings import Ranks

GREATEST_RANK = 32
GREATEST_PROJECTED_RANK = 8
NEGLIGIBLE_VARIANCE = 1e-5
# Mean fusion suits only directions on which the modalities nearly agree.
SHARED_CORRELATION = 0.75


class CodeLayout(Record, frozen=True, dict=True):
    """A modality's code is its shared part, then its specific part.

    A modality too narrow for the shared rank has no shared part. The fused code is the shared
    part once, then every specific part.
    """

    shared: tuple[int, ...]
    specific: tuple[int, ...]

    @property
    def shared_rank(self) -> int:
        return max(self.shared)

    @property
    def widths(self) -> list[int]:
        return [sum(parts) for parts in zip(self.shared, self.specific, strict=True)]

    @property
    def fused_width(self) -> int:
        return self.shared_rank + sum(self.specific)

    def fusion(self, available: Mask) -> Array:
        """The map from all codes side by side to the fused code (Algorithm 1, line 5)."""
        placement, owner = self._placement
        fusion = placement * available[owner]
        fusion[: self.shared_rank] /= np.count_nonzero(np.array(self.shared)[available]) or 1
        return fusion

    @cached_property
    def _placement(self) -> tuple[Array, Indices]:
        """A one where each coordinate of each code goes, and that coordinate's modality."""
        _, *targets = spans([self.shared_rank, *self.specific])
        places = [np.r_[:shared, own] for shared, own in zip(self.shared, targets, strict=True)]
        owner = np.repeat(np.arange(len(self.shared)), self.widths)
        return np.eye(self.fused_width)[:, np.concatenate(places)], owner

    def overlap(self, pattern: Mask) -> Mask:
        """Which fused coordinates a pattern has: the paper's S_k."""
        shares = bool(np.array(self.shared)[pattern].any())
        return np.repeat([shares, *pattern], [self.shared_rank, *self.specific])


def principal_axes(covariance: Array) -> tuple[Array, Array]:
    """Variances, and the whitening map with one row each, without the empty directions."""
    variances, axes = spectrum(covariance)
    kept = variances > NEGLIGIBLE_VARIANCE
    return variances[kept], (axes[:, kept] / np.sqrt(variances[kept])).T


def agreement(whitened: PairMoments) -> tuple[Array, list[Array]]:
    """Directions on which modalities agree, best first: sums of correlations, and loadings."""
    blocks = [[whitened.cross[m][k] * (m != k) for k in whitened.modalities]
              for m in whitened.modalities]  # fmt: skip
    strengths, directions = spectrum(np.block(blocks))
    return strengths, [directions[span].T for span in spans(map(len, whitened.centres))]


def choose_ranks(moments: PairMoments, given: Ranks, projected: Sequence[bool] = ()) -> CodeLayout:
    """Read from the spectra whichever ranks are not given."""
    axes = [principal_axes(moments.aggregated(modality)) for modality in moments.modalities]
    room = np.array([len(variances) for variances, _ in axes])
    signal = [_signal_rank(variances) for variances, _ in axes]
    for modality in np.flatnonzero(projected):  # its tail already is its principal components
        signal[modality] = min(signal[modality], GREATEST_PROJECTED_RANK)
    if given.shared is None:
        leading = [whiten[:rank] for (_, whiten), rank in zip(axes, signal, strict=True)]
        rank = _shared_rank(moments.through(leading), room)
    elif given.shared > room.max():
        raise SettingsError(
            f"ranks.shared={given.shared} is more than any modality can carry. "
            f"Give at most {room.max()}, or leave it out."
        )
    else:
        rank = given.shared
    shared = np.where(room >= rank, rank, 0)
    wanted = np.maximum(signal - shared, 0) if given.specific is None else given.specific
    specific = np.minimum(wanted, room - shared)
    return CodeLayout(tuple(shared.tolist()), tuple(specific.tolist()))


def _signal_rank(variances: Array) -> int:
    """Jolliffe's rule: the components with at least 0.7 of the average variance."""
    strong = variances * len(variances) >= 0.7 * variances.sum()
    return min(int(strong.sum()), GREATEST_RANK)


def _shared_rank(whitened: PairMoments, room: Array) -> int:
    """The greatest rank at which the wide enough modalities agree; 1 if they agree weakly."""
    strengths, _ = agreement(whitened)
    seen_together = (whitened.counts > 0) & ~np.eye(len(room), dtype=bool)
    if not len(strengths) or not seen_together.any():
        return 0
    for rank in range(min(len(strengths), GREATEST_RANK), 0, -1):
        pairs = seen_together[np.ix_(room >= rank, room >= rank)]
        if pairs.any() and strengths[rank - 1] >= SHARED_CORRELATION * pairs.sum(axis=1).mean():
            return rank
    by_chance = 2 * np.sqrt(len(strengths) / np.median(whitened.counts[seen_together]))
    return int(strengths[0] > by_chance)
