"""The widths of 90% prediction intervals, in units of the spread that the model expects."""

import numpy as np

from mosaic_shared.arrays import Array, Mask
from mosaic_shared.records import Record
from mosaic_shared.study.patterns import by_pattern, pattern_key

COVERAGE = 0.9
NORMAL_WIDTH = 1.645
LEAST_PATTERN_ROWS = 30
LEAST_SITE_ROWS = 20
# For a width borrowed from other patterns, or from the model alone.
WIDENING = 1.05


class Widths(Record, frozen=True):
    by_pattern: dict[str, float] = {}  # noqa: RUF012 (a Record copies it)
    otherwise: float = WIDENING * NORMAL_WIDTH

    @classmethod
    def conformal(cls, errors: Array, observed: Mask) -> "Widths":
        """`errors` are held-out residuals over their expected spread, without their signs."""
        if len(errors) < LEAST_SITE_ROWS:
            return cls()
        patterns = {
            pattern_key(pattern): _quantile(errors[members])
            for pattern, members in by_pattern(observed)
            if len(members) >= LEAST_PATTERN_ROWS
        }
        return cls(patterns, WIDENING * _quantile(errors))

    def of(self, observed: Mask) -> Array:
        widths = np.empty(len(observed))
        for pattern, members in by_pattern(observed):
            widths[members] = self.by_pattern.get(pattern_key(pattern), self.otherwise)
        return widths


def _quantile(errors: Array) -> float:
    """The split-conformal quantile, between neighbouring ranks so as not to overcover."""
    return float(np.quantile(errors, COVERAGE, method="weibull"))
