"""Each method's figures, overall and by pattern, from one bootstrap of the test patients."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mosaic.comparison.metrics import LOSSES, METRICS, weighted
from mosaic.comparison.pool import Pool
from mosaic_shared.arrays import Array, Indices
from mosaic_shared.evaluation.metrics import Interval
from mosaic_shared.report.formats import pattern_words
from mosaic_shared.study.patterns import by_pattern, pattern_name

OVERALL = "All test rows"
SUMS = "sums over patients"  # all that MOSAIC sees
LEAST_PATTERN_ROWS = 20  # as in section 5.1
RESAMPLES = 1000
BATCH_CELLS = 2_000_000


@dataclass(frozen=True)
class Entry:
    sees: str
    predictions: Sequence[Array]  # one a seed, for the pool's held-out rows


@dataclass(frozen=True)
class Score:
    """A mean over seeds. Intervals are 95% ones, and hold the fitted models fixed."""

    group: str
    rows: int
    method: str
    sees: str
    seeds: int
    metric: str
    value: float
    interval: Interval
    seed_sd: float | None
    difference: float  # this method less the reference
    difference_interval: Interval

    @property
    def verdict(self) -> str:
        """How the method stands to the reference. "level" means that the rows cannot tell."""
        low, high = self.difference_interval
        if not (low > 0 or high < 0):
            return "level"
        return "better" if (low > 0) != (self.metric in LOSSES) else "worse"


def scores(pool: Pool, entries: Mapping[str, Entry]) -> list[Score]:
    """The first entry is the reference."""
    found = []
    for group, members in groups(pool):
        draws = _bootstrap(pool, entries, members)
        reference = next(iter(draws.values())).mean(axis=0)
        for method, by_seed in draws.items():
            for place, metric in enumerate(METRICS[pool.task.family]):
                own, seeds = by_seed[:, place].mean(axis=0), len(by_seed)
                spread = float(by_seed[:, place, 0].std(ddof=1)) if seeds > 1 else None
                about = group, len(members), method, entries[method].sees, seeds, metric
                found.append(
                    Score(*about, *_estimate(own), spread, *_estimate(own - reference[place]))
                )
    return found


def groups(pool: Pool) -> Iterator[tuple[str, Indices]]:
    """All test rows, then the patterns that can be scored, commonest first."""
    test, names = np.flatnonzero(pool.test), pool.model.schema.names
    yield OVERALL, test
    patterns = sorted(by_pattern(pool.task.observed[test]), key=lambda each: -len(each[1]))
    for pattern, members in patterns:
        one_class = pool.task.family == "binomial" and not np.ptp(pool.task.y[test[members]])
        if LEAST_PATTERN_ROWS <= len(members) < len(test) and not one_class:
            yield pattern_words(pattern_name(pattern, names), names), test[members]


def _bootstrap(pool: Pool, entries: Mapping[str, Entry], members: Indices) -> dict[str, Array]:
    """Shape (seeds, metrics, 1 + resamples), the rows as they are coming first."""
    task, places = pool.task, (np.cumsum(pool.held_out) - 1)[members]
    fits = {
        name: [(mean[places], _threshold(pool, mean)) for mean in entry.predictions]
        for name, entry in entries.items()
    }
    batches = [
        {
            name: [weighted(task.family, task.y[members], *fit, weights) for fit in seeds]
            for name, seeds in fits.items()
        }
        for weights in _weightings(pool.patient[members])
    ]
    return {name: np.concatenate([each[name] for each in batches], axis=2) for name in entries}


def _weightings(patient: Indices) -> Iterator[Array]:
    yield np.ones((len(patient), 1))
    patients, place = np.unique(patient, return_inverse=True)
    random, count = np.random.default_rng(0), len(patients)
    batch = max(BATCH_CELLS // len(patient), 1)
    for start in range(0, RESAMPLES, batch):
        drawn = random.multinomial(count, np.full(count, 1 / count), min(batch, RESAMPLES - start))
        yield np.ascontiguousarray(drawn.T[place], dtype=float)


def _threshold(pool: Pool, risk: Array) -> float:
    """F1's: the risk that flags the training rows' share of events among the validation rows."""
    if pool.task.family != "binomial":
        return 0.0
    rate = pool.task.y[~pool.test].mean()
    return float(np.quantile(risk[pool.validation[pool.held_out]], 1 - rate))


def _estimate(draws: Array) -> tuple[float, Interval]:
    defined = draws[1:][np.isfinite(draws[1:])]
    low, high = np.quantile(defined, [0.025, 0.975]) if len(defined) else (np.nan, np.nan)
    return float(draws[0]), (float(low), float(high))
