"""A model's scores on labelled rows, and each row's part in every metric that is a ratio."""

from functools import cached_property

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mosaic_shared.arrays import Array, Indices, Mask
from mosaic_shared.evaluation.metrics import PRIMARY
from mosaic_shared.evaluation.pairs import pair_parts
from mosaic_shared.evaluation.ratio import Parts, Ratio
from mosaic_shared.method.outcome import Outcome
from mosaic_shared.records import Record

RATIOS = {
    "binomial": ("log_loss", "brier", "f1", "net_benefit"),
    "gaussian": ("mse", "r2"),
    "poisson": ("deviance",),
    "multiclass": ("log_loss", "accuracy"),
    "survival": ("c_index",),
}
OF_PAIRS = ("auroc", "c_index")


class Yardstick(Record, frozen=True):
    """What all sites must hold in common for their tallies to add."""

    outcome: Outcome
    threshold: float = 0.5
    training_rows: int = 0

    @property
    def pair_unit(self) -> float:
        """Pairs are counted in these, so that their squares fit a sum and keep their precision."""
        return float(max(self.training_rows, 100_000) ** 0.5)

    @property
    def primary(self) -> str:
        return PRIMARY[self.outcome.family_name]


class Scored(Struct, frozen=True, dict=True):
    """`score` includes a count's exposure, and for survival the log hazard by the horizon."""

    yardstick: Yardstick
    target: Array
    score: Array
    time: Array
    patient: Indices
    expected: Array | None = None  # for survival: the cumulative hazard at each row's own time

    @classmethod
    def none(cls, yardstick: Yardstick) -> "Scored":
        nobody = np.zeros((0, *yardstick.outcome.score_shape))
        return cls(yardstick, nobody, nobody, np.zeros(0), np.zeros(0, np.int64))

    def __len__(self) -> int:
        return len(self.target)

    @property
    def binary(self) -> bool:
        return self.yardstick.outcome.family_name == "binomial"

    def take(self, which: Mask) -> "Scored":
        arrays = (self.target[which], self.score[which], self.time[which], self.patient[which])
        return Scored(
            self.yardstick, *arrays, None if self.expected is None else self.expected[which]
        )

    def rescored(self, score: Array) -> "Scored":
        return replace(self, score=score)

    @cached_property
    def mean(self) -> Array:
        return self.yardstick.outcome.family.mean(self.score)

    def ratio(self, top: Array, bottom: Array | None = None) -> Ratio:
        return Ratio.of(self._patient_places, top, bottom)

    def by_patient(self, values: Array) -> Array:
        """Add up each patient's rows, along the last axis."""
        order = np.argsort(self.patient)
        firsts = np.unique(self.patient[order], return_index=True)[1]
        return (
            values if len(firsts) == len(self) else np.add.reduceat(values[..., order], firsts, -1)
        )

    def parts(self, metric: str) -> Parts:
        target, ones = self.target, np.ones(len(self))
        if metric in OF_PAIRS:
            time = self.time if metric == "c_index" else 1 - target
            concordant, comparable = pair_parts(time, target, self.score)
            return concordant / self.yardstick.pair_unit, comparable / self.yardstick.pair_unit
        if metric == "accuracy":
            return (target.argmax(axis=1) == self.score.argmax(axis=1)).astype(float), ones
        if metric == "brier":
            return (target - self.mean) ** 2, ones
        if metric == "r2":  # about the training mean; `Tally` moves that to the test rows' own
            return (target - self.mean) ** 2, target**2
        if metric in ("f1", "net_benefit"):
            flagged, threshold = self.mean >= self.yardstick.threshold, self.yardstick.threshold
            if metric == "f1":
                return 2 * flagged * target, flagged + target
            return flagged * (target - (1 - target) * threshold / (1 - threshold)), ones
        deviance = self.yardstick.outcome.family.deviance(target, self.score)
        return deviance / 2 if metric == "log_loss" else deviance, ones

    @cached_property
    def _patient_places(self) -> Indices:
        return np.unique(self.patient, return_inverse=True)[1]
