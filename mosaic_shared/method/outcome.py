"""The outcome as the fit sees it, and the way back to the user's units."""

import hashlib

import numpy as np

from mosaic_shared.arrays import Array
from mosaic_shared.method.families import FAMILIES, Family
from mosaic_shared.records import Record
from mosaic_shared.study.rows import Rows
from mosaic_shared.study.settings import FamilyName


def class_code(name: str) -> float:
    """A number for a class that every site gives it, whatever other classes the site has."""
    return float(int.from_bytes(hashlib.sha256(name.encode()).digest()[:6]))


class Outcome(Record, frozen=True):
    """A binary outcome, and survival's event, are already 0 or 1 and keep the defaults."""

    family_name: FamilyName
    event_level: str | None = None
    centre: float = 0.0
    scale: float = 1.0
    low: float = 0.0
    high: float = 1.0
    classes: tuple[str, ...] = ()
    mean_duration: float = 1.0  # of follow-up, or of exposure
    horizon: float | None = None

    @property
    def family(self) -> Family:
        return FAMILIES[self.family_name]

    @property
    def score_shape(self) -> tuple[int, ...]:
        return (len(self.classes),) if self.classes else ()

    def labelled(self, rows: Rows) -> Rows:
        """The rows whose outcome is known, and is not a class too rare for the model to have."""
        rows = rows.labelled()
        return rows.take(self.target(rows.outcome).sum(axis=1) > 0) if self.classes else rows

    def target(self, values: Array) -> Array:
        if self.classes:
            return (values[:, None] == list(map(class_code, self.classes))).astype(float)
        return (np.clip(values, self.low, self.high) - self.centre) / self.scale

    def offset(self, rows: Rows) -> Array | float:
        """What a count's exposure adds to its score."""
        return np.log(rows.durations / self.mean_duration) if self.family_name == "poisson" else 0.0
