"""Each column's distribution from noisy histograms, which close in on it round by round."""

import numpy as np
from msgspec import Struct

from mosaic_shared.arrays import Array, Mask
from mosaic_shared.method.distributions import EDGES, Ruler
from mosaic_shared.method.features import NumericScaling

BINS = 12
POWERS = 4.0 ** np.arange(-8, 17)
# The first round's edges: every order of magnitude and sign, with a bin for zero.
MAGNITUDES = np.concatenate([-POWERS[::-1], POWERS])
CLIPPED_SHARE = 0.03


def even_edges(ranges: Array) -> Array:
    """`ranges` is (2, columns), and the result (columns, BINS + 1)."""
    return np.linspace(ranges[0], ranges[1], BINS + 1, axis=1)


def first_edges(bounds: list[tuple[float, float] | None]) -> tuple[Array, Array]:
    """The edges between bins, and all edges. A bin beyond a column's bounds is empty and flat."""
    low, high = np.array([each or MAGNITUDES[[0, -1]] for each in bounds], float).T[..., None]
    inner = np.where(low >= MAGNITUDES, -np.inf, np.where(high <= MAGNITUDES, np.inf, MAGNITUDES))
    return inner, np.hstack([low, inner.clip(low, high), high])


class NoisyDistributions(Struct, frozen=True):
    edges: Array  # (columns, bins + 1), finite
    counts: Array  # (columns, bins), zero where noise could explain them

    @property
    def found(self) -> Mask:
        return self.counts.sum(axis=1) > 0

    def shares_under(self) -> Array:
        under = np.pad(
            self.counts + 1e-9 * (np.diff(self.edges) > 0) + 1e-15, ((0, 0), (1, 0))
        ).cumsum(axis=1)
        return under / under[:, -1:]

    def quantiles(self, shares: Array | list[float]) -> Array:
        """Shape (shares, columns)."""
        columns = zip(self.shares_under(), self.edges, strict=True)
        return np.reshape([np.interp(shares, *each) for each in columns], (-1, len(shares))).T

    def closer_range(self) -> Array:
        low, high = self.quantiles([0.01, 0.99])
        margin = 0.15 * (high - low)
        least = np.where(low > -POWERS[0], 0, -np.inf)  # a measure that is never negative
        return np.stack([np.maximum(low - margin, least), high + margin])

    def scaling(self) -> NumericScaling:
        values = self.quantiles(np.linspace(0.005, 0.995, 100))
        bounds = self.quantiles([CLIPPED_SHARE, 1 - CLIPPED_SHARE])
        clipped, width = values.clip(*bounds), bounds[1] - bounds[0]
        ruler = Ruler(clipped.mean(axis=0), clipped.std(axis=0))
        grid = zip(ruler.value(EDGES[:, None]).T, self.edges, self.shares_under(), strict=True)
        shares = np.reshape([np.interp(*each) for each in grid], (-1, len(EDGES)))
        seen = bounds + 3 * np.outer([-1, 1], width)
        return NumericScaling(
            bounds, seen, ruler.centre, 1 / ruler.spread, ruler, shares, width > 0
        )

    def select(self, columns: Mask | slice) -> "NoisyDistributions":
        return NoisyDistributions(self.edges[columns], self.counts[columns])
