"""Each numeric column's pooled distribution, from sums alone: a pilot, then a histogram."""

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
    def of(cls, columns: list[Array]) -> "PowerSums":
        """`columns` holds each column's filled cells."""
        sums = np.zeros((4, len(columns)), dtype=object)
        for index, values in enumerate(columns):
            if len(values):
                sums[:, index] = _power_sums(values)
        return cls(*sums)


def _power_sums(values: Array) -> tuple[int, Fraction, Fraction, int]:
    least, greatest = values.min(), values.max()
    origin = np.clip(values.mean(), least, greatest)
    shifted = values - origin
    count, shift = len(values), Fraction(origin)
    first, second = Fraction(shifted.sum()), Fraction(shifted @ shifted)
    return (
        count,
        count * shift + first,
        count * shift**2 + 2 * shift * first + second,
        int(((values != least) & (values != greatest)).any()),
    )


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

    def histograms(self, columns: list[Array]) -> Array:
        counts = np.zeros((len(columns), BINS))
        for index, values in enumerate(columns):
            bins = self.select(slice(index, index + 1)).position(values).astype(int)
            counts[index] = np.bincount(bins, minlength=BINS)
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
