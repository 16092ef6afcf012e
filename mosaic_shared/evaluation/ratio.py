"""A ratio of two sums over patients, with the sums that give its variance.

Means, F1, AUROC and the C-index are all such ratios. Summing by patient first makes each interval
allow for a patient's several rows.
"""

import numpy as np

from mosaic_shared.arrays import Array, Indices
from mosaic_shared.evaluation.metrics import Interval
from mosaic_shared.evaluation.wide import Wide
from mosaic_shared.records import Record

Z = 1.959964
Parts = tuple[Array, Array]  # each row's share of the numerator and of the denominator


class Ratio(Record, frozen=True):
    """With t and w a patient's parts: the sums of t, w, t², t w and w²."""

    wide: Wide

    @classmethod
    def of(cls, patient: Indices, top: Array, bottom: Array | None = None) -> "Ratio":
        """`patient` counts from 0. Without `bottom`, this is a mean over rows."""
        t, w = (np.bincount(patient, each).astype(float) for each in (top, bottom))
        return cls(Wide.of(ratio_sums(t, w)))

    def __getitem__(self, index: int) -> "Ratio":
        """One of several ratios that are stacked."""
        return Ratio(Wide(self.wide.units[index], self.wide.rest[index]))

    @property
    def sums(self) -> Array:
        return self.wide.values

    @property
    def defined(self) -> bool:
        return bool(self.sums[1] > 0)

    @property
    def value(self) -> float:
        return float(self.sums[0] / self.sums[1])

    def error(self, *, of_pairs: bool = False) -> float:
        """A pair is in the parts of both its patients, which doubles the standard error."""
        _, w, tt, tw, ww = self.sums
        squares = max(tt - 2 * self.value * tw + self.value**2 * ww, 0)
        return float((1 + of_pairs) * np.sqrt(squares / max(1 - ww / w**2, 0.25)) / w)


def ratio_sums(t: Array, w: Array) -> Array:
    """Over the last axis, which has one place a patient."""
    return np.array([t, w, t * t, t * w, w * w], dtype=float).sum(axis=-1).T


def normal(value: float, error: float) -> Interval:
    return value - Z * error, value + Z * error


def positive(value: float, error: float) -> Interval:
    """Even on the log scale, as losses are skewed."""
    factor = float(np.exp(min(Z * error / value, 20))) if value > 0 else 1.0
    return value / factor, value * factor


def corrected(value: float, blurred: float, error: float, count: float) -> tuple[float, Interval]:
    """A proportion, with Wilson's interval for the sample size that a blurred estimate implies."""
    value = min(max(value, 0), 1)
    if 0 < blurred < 1:
        error *= (value * (1 - value) / (blurred * (1 - blurred))) ** 0.5
    return value, proportion(value, error, count)


def proportion(value: float, error: float, count: float) -> Interval:
    """Wilson's, for the sample size that `error` implies; at 0 or 1, for `count`."""
    value = min(max(value, 0), 1)
    size = value * (1 - value) / error**2 if error > 1e-9 and 0 < value < 1 else max(count, 1)
    pull = Z**2 / size
    middle = (value + pull / 2) / (1 + pull)
    margin = float(np.sqrt(pull * value * (1 - value) + pull**2 / 4)) / (1 + pull)
    return max(middle - margin, 0), min(middle + margin, 1)
