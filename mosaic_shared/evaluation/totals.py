"""All that a site adds to an evaluation, and one model's `Performance` from the total."""

from itertools import islice

import numpy as np

from mosaic_shared.arrays import Array, Indices, Mask
from mosaic_shared.evaluation.blur import Blur
from mosaic_shared.evaluation.heterogeneity import heterogeneity
from mosaic_shared.evaluation.metrics import Curve, Metrics, Performance
from mosaic_shared.evaluation.ranking import Ranking
from mosaic_shared.evaluation.ratio import corrected, positive, proportion
from mosaic_shared.evaluation.reliability import reliability_curve, reliability_sums
from mosaic_shared.evaluation.scored import Scored, Yardstick
from mosaic_shared.evaluation.small_cells import held_rows
from mosaic_shared.evaluation.survival import TimeCounts, survival_curves
from mosaic_shared.evaluation.tally import Contrast, Tally, row_parts, with_figures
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

    def members(self, places: list[Indices]) -> list[Mask]:
        """All rows, then each cell's. `places` gives each row's cell, for each way of parting."""
        ways = zip(places, self.sizes, strict=True)
        cells = [place == cell for place, size in ways for cell in range(size)]
        return [np.ones(len(places[0]), bool), *cells]

    def nobody(self) -> list[Mask]:
        return [np.zeros(0, bool)] * (1 + sum(self.sizes))


class ModelSums(Record, frozen=True):
    tallies: tuple[Tally, ...]  # in the order of `Cells.members`
    reliability: Wide
    recall: Array  # for classes: each one's rows, and those predicted right
    correction: float  # to the C-index of survival's blurred histogram

    @classmethod
    def of(
        cls, scored: Scored, members: list[Mask], least: int, ranking: Ranking, blur: Blur | None
    ) -> "ModelSums":
        nothing, family = Scored.none(scored.yardstick), scored.yardstick.outcome.family_name
        nobody, whole = Tally.of(nothing, row_parts(nothing)), row_parts(scored)

        def tally(cell: int, rows: Mask) -> Tally:
            if not rows.any():
                return nobody
            own, corrections = scored.take(rows), None
            # A row's pairs depend on who else is in its cell.
            parts = row_parts(own) if family == "survival" and not rows.all() else whole[..., rows]
            if scored.binary and not ranking.histogram(cell):
                parts[:, 1:] = 0  # it shows no metric, and its losses would locate its few events
            elif scored.binary:
                held = np.zeros(len(own), bool)
                if share := ranking.held_share(cell):
                    held = held_rows(own.patient, share)
                    parts[:, 1:] *= ~held
                if blur:
                    blurred_by = blur.share[rows] - own.target
                    corrections = ranking.corrections(cell, own.score, blurred_by, held)
            elif family == "survival":
                parts[:, 1] *= cell == 0  # residuals hold the times, and only the overall are used
                parts[:, 1:] *= 1 - ranking.held_share(cell)
            return Tally.of(own, parts, corrections)

        recall: Array = np.zeros(0)
        if family == "multiclass":
            right, _ = scored.parts("accuracy")
            recall = np.stack([scored.target.sum(axis=0), right @ scored.target])
        return cls(
            tuple(tally(cell, rows) for cell, rows in enumerate(members)),
            Wide.of(reliability_sums(scored, least, blur)),
            recall,
            ranking.times.correction(scored, blur, ranking.step) if ranking.times and blur else 0.0,
        )

    def performance(
        self,
        yardstick: Yardstick,
        cells: Cells,
        ranking: Ranking,
        by_site: dict[str, Metrics],
        least: int,
    ) -> Performance:
        found = (
            tally.metrics(yardstick, least, ranking.histogram(cell), self.tallies[0])
            for cell, tally in enumerate(self.tallies)
        )

        def named(*names: str) -> dict[str, Metrics]:
            return dict(zip(names, islice(found, len(names)), strict=True))

        overall, by_pattern = next(found), named(*cells.pattern_names, OTHER_PATTERNS)
        shown = getattr(overall, yardstick.primary) is not None
        if shown and yardstick.outcome.family_name == "gaussian":
            overall = self._with_balanced_mse(overall, yardstick, cells.sizes[0])
        if shown and ranking.times:
            overall = self._with_pooled_c_index(overall, ranking.times)
        return Performance(
            overall=overall,
            by_site=by_site,
            by_pattern=by_pattern,
            by_subgroup={
                name: named(*each, OTHER_LEVELS) for name, each in cells.subgroups.items()
            },
            heterogeneity=heterogeneity(by_site, yardstick.primary),
            curves=self._curves(yardstick, ranking, least) if shown else {},
        )

    def _with_pooled_c_index(self, overall: Metrics, times: TimeCounts) -> Metrics:
        if (blurred := times.concordance()) is None:
            return overall
        (value, error), whole = blurred, self.tallies[0]
        figure = corrected(value + self.correction, value, whole.inflation * error, whole.events)
        return with_figures(overall, {"pooled_c_index": figure})

    def _with_balanced_mse(self, overall: Metrics, yardstick: Yardstick, patterns: int) -> Metrics:
        losses = [tally.ratios[2] for tally in self.tallies[1 : 1 + patterns] if tally.rows]
        unit = yardstick.outcome.scale**2 / len(losses)
        value = unit * sum(loss.value for loss in losses)
        error = unit * float(np.linalg.norm([loss.error() for loss in losses]))
        return with_figures(overall, {"balanced_mse": (value, positive(value, error))})

    def _curves(self, yardstick: Yardstick, ranking: Ranking, least: int) -> dict[str, Curve]:
        outcome = yardstick.outcome
        curves = {"calibration": reliability_curve(self.reliability.values, outcome)}
        if histogram := ranking.histogram(0):
            curves |= histogram.curves(least, self.tallies[0].inflation)
        elif ranking.times:
            curves |= survival_curves(ranking.times.counts, outcome.mean_duration, least)
        elif outcome.family_name == "multiclass":
            shown = np.flatnonzero(self.recall[0] >= least)
            rows, recall = self.recall[0, shown], self.recall[1, shown] / self.recall[0, shown]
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
        sums = ModelSums.of(nobody, cells.nobody(), 1, Ranking(), None)
        contrast = Contrast.of(nobody, nobody.score)
        return cls(0, sums, sums, contrast, (contrast,) * modalities)
