"""Sums of squares, which at a large site outgrow the range of one masked word."""

import numpy as np

from mosaic_shared.arrays import Array
from mosaic_shared.records import Record

UNIT = 2.0**14  # the rest fits in the room that masking leaves for one row


class Wide(Record, frozen=True):
    """Each number in two words, both of which add."""

    units: Array
    rest: Array

    @classmethod
    def of(cls, values: Array) -> "Wide":
        units = np.rint(values / UNIT)
        return cls(units, values - units * UNIT)

    @property
    def values(self) -> Array:
        return self.units * UNIT + self.rest
