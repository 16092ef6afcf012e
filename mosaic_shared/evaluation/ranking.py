"""The round that lets sites rank their rows among all: one model's blurred histograms."""

import numpy as np

from mosaic_shared.arrays import Mask
from mosaic_shared.evaluation.blur import Blur
from mosaic_shared.evaluation.histogram import Histogram, ScoreCounts
from mosaic_shared.evaluation.scored import Scored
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
    step: float = PRECISION  # to which a site rounds its corrections

    def histogram(self, cell: int) -> Histogram | None:
        return self.scores[cell] if self.scores else None


class RankSums(Record, frozen=True):
    sites: float
    scores: tuple[ScoreCounts, ...]  # a binary outcome's, for each cell
    times: tuple[TimeCounts, ...]  # survival's, for all rows

    @classmethod
    def of(cls, scored: Scored, members: list[Mask], blur: Blur | None) -> "RankSums":
        """`members` are each cell's rows, as from `Cells.members`."""
        if not scored.binary:
            return cls(float(len(scored) > 0), (), (TimeCounts.of(scored, blur),))
        share, nobody = blur.share if blur else scored.target, np.zeros(0)
        empty = ScoreCounts.of(nobody, nobody, nobody)
        cells = tuple(
            ScoreCounts.of(scored.score[rows], scored.target[rows], share[rows])
            if rows.any()
            else empty
            for rows in members
        )
        return cls(float(len(scored) > 0), cells, ())

    def pooled(self, least: int) -> Ranking:
        shown = tuple(
            None
            if too_few("binomial", each.rows, round(each.events), least)
            else Histogram.of(each)
            for each in self.scores
        )
        return Ranking(shown, next(iter(self.times), None), PRECISION / max(self.sites, 1))
