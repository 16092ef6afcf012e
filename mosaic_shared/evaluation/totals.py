"""All that a site adds to an evaluation, and one model's `Performance` from the total."""

import numpy as np

from mosaic_shared.arrays import Array, Indices, Mask
from mosaic_shared.evaluation.heterogeneity import heterogeneity
from mosaic_shared.evaluation.metrics import Curve, Metrics, Performance
from mosaic_shared.evaluation.ratio import positive, proportion
from mosaic_shared.evaluation.reliability import reliability_curve, reliability_sums
from mosaic_shared.evaluation.scored import Scored, Yardstick
from mosaic_shared.evaluation.survival import (
    pooled_concordance,
    survival_curves,
    tied_pairs,
    time_histogram,
)
from mosaic_shared.evaluation.tally import Contrast, Tally, with_figures
from mosaic_shared.evaluation.wide import Wide
from mosaic_shared.records import Record

OTHER_PATTERNS, OTHER_LEVELS = "other patterns", "other or unknown"


class Cells(Record, frozen=True):
    """The ways in which test rows are parted. Each way has a last cell for the rest."""

    patterns: Mask
    pattern_names: tuple[str, ...]
    subgroups: dict[str, tuple[str, ...]]  # each one's levels

    @property
    def sizes(self) -> list[int]:
        return [len(self.patterns) + 1, *(len(levels) + 1 for levels in self.subgroups.values())]


class ModelSums(Record, frozen=True):
    overall: Tally
    parted: tuple[tuple[Tally, ...], ...]  # by pattern, then by each subgroup
    reliability: Wide
    detail: Array  # survival's histogram; for classes, each one's rows and those predicted right
    ties: Wide  # survival's

    @classmethod
    def of(cls, scored: Scored, cells: Cells, places: list[Indices], least: int) -> "ModelSums":
        """`places` gives each row's cell, for each way of parting."""
        nobody, family = (
            Tally.of(Scored.none(scored.yardstick)),
            scored.yardstick.outcome.family_name,
        )
        parted = tuple(
            tuple(Tally.of(scored.take(place == c)) if c in place else nobody for c in range(size))
            for place, size in zip(places, cells.sizes, strict=True)
        )
        detail: Array = np.zeros(0)
        ties: Array = np.zeros(0)
        if family == "survival":
            detail, ties = time_histogram(scored), tied_pairs(scored)
        elif family == "multiclass":
            right, _ = scored.parts("accuracy")
            detail = np.stack([scored.target.sum(axis=0), right @ scored.target])
        reliability = Wide.of(reliability_sums(scored, least))
        return cls(Tally.of(scored), parted, reliability, detail, Wide.of(ties))

    def performance(
        self, yardstick: Yardstick, cells: Cells, by_site: dict[str, Metrics], least: int
    ) -> Performance:
        def named(names: tuple[str, ...], tallies: tuple[Tally, ...]) -> dict[str, Metrics]:
            return {n: t.metrics(yardstick, least) for n, t in zip(names, tallies, strict=True)}

        overall, family = self.overall.metrics(yardstick, least), yardstick.outcome.family_name
        shown = getattr(overall, yardstick.primary) is not None
        if shown and family == "gaussian":
            overall = self._with_balanced_mse(overall, yardstick)
        if shown and family == "survival":
            overall = self._with_pooled_c_index(overall)
        subgroups = zip(cells.subgroups.items(), self.parted[1:], strict=True)
        return Performance(
            overall=overall,
            by_site=by_site,
            by_pattern=named((*cells.pattern_names, OTHER_PATTERNS), self.parted[0]),
            by_subgroup={name: named((*ls, OTHER_LEVELS), each) for (name, ls), each in subgroups},
            heterogeneity=heterogeneity(by_site, yardstick.primary),
            curves=self._curves(yardstick, least) if shown else {},
        )

    def _with_pooled_c_index(self, overall: Metrics) -> Metrics:
        pooled = pooled_concordance(self.detail, self.ties.values, self.overall.inflation)
        return with_figures(overall, {"pooled_c_index": pooled} if pooled else {})

    def _with_balanced_mse(self, overall: Metrics, yardstick: Yardstick) -> Metrics:
        losses = [tally.ratios[0] for tally in self.parted[0] if tally.rows]
        unit = yardstick.outcome.scale**2 / len(losses)
        value = unit * sum(loss.value for loss in losses)
        error = unit * float(np.linalg.norm([loss.error() for loss in losses]))
        return with_figures(overall, {"balanced_mse": (value, positive(value, error))})

    def _curves(self, yardstick: Yardstick, least: int) -> dict[str, Curve]:
        outcome = yardstick.outcome
        curves = {"calibration": reliability_curve(self.reliability.values, outcome)}
        if outcome.family_name == "binomial":
            curves |= self.overall.histogram().curves(least)
        elif outcome.family_name == "survival":
            curves |= survival_curves(self.detail, outcome.mean_duration, least)
        elif outcome.family_name == "multiclass":
            shown = np.flatnonzero(self.detail[0] >= least)
            rows, recall = self.detail[0, shown], self.detail[1, shown] / self.detail[0, shown]
            low, high = np.reshape(
                [proportion(r, 0, n) for r, n in zip(recall, rows, strict=True)], (-1, 2)
            ).T
            curves["recall"] = Curve(*np.array([shown, recall, low, high], dtype=float).tolist())
        return curves


class EvaluationSums(Record, frozen=True):
    sites: float  # that add test rows
    first_stage: ModelSums
    calibrated: ModelSums
    baseline: Contrast  # the calibrated model against the existing score
    contributions: tuple[Contrast, ...]  # the first stage with and without each modality

    @classmethod
    def zeros(cls, yardstick: Yardstick, cells: Cells, modalities: int) -> "EvaluationSums":
        nobody = Scored.none(yardstick)
        sums = ModelSums.of(nobody, cells, [nobody.patient] * len(cells.sizes), 1)
        contrast = Contrast.of(nobody, nobody.score)
        return cls(0, sums, sums, contrast, (contrast,) * modalities)
