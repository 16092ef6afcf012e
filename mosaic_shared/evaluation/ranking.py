"""The round that lets sites rank their rows among all: one model's blurred histograms."""

from collections.abc import Sequence

import numpy as np

from mosaic_shared.arrays import Array, Mask
from mosaic_shared.evaluation.blur import Blur
from mosaic_shared.evaluation.histogram import Histogram, ScoreCounts, binned_logit
from mosaic_shared.evaluation.scored import Scored
from mosaic_shared.evaluation.small_cells import held_shares, outcome_bits
from mosaic_shared.evaluation.survival import TimeCounts
from mosaic_shared.evaluation.tally import too_few
from mosaic_shared.records import Record

RANKED = ("binomial", "survival")
# All sites' rounding moves a metric by half of this at most. Exact corrections would have the
# digits to spell out every outcome, as the coordinator knows each bin's weight in them.
PRECISION = 5e-4


class Ranking(Record, frozen=True):
    """The pooled histograms, which go back to the sites. Other outcomes have none."""

    scores: tuple[Histogram | None, ...] = ()  # for each cell, unless it will show no metric
    times: TimeCounts | None = None
    sites: float = 1.0
    held: tuple[float, ...] = ()  # the share of each cell's patients that add no exact sums

    @property
    def step(self) -> float:
        """To which a site rounds its corrections."""
        return PRECISION / self.sites

    def histogram(self, cell: int) -> Histogram | None:
        return self.scores[cell] if self.scores else None

    def held_share(self, cell: int) -> float:
        return self.held[cell] if self.held else 0.0

    def corrections(self, cell: int, score: Array, blurred_by: Array, held: Mask) -> Array | None:
        """A small cell has only AUROC's, and roughly."""
        if not (histogram := self.histogram(cell)) or not (fewer := histogram.smaller_class):
            return None
        if self.held_share(cell) == 1:
            step = 0.5 / fewer / self.sites**0.5  # one outcome can move AUROC by 1 / fewer
            return np.array([histogram.corrections(score, blurred_by, step)[0], 0, 0])
        moves = histogram.corrections(score, blurred_by, self.step)
        return np.append(moves, -(blurred_by * ~held) @ binned_logit(score))


class RankSums(Record, frozen=True):
    sites: float
    patients: float
    scores: tuple[ScoreCounts, ...]  # a binary outcome's, for each cell
    times: tuple[TimeCounts, ...]  # survival's, for all rows
    events: Array  # survival's, for each cell

    @classmethod
    def of(cls, scored: Scored, members: list[Mask], blur: Blur | None) -> "RankSums":
        """`members` are each cell's rows, as from `Cells.members`."""
        site = float(len(scored) > 0)
        sizes = site, site + float(np.count_nonzero(np.diff(np.sort(scored.patient))))
        if not scored.binary:
            events = np.array([scored.target[rows].sum() for rows in members])
            return cls(*sizes, (), (TimeCounts.of(scored, blur),), events)
        share, nobody = blur.share if blur else scored.target, np.zeros(0)
        empty = ScoreCounts.of(nobody, nobody, nobody)
        cells = tuple(
            ScoreCounts.of(scored.score[rows], scored.target[rows], share[rows])
            if rows.any()
            else empty
            for rows in members
        )
        return cls(*sizes, cells, (), nobody)

    def pooled(self, least: int, ways: Sequence[int] = ()) -> Ranking:
        """`ways` are as `Cells.sizes`. Leave them out if the histograms stay with the rows."""
        shown = tuple(
            None
            if too_few("binomial", each.rows, round(each.events), least)
            else Histogram.of(each)
            for each in self.scores
        )
        held = self._held(shown, ways, least) if ways and least > 1 else ()
        return Ranking(shown, next(iter(self.times), None), max(self.sites, 1), held)

    def _held(
        self, shown: Sequence[Histogram | None], ways: Sequence[int], least: int
    ) -> tuple[float, ...]:
        if self.times:
            return tuple(float(round(each) < least) for each in self.events)
        bits = np.array([outcome_bits(each.rows, round(each.events)) for each in self.scores])
        bits *= self.patients / max(self.scores[0].rows, 1)  # a patient's rows may all agree
        given = np.array([each is not None for each in shown])
        cells = np.split(np.arange(1, len(bits)), np.cumsum(ways)[:-1])
        return 0.0, *np.hstack([held_shares(bits[way], given[way]) for way in cells]).tolist()
