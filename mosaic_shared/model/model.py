"""A fitted model: the coordinator's first stage and, at a site, that site's calibration."""

import numpy as np
from msgspec import Struct

from mosaic_shared.arrays import Array
from mosaic_shared.method.boosting import boosted_score, tree_inputs
from mosaic_shared.method.calibration import gap_score
from mosaic_shared.method.cox import LEAST_HAZARD, Baseline
from mosaic_shared.method.features import Features, schema_of
from mosaic_shared.method.first_stage import FirstStage
from mosaic_shared.method.intervals import NORMAL_WIDTH, Widths
from mosaic_shared.method.outcome import Outcome
from mosaic_shared.method.projection import Projection
from mosaic_shared.records import Record
from mosaic_shared.study.patterns import alike_chunks
from mosaic_shared.study.rows import CHUNK_ROWS, Rows
from mosaic_shared.study.schema import Schema
from mosaic_shared.study.settings import Settings


class Calibration(Record, frozen=True):
    """A site's own heads. They never leave it."""

    offset: Array  # one number, or one a class
    offset_variance: float
    gaps: dict[str, Array]  # patterns without one keep the first stage
    trees: str | None = None  # in LightGBM's text format
    widths: Widths | None = None
    baseline: Baseline | None = None
    sharpness: float = 1.0  # multiplies the scores of several classes


class Estimate(Struct, frozen=True):
    """On the outcome's scale. A multiclass outcome has one column a class."""

    mean: Array
    lower: Array
    upper: Array


class Model(Record, frozen=True):
    settings: Settings
    outcome: Outcome
    first_stage: FirstStage
    presence: Array  # the share of training rows with each modality; at a site, of its own rows
    calibration: Calibration | None = None
    projections: dict[str, Projection] = {}  # noqa: RUF012 (a Record copies it)

    @property
    def features(self) -> tuple[Features, ...]:
        return self.first_stage.design.representation.features

    @property
    def schema(self) -> Schema:
        return schema_of(self.features)

    def first_stage_scores(self, rows: Rows) -> tuple[Array, Array]:
        """Each row's score, and its leverage."""
        score, leverage = np.empty((2, len(rows), *self.outcome.score_shape))
        for members in alike_chunks(rows.observed, CHUNK_ROWS):
            chunk = rows.take(members)
            stage = self.first_stage.restricted(chunk.observed.sum(axis=0) > 0)
            matrix = stage.design.matrix(chunk)
            score[members] = stage.score(matrix, chunk.observed)
            leverage[members] = stage.leverage(matrix, chunk.observed)
        return score, leverage

    def score(self, rows: Rows) -> Array:
        """The linear predictor, without any exposure or baseline hazard."""
        stage = self.first_stage
        parts = [stage.score(stage.design.matrix(each), each.observed) for each in rows.chunks()]
        return self._calibrated(rows, np.concatenate(parts))

    def predict(self, rows: Rows) -> Array:
        """The mean, the event's probability, each class's, or the risk by the horizon."""
        return self._mean(self.score(rows) + self.offset(rows))

    def estimate(self, rows: Rows) -> Estimate:
        """`predict`, with 90% intervals: for a new outcome if numeric, else for the probability."""
        first, leverage = self.first_stage_scores(rows)
        score = self._calibrated(rows, first) + self.offset(rows)
        mean, own, name = self._mean(score), self.calibration, self.outcome.family_name
        if name in ("gaussian", "poisson"):
            widths = (own and own.widths) or Widths()
            spread = self.outcome.scale * self.spread(rows, score, leverage)
            lower, upper = (mean + side * widths.of(rows.observed) * spread for side in (-1, 1))
            if name == "poisson":
                lower, upper = np.maximum(np.floor(lower), 0), np.ceil(upper)
            return Estimate(mean, lower, upper)
        variance = leverage + (own.offset_variance if own else 0)
        if own and own.baseline:
            variance += 1 / max(own.baseline.events_by(self.outcome.horizon or 0), 1)
        margin = NORMAL_WIDTH * np.sqrt(variance)
        if name == "survival":
            # Before a site's first event the risk is estimated as zero, but is not known to be.
            least = own.baseline.log_hazard(own.baseline.times[0]) if own and own.baseline else None
            high = score if least is None else score + np.maximum(least - self.offset(rows), 0)
            return Estimate(mean, self._mean(score - margin), self._mean(high + margin))
        odds = np.exp(np.minimum(margin, 50))
        return Estimate(mean, *(mean * f / (1 - mean + mean * f) for f in (1 / odds, odds)))

    def spread(self, rows: Rows, score: Array, leverage: Array) -> Array:
        """The standard deviation of a new target around its prediction, by the first stage."""
        stage, slope = self.first_stage, self.outcome.family.curvature(score)
        variance = stage.dispersion * (slope / stage.weights(rows) + slope**2 * leverage)
        return np.sqrt(np.maximum(variance, 1e-18))

    def _calibrated(self, rows: Rows, score: Array) -> Array:
        if (own := self.calibration) is None:
            return score
        score = own.sharpness * (score + own.offset)
        if own.gaps:
            score += gap_score(own.gaps, self.first_stage.design, rows)
        if own.trees and len(rows):
            score += boosted_score(own.trees, tree_inputs(self.schema, rows, score))
        return score

    def offset(self, rows: Rows) -> Array | float:
        """What a count's exposure, or survival's horizon, adds to the score."""
        horizon = self.outcome.horizon
        return self.outcome.offset(rows) if horizon is None else self.log_hazard(horizon)

    def log_hazard(self, time: Array | float) -> Array:
        if self.calibration and self.calibration.baseline:
            return self.calibration.baseline.log_hazard(time)
        return np.log(np.maximum(time / self.outcome.mean_duration, LEAST_HAZARD))

    def _mean(self, score: Array) -> Array:
        mean = self.outcome.family.mean(score)
        if self.outcome.family_name == "survival":
            return -np.expm1(-mean)
        return self.outcome.centre + self.outcome.scale * mean
