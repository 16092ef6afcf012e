"""Survival across sites, from a histogram of events and censorings by time and by risk."""

import numpy as np

from mosaic_shared.arrays import Array
from mosaic_shared.evaluation.metrics import Curve, Interval
from mosaic_shared.evaluation.ratio import proportion
from mosaic_shared.evaluation.scored import Scored

# Times, in means of follow-up, get bins that are fine both early on and around the mean.
TIME_EDGES = np.append(np.geomspace(1e-3, 0.1, 64, endpoint=False), np.geomspace(0.1, 12, 127))
SCORE_EDGES = np.linspace(-9, 3, 191)
SHAPE = (2, len(TIME_EDGES) + 1, len(SCORE_EDGES) + 1)


def time_histogram(scored: Scored) -> Array:
    time = np.searchsorted(TIME_EDGES, scored.time / scored.yardstick.outcome.mean_duration)
    counts = np.zeros(SHAPE)
    np.add.at(
        counts, (scored.target.astype(int), time, np.searchsorted(SCORE_EDGES, scored.score)), 1
    )
    return counts


def pooled_concordance(counts: Array) -> tuple[float, Interval] | None:
    """Within a bin of time, either of two rows is as likely to have come first."""
    everyone, events = counts.sum(axis=0), counts[1]
    later = everyone[::-1].cumsum(axis=0)[::-1] - everyone / 2
    earlier = events.cumsum(axis=0) - events / 2
    # The pairs of one row in each cell. An event is no partner of itself.
    as_later = earlier.sum(axis=1, keepdims=True) - earlier.cumsum(axis=1) + earlier / 2
    concordant = np.stack([as_later, as_later + later.cumsum(axis=1) - later / 2 - 0.5])
    before, after = (each.sum(axis=1, keepdims=True) for each in (earlier, later))
    comparable = np.stack([before, before + after - 1])
    if (pairs := (counts * comparable).sum()) <= 0:
        return None
    value = float((counts * concordant).sum() / pairs)
    error = 2 * np.sqrt((counts * (concordant - value * comparable) ** 2).sum()) / pairs
    return value, proportion(value, float(error), events.sum())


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
            if (waiting := waiting + count) >= least:
                times, shares, waiting = [*times, float(time)], [*shares, float(share)], 0.0
        curves[f"survival_{name}"] = Curve(times, shares)
    return curves
