"""Survival across sites, from a histogram of events and censorings by time and by risk."""

import numpy as np

from mosaic_shared.arrays import Array, Indices
from mosaic_shared.evaluation.blur import Blur
from mosaic_shared.evaluation.metrics import Curve
from mosaic_shared.evaluation.scored import Scored
from mosaic_shared.evaluation.wide import Wide
from mosaic_shared.records import Record

# Times, in means of follow-up, get bins that are fine both early on and around the mean.
TIME_EDGES = np.append(np.geomspace(1e-3, 0.1, 64, endpoint=False), np.geomspace(0.1, 12, 127))
SCORE_EDGES = -2 + 1.5 * np.log(np.arange(1, 256) / np.arange(255, 0, -1))  # finest at a 13% risk
SHAPE = (2, len(TIME_EDGES) + 1, len(SCORE_EDGES) + 1)


def _time_bins(scored: Scored) -> Indices:
    return np.searchsorted(TIME_EDGES, scored.time / scored.yardstick.outcome.mean_duration)


def _tied_pairs(scored: Scored) -> Array:
    """Pairs at one time, then in one bin of time: of an event and a censoring, of two events."""

    def pairs(group: Indices) -> list[float]:
        censored, events = (np.bincount(group, each) for each in (1 - scored.target, scored.target))
        return [float(events @ censored), float(events @ (events - 1))]

    exact = np.unique(scored.time, return_inverse=True)[1]
    return np.array([pairs(exact), pairs(_time_bins(scored))], dtype=float)


def _histogram(scored: Scored, blur: Blur | None) -> Array:
    """With `blur`, each row keeps its score, but takes the times of its whole run."""
    time, score = _time_bins(scored), np.searchsorted(SCORE_EDGES, scored.score)
    counts = np.zeros(SHAPE)
    if blur is None:
        np.add.at(counts, (scored.target.astype(int), time, score), 1)
        return counts
    for event, (draws, weights) in enumerate(
        zip(blur.draws(scored.target), blur.classes, strict=True)
    ):
        times, scores = (np.zeros((blur.run.max() + 1, size)) for size in SHAPE[1:])
        np.add.at(times, (blur.run, time), draws)
        np.add.at(scores, (blur.run, score), weights)
        counts[event] = times.T @ scores
    return counts


class TimeCounts(Record, frozen=True):
    counts: Array  # of censorings and of events, by time and by score
    ties: Wide

    @classmethod
    def of(cls, scored: Scored, blur: Blur | None) -> "TimeCounts":
        return cls(_histogram(scored, blur), Wide.of(_tied_pairs(scored)))

    def concordance(self) -> tuple[float, float] | None:
        """With its standard error."""
        return _concordance(self.counts, self.ties.values)

    def correction(self, scored: Scored, blur: Blur, step: float) -> float:
        """How far one site's true outcomes move the C-index."""
        own = _histogram(scored, None) - _histogram(scored, blur)
        true, blurred = _concordance(self.counts + own, self.ties.values), self.concordance()
        return step * round((true[0] - blurred[0]) / step) if true and blurred else 0.0


def _concordance(counts: Array, ties: Array) -> tuple[float, float] | None:
    """Within a bin of time, ties are as common as within sites; else either row may be first."""
    counts = counts.compress(counts.any(axis=(0, 2)), 1)
    counts = counts.compress(counts.any(axis=(0, 1)), 2)
    censored, events = counts
    tied = ties[0] / np.maximum(ties[1], 1)
    outlives, follows = (1 + tied[0]) / 2, (1 - tied[1]) / 2
    everyone, past = censored + events, events.cumsum(axis=0) - events
    later = everyone[::-1].cumsum(axis=0)[::-1] - everyone + outlives * censored + follows * events
    earlier = np.stack([past + outlives * events, past + follows * events])
    # The pairs of one row in each cell. An event is no partner of itself.
    comparable = earlier.sum(axis=2, keepdims=True)
    concordant = comparable - earlier.cumsum(axis=2) + earlier / 2
    concordant[1] += later.cumsum(axis=1) - later / 2 - follows
    comparable[1] += later.sum(axis=1, keepdims=True) - 2 * follows
    if (pairs := (counts * comparable).sum()) < 1e-3:
        return None
    value = float((counts * concordant).sum() / pairs)
    squares = max((counts * (concordant - value * comparable) ** 2).sum(), 0)
    return value, float(2 * np.sqrt(squares) / pairs)


def survival_curves(counts: Array, mean_duration: float, least: int) -> dict[str, Curve]:
    """Kaplan–Meier by third of predicted risk, in steps of at least `least` events."""
    by_score = counts.sum(axis=(0, 1))
    third = np.minimum(3 * (by_score.cumsum() - by_score / 2) // by_score.sum(), 2)
    curves = {}
    for index, name in enumerate(("low", "middle", "high")):
        censored, events = counts[:, :-1, third == index].sum(axis=2)
        at_risk = counts[..., third == index].sum() - np.append(
            0, (censored + events).cumsum()[:-1]
        )
        alive = np.cumprod(1 - events / np.maximum(at_risk - censored / 2, 1))
        times, shares, waiting = [0.0], [1.0], 0.0
        for time, share, count in zip(TIME_EDGES * mean_duration, alive, events, strict=True):
            if (waiting := waiting + count) > least - 1e-6:
                times, shares, waiting = [*times, float(time)], [*shares, float(share)], 0.0
        curves[f"survival_{name}"] = Curve(times, shares)
    return curves
