"""Each numeric column's pooled distribution, from sums alone: a pilot, then a histogram."""

from collections.abc import Callable, Iterable
from fractions import Fraction
from math import sqrt
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mosaic_shared.arrays import Array, Mask
from mosaic_shared.records import Record

Exact = NDArray[Any]  # of Fractions

# The grid of standard scores is even in arsinh(2z): fine in the middle, and out to 60 sd. It
# starts at an irrational number so that no tidy value lies on an edge and follows rounding.
BINS = 256
GRID_START = -5.5 + sqrt(2) / 100
GRID_STEP = 11 / BINS
EDGES = np.sinh(GRID_START + GRID_STEP * np.arange(BINS + 1)) / 2
CLIPPED_SHARE = 0.005
LEAST_RESOLVED_BINS = 5


class PowerSums(Record, frozen=True):
    """Exact sums for each column, so that a variance survives any units and any offset."""

    count: Exact
    total: Exact
    squares: Exact
    many_valued: Exact  # sites at which the column has more than two values

    @classmethod
    def of(cls, blocks: Iterable[Array]) -> "PowerSums":
        """A block is one column's cells, or has several columns as its rows. NaN is no value."""
        parts = [_power_sums(np.atleast_2d(block)) for block in blocks]
        return cls(*np.hstack([np.zeros((4, 0), dtype=object), *parts]))

    @classmethod
    def zeros(cls, columns: int) -> "PowerSums":
        return cls(*np.zeros((4, columns), dtype=object))


_exact: Callable[[Any], Exact] = np.frompyfunc(Fraction, 1, 1)


def _power_sums(columns: Array) -> Exact:
    filled = ~np.isnan(columns)
    count = filled.sum(axis=1)
    least = np.fmin.reduce(columns, axis=1, keepdims=True, initial=np.inf)
    greatest = np.fmax.reduce(columns, axis=1, keepdims=True, initial=-np.inf)
    many_valued = ((columns > least) & (columns < greatest)).any(axis=1)
    shifted = np.where(filled, columns, 0)
    mean = shifted.sum(axis=1) / np.maximum(count, 1)
    origin = np.where(count, mean.clip(least[:, 0], greatest[:, 0]), 0)
    shifted -= origin[:, None]
    shifted *= filled
    shift, first, second = _exact([origin, shifted.sum(axis=1), np.vecdot(shifted, shifted)])
    total = count.astype(object) * shift + first
    return np.array([count, total, shift * (total + first) + second, many_valued * 1], object)


class Ruler(Record, frozen=True):
    """Lays the fixed grid of standard scores over each column."""

    centre: Array
    spread: Array  # zero for a constant or empty column

    @classmethod
    def from_sums(cls, sums: PowerSums) -> "Ruler":
        count = np.maximum(sums.count, 1)
        mean = sums.total / count
        variance = (sums.squares / count - mean**2).astype(float)
        return cls(mean.astype(float), np.sqrt(np.maximum(variance, 0)))

    def position(self, numbers: Array) -> Array:
        """Where each cell lies on the grid, from 0 to just under `BINS`. NaN stays NaN."""
        score = numbers - self.centre
        score *= 2 / np.where(self.spread > 0, self.spread, 1)
        score.clip(2 * EDGES[0], 2 * EDGES[-1], out=score)
        # A quicker arsinh, in place: it runs on every cell.
        position = score * score
        position += 1
        np.sqrt(position, out=position)
        position += score
        np.log(position, out=position)
        position -= GRID_START
        position /= GRID_STEP
        return position.clip(0, BINS - 1e-9, out=position)

    def histograms(self, blocks: Iterable[Array]) -> Array:
        """`blocks` are as for `PowerSums.of`."""
        counts, start = np.zeros((len(self.centre), BINS)), 0
        for block in map(np.atleast_2d, blocks):
            span = slice(start, start := start + len(block))
            bins = np.fmin(self.select(span).position(block.T), BINS).astype(int)  # NaN goes last
            bins += (BINS + 1) * np.arange(len(block))
            tallies = np.bincount(bins.ravel("K"), minlength=len(block) * (BINS + 1))
            counts[span] = tallies.reshape(-1, BINS + 1)[:, :BINS]
        return counts

    def select(self, columns: slice) -> "Ruler":
        return Ruler(self.centre[columns], self.spread[columns])

    def value(self, score: Array) -> Array:
        return self.centre + self.spread * score


class Distributions(Record, frozen=True):
    ruler: Ruler
    counts: Array  # (columns, BINS)
    many_valued: Mask
    trimmed: float = 0  # values on either side that the sites clipped before counting

    def select(self, columns: slice) -> "Distributions":
        return Distributions(
            self.ruler.select(columns),
            self.counts[columns],
            self.many_valued[columns],
            self.trimmed,
        )

    @property
    def two_valued(self) -> Mask:
        return ~self.many_valued & (np.count_nonzero(self.counts, axis=1) == 2)

    @property
    def unresolved(self) -> Mask:
        """Columns whose outliers stretched the grid until most values share a few bins."""
        first, last = self._bins_within(CLIPPED_SHARE)
        return self.many_valued & (last - first + 1 < LEAST_RESOLVED_BINS)

    def range(self, tail: float = 0.0) -> Array:
        """Shape (2, columns): grid edges that leave at most the share `tail` on either side."""
        first, last = self._bins_within(tail)
        return self.ruler.value(np.stack([EDGES[first], EDGES[last + 1]]))

    def untrimmed_range(self, tail: float = 0.0) -> Array:
        """`range`, stretched to where a normal tail would have reached but for the trimming."""
        rows = np.maximum(self.counts.sum(axis=1), 4)
        reach = np.vectorize(NormalDist().inv_cdf, otypes=[float])
        wanted, had = np.maximum(tail, 1 / rows), np.minimum((self.trimmed + 1) / rows, 0.25)
        stretch = np.where(self.many_valued, np.maximum(reach(wanted) / reach(had), 1), 1)
        edges = self.range(tail)
        return edges + (stretch - 1) * (edges - self.ruler.centre)

    def generous_range(self) -> Array:
        """The range seen, with its own width added on either side."""
        low, high = self.untrimmed_range()
        return np.stack([2 * low - high, 2 * high - low])

    def moments(self, bounds: Array) -> tuple[Array, Array]:
        """Mean and standard deviation of each column when clipped to `bounds`."""
        middles = self.ruler.value((EDGES[:-1] + EDGES[1:])[:, None] / 2)
        values = np.clip(middles, *bounds).T - self.ruler.centre[:, None]
        shares = self.counts / np.maximum(self.counts.sum(axis=1, keepdims=True), 1)
        mean = (shares * values).sum(axis=1)
        variance = (shares * (values - mean[:, None]) ** 2).sum(axis=1)
        return self.ruler.centre + mean, np.sqrt(variance)

    def cumulative_shares(self) -> Array:
        """The share of values under each edge, shape (columns, BINS + 1)."""
        under = np.cumsum(np.pad(self.counts, ((0, 0), (1, 0))), axis=1)
        return under / np.maximum(under[:, -1:], 1)

    def _bins_within(self, tail: float) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        allowed = tail * self.counts.sum(axis=1, keepdims=True)
        first = np.argmax(self.counts.cumsum(axis=1) > allowed, axis=1)
        from_end = np.argmax(self.counts[:, ::-1].cumsum(axis=1) > allowed, axis=1)
        return first, BINS - 1 - from_end
