"""From a modality's cells to the scaled columns that encoders and the first stage read."""

from functools import cached_property

import numpy as np
from msgspec.structs import replace

from mosaic_shared.arrays import Array, Mask
from mosaic_shared.method.distributions import CLIPPED_SHARE, EDGES, Distributions, Ruler
from mosaic_shared.records import Record
from mosaic_shared.study.schema import Modality, Schema

# Indicators get a fixed scale, that of an even split. Dividing a rare one by its own standard
# deviation would all but free its coefficient from the penalty.
LEVEL_GAIN = np.sqrt(2)
INDICATOR_GAIN = 2.0


class NumericScaling(Record, frozen=True, dict=True):
    """One entry a numeric column. Bounds come from grid edges, never a patient's value."""

    bounds: Array  # (2, columns): values are clipped to these
    seen: Array  # (2, columns): the range of the training rows
    mean: Array
    gain: Array  # zero for a column that does not vary
    ruler: Ruler
    shares: Array  # (columns, BINS + 1): the distribution function at the grid's edges
    shaped: Mask

    @classmethod
    def fit(cls, found: Distributions, *, clip_tails: bool) -> "NumericScaling":
        seen, flag = found.untrimmed_range(), found.two_valued
        bounds = found.untrimmed_range(CLIPPED_SHARE) if clip_tails else found.generous_range()
        bounds = np.where(flag, seen, bounds)
        mean, deviation = found.moments(bounds)
        scale = np.where(flag, (seen[1] - seen[0]) / INDICATOR_GAIN, deviation)
        occupied = np.count_nonzero(found.counts, axis=1)
        gain = np.divide(1, scale, out=np.zeros_like(scale), where=occupied > 1)
        return cls(bounds, seen, mean, gain, found.ruler, found.cumulative_shares(), occupied > 2)

    def on_one_scale(self) -> "NumericScaling":
        """For components, whose variances say how much each should count under a ridge penalty."""
        varying = self.gain > 0
        typical = np.sqrt(np.mean(self.gain[varying] ** -2.0)) if varying.any() else 1.0
        return replace(self, gain=varying / typical, shaped=np.zeros_like(self.shaped))

    def quantiles(self, column: int, shares: list[float]) -> Array:
        ruler = self.ruler.select(slice(column, column + 1))
        return ruler.value(np.interp(shares, self.shares[column], EDGES))

    def scaled(self, numbers: Array) -> Array:
        scaled = np.maximum(numbers, self.bounds[0])
        np.minimum(scaled, self.bounds[1], out=scaled)
        scaled -= self.mean
        scaled *= self.gain
        scaled[np.isnan(scaled)] = 0
        return scaled

    def shape(self, numbers: Array) -> Array:
        """Each shaped column's rank and its absolute value, centred and of unit variance."""
        position = self.ruler.position(numbers)
        if not self.shaped.all():
            position = position.compress(self.shaped, axis=1)
        missing = np.isnan(position)
        if gaps := missing.any():
            position[missing] = 0
        edge = position.astype(int)
        position -= edge
        edge += np.flatnonzero(self.shaped) * len(EDGES)
        levels, slopes = self._rank_table
        position *= slopes.take(edge, mode="clip")  # which skips a check that cannot fail
        position += levels.take(edge, mode="clip")
        shape = np.hstack([position, 2 * np.abs(position) - np.sqrt(3)])
        if gaps:
            shape[np.tile(missing, 2)] = 0
        return shape

    @cached_property
    def _rank_table(self) -> tuple[Array, Array]:
        """The scaled rank at each edge of the grid, and its rise to the next."""
        levels = np.sqrt(3) * (2 * self.shares - 1)
        return levels, np.diff(levels, append=0.0)


class Features(Record, frozen=True):
    """The scaling of one modality. Every method takes the cells of rows that have it."""

    modality: Modality
    numeric: NumericScaling
    level_shares: Array  # of all levels in turn, among the column's filled cells
    missing_shares: Array  # one a column
    presence: float  # the share of training rows that have the modality

    @property
    def width(self) -> int:
        return len(self.modality.numeric) + self.modality.level_count

    @property
    def gappy(self) -> Mask:
        """Columns that get an indicator for their missing cells."""
        return (self.missing_shares > 0) & (self.missing_shares < 1)

    def numbers(self, cells: Array) -> Array:
        return cells[:, : len(self.modality.numeric)]

    def values(self, cells: Array) -> Array:
        """Scaled numbers, then centred levels. A missing cell or a new level is at the mean."""
        numbers = self.numeric.scaled(self.numbers(cells))
        if not self.modality.categorical:
            return numbers
        chosen, known = one_hot(self.modality, cells)
        return np.hstack([numbers, LEVEL_GAIN * (chosen - known * self.level_shares)])

    def missing(self, cells: Array) -> Array:
        return INDICATOR_GAIN * (np.isnan(cells[:, self.gappy]) - self.missing_shares[self.gappy])

    def shape(self, cells: Array) -> Array:
        return self.numeric.shape(self.numbers(cells))


def one_hot(modality: Modality, cells: Array) -> tuple[Mask, Mask]:
    """For each level: whether a row has it, and whether the row has any level of its column."""
    sizes = [len(levels) for levels in modality.categorical.values()]
    codes = np.repeat(cells[:, len(modality.numeric) :], sizes, axis=1)
    return codes == np.array([level for size in sizes for level in range(size)]), codes >= 0


def schema_of(features: tuple[Features, ...]) -> Schema:
    return Schema(tuple(each.modality for each in features))
