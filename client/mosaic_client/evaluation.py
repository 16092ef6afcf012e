"""A site's part in an evaluation: its own figures, and its sums for the consortium's."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mosaic_client.cohort import Annotations
from mosaic_shared.arrays import Array, Indices, Mask
from mosaic_shared.errors import DataError
from mosaic_shared.evaluation.blur import Blur
from mosaic_shared.evaluation.metrics import Metrics
from mosaic_shared.evaluation.parting import Way, safe_places
from mosaic_shared.evaluation.ranking import RANKED, Ranking, RankSums
from mosaic_shared.evaluation.scored import OF_PAIRS, Scored, Yardstick
from mosaic_shared.evaluation.tally import Contrast, local_metrics
from mosaic_shared.evaluation.totals import Cells, EvaluationSums, ModelSums
from mosaic_shared.model.model import Model
from mosaic_shared.privacy.limits import enough
from mosaic_shared.study.patterns import pattern_indices
from mosaic_shared.study.rows import Rows


def scored(model: Model, rows: Rows, training_rows: int = 0, score: Array | None = None) -> Scored:
    """`rows` are labelled, as by `model.outcome.labelled`. Give their `score` if it is known."""
    outcome = model.outcome
    if outcome.family_name == "binomial" and not np.isin(rows.outcome, (0, 1)).all():
        raise DataError(
            f"labels.csv, column {model.settings.outcome!r}: the training rows are 0 or 1, but a "
            "test row is neither. Correct it, or set family=gaussian."
        )
    score, expected = model.score(rows) if score is None else score, None
    if outcome.family_name == "survival":
        expected = outcome.family.mean(score + model.log_hazard(rows.durations))
    yardstick = Yardstick(outcome, model.settings.threshold, training_rows)
    target = outcome.target(rows.outcome)
    return Scored(
        yardstick, target, score + model.offset(rows), rows.durations, rows.patient, expected
    )


def metrics_of(model: Model, test: Rows) -> Metrics:
    return local_metrics(scored(model, model.outcome.labelled(test)))


class Parted(Struct, frozen=True):
    """A site's test rows in the study's cells."""

    members: list[Mask]
    subsets: list[Mask]  # the rows with a baseline score, then those with each modality
    blur: Blur | None


class Evaluation(Struct, frozen=True, dict=True):
    """A model on labelled test rows. No sum rests on fewer than `least` patients."""

    model: Model
    rows: Rows
    annotations: Annotations
    least: int
    training_rows: int  # at all sites

    @cached_property
    def calibrated(self) -> Scored:
        return scored(self.model, self.rows, self.training_rows)

    @cached_property
    def first_stage(self) -> Scored:
        return scored(self._uncalibrated, self.rows, self.training_rows, self._first_scores[0])

    def own_metrics(self, scores: Scored) -> Metrics:
        """Withheld where a class is too small to be said in the site's name."""
        levels = {"binomial": (0, 1), "survival": (1,)}.get(self.model.outcome.family_name, ())
        sizable = all(self._enough(self.rows.outcome == level) for level in levels)
        if self.least > 1 and len(self.rows) and not sizable:
            return Metrics(
                note=f"under {self.least} {'in a class' if len(levels) > 1 else 'events'}"
            )
        return local_metrics(scores)

    def common_levels(self) -> dict[str, tuple[str, ...]]:
        return {
            name: tuple(
                each for each in sorted(set(levels.tolist()) - {""}) if self._enough(levels == each)
            )
            for name, levels in self._levels.items()
        }

    def parted(self, cells: Cells, *, blurred: bool) -> Parted:
        # All's sum less a subset's is the others' sum, so a subset is a parting too.
        subsets = [~np.isnan(self._baseline), *self.rows.observed.T]
        ways = self._ways(cells) + [((~each).astype(np.int64), 1) for each in subsets]
        places, count = safe_places(ways, self.rows.patient, self.least), len(cells.sizes)
        return Parted(
            cells.members(places[:count]),
            [place == 0 for place in places[count:]],
            self._blur(places) if blurred else None,
        )

    def rank_sums(self, parted: Parted) -> tuple[RankSums, ...]:
        models = self.first_stage, self.calibrated
        return tuple(RankSums.of(each, parted.members, parted.blur) for each in models)

    def sums(self, parted: Parted, rankings: tuple[Ranking, ...]) -> EvaluationSums:
        (known, *having), members, blur = parted.subsets, parted.members, parted.blur
        return EvaluationSums(
            float(len(self.rows) > 0),
            ModelSums.of(self.first_stage, members, self.least, rankings[0], blur),
            ModelSums.of(self.calibrated, members, self.least, rankings[1], blur),
            self._against(self._baseline[known], known),
            tuple(self._without(modality, which) for modality, which in enumerate(having)),
        )

    def _blur(self, places: list[Indices]) -> Blur | None:
        if self.least == 1 or not len(self.rows) or self.model.outcome.family_name not in RANKED:
            return None
        return Blur.of((self.calibrated, self.first_stage), places, self.least)

    @cached_property
    def _baseline(self) -> Array:
        given = self.annotations.baseline
        return np.full(len(self.rows), np.nan) if given is None else given[self.rows.subjects]

    def _ways(self, cells: Cells) -> list[Way]:
        ways = [(pattern_indices(self.rows.observed, cells.patterns), len(cells.patterns))]
        for name, listed in cells.subgroups.items():
            known = {level: place for place, level in enumerate(listed)}
            places = [known.get(each, len(listed)) for each in self._levels[name].tolist()]
            ways.append((np.array(places, np.int64), len(listed)))
        return ways

    @cached_property
    def _levels(self) -> Mapping[str, "np.ndarray"]:
        return {name: each[self.rows.subjects] for name, each in self.annotations.subgroups.items()}

    def _enough(self, which: Mask) -> bool:
        return enough(self.rows.patient[which], self.least)

    def _against(self, score: Array, known: Mask) -> Contrast:
        own, outcome = self.calibrated.take(known), self.model.outcome
        if outcome.classes:
            nobody = Scored.none(own.yardstick)
            return Contrast.of(nobody, nobody.score)
        if own.yardstick.primary in OF_PAIRS:
            return Contrast.of(own, score)
        expected = outcome.target(score)
        return Contrast.of(
            own, expected if outcome.family.squared_loss else np.log(expected.clip(1e-3))
        )

    def _without(self, modality: int, having: Mask) -> Contrast:
        other = self._first_scores[1 + modality] + self._uncalibrated.offset(self.rows)
        return Contrast.of(self.first_stage.take(having), other[having])

    @property
    def _uncalibrated(self) -> Model:
        return replace(self.model, calibration=None)

    @cached_property
    def _first_scores(self) -> Array:
        """The first stage's scores, then those without each modality, for the rows that have it."""

        def scores(rows: Rows) -> Array:
            # One design matrix for all: at a small site, building one costs more than its rows do.
            wanted = np.vstack([np.ones(len(rows), bool), rows.observed.T])
            variant, row = np.nonzero(wanted)
            copies = rows.take(row)
            for modality, cells in enumerate(copies.cells):
                cells[variant == 1 + modality] = np.nan
            found = np.zeros((*wanted.shape, *self.model.outcome.score_shape))
            found[wanted] = self._uncalibrated.score(copies.with_cells(copies.cells))
            return found

        return np.concatenate([scores(chunk) for chunk in self.rows.chunks()], axis=1)
