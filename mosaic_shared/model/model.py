"""A fitted model: the coordinator's first stage and, at a site, that site's calibration."""

import numpy as np
from msgspec.structs import replace

from mosaic_shared.arrays import Array
from mosaic_shared.method.calibration import Calibration, fit_gaps, fit_offset
from mosaic_shared.method.features import Features, schema_of
from mosaic_shared.method.first_stage import FirstStage
from mosaic_shared.method.outcome import Outcome
from mosaic_shared.records import Record
from mosaic_shared.study.rows import Rows
from mosaic_shared.study.schema import Schema
from mosaic_shared.study.settings import Settings


class Model(Record, frozen=True):
    settings: Settings
    outcome: Outcome
    first_stage: FirstStage
    presence: Array  # the share of training rows with each modality; at a site, of its own rows
    calibration: Calibration | None = None

    @property
    def features(self) -> tuple[Features, ...]:
        return self.first_stage.design.representation.features

    @property
    def schema(self) -> Schema:
        return schema_of(self.features)

    def score(self, rows: Rows) -> Array:
        return np.concatenate([self._score(chunk) for chunk in rows.chunks()])

    def predict(self, rows: Rows) -> Array:
        """The outcome's mean, or the probability of the event."""
        return self.outcome.prediction(self.score(rows))

    def calibrated(self, training: Rows) -> "Model":
        """The coordinator's model, adapted to one site's training rows."""
        here = replace(self, presence=training.observed.mean(axis=0)) if len(training) else self
        if not self.settings.calibration.enabled:
            return here
        rows, family = training.labelled(), self.outcome.family
        target, score = self.outcome.target(rows.outcome), self.score(rows)
        offset = 0.0 if self.settings.preset == "paper" else fit_offset(family, target, score)
        design, strength = self.first_stage.design, self.settings.calibration.penalty
        gaps = fit_gaps(family, design, rows, target, score + offset, strength)
        return replace(here, calibration=Calibration(offset, gaps))

    def _score(self, rows: Rows) -> Array:
        score = self.first_stage.score(rows)
        if self.calibration is None:
            return score
        return score + self.calibration.score(self.first_stage.design, rows)
