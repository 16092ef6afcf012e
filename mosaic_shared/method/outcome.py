"""The outcome as the fit sees it, and the way back to the user's units."""

import numpy as np

from mosaic_shared.arrays import Array
from mosaic_shared.method.families import FAMILIES, Family
from mosaic_shared.records import Record
from mosaic_shared.study.settings import FamilyName


class Outcome(Record, frozen=True):
    """A binary outcome is already 0 or 1, and keeps the defaults."""

    family_name: FamilyName
    event_level: str | None = None
    centre: float = 0.0
    scale: float = 1.0
    low: float = 0.0
    high: float = 1.0

    @property
    def family(self) -> Family:
        return FAMILIES[self.family_name]

    def target(self, values: Array) -> Array:
        return (np.clip(values, self.low, self.high) - self.centre) / self.scale

    def prediction(self, score: Array) -> Array:
        return self.centre + self.scale * self.family.mean(score)
