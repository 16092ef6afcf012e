"""A site's test outcomes, pooled in runs of patients, for every sum that is finer than a cell.

All such sums come from one `Blur`, so together they tell no more than each run's outcomes, without
whose they are.
"""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from mosaic_shared.arrays import Array, Indices, Mask
from mosaic_shared.evaluation.histogram import binned_risk
from mosaic_shared.evaluation.parting import finest_cells, singled_out
from mosaic_shared.evaluation.scored import Scored
from mosaic_shared.privacy.limits import enough

MOST_RUNS = 256  # at a large site, finer runs would gain nothing
SCALINGS = 6


class Blur(Struct, frozen=True):
    run: Indices
    share: Array  # each row's part of its run's events

    @classmethod
    def of(cls, models: Sequence[Scored], places: list[Indices], least: int) -> "Blur":
        """Runs follow the first model's scores. `places` has every parting with exact sums."""
        scored = models[0]
        risk = binned_risk(scored.score)
        run = _runs(models, _shares(0 * scored.patient, scored.target, risk), places, least)
        return cls(run, _shares(run, scored.target, risk))

    @property
    def classes(self) -> Array:
        """Each row's weight as a row without an event and as one with, shape (2, rows)."""
        return np.array([1 - self.share, self.share])

    def draws(self, target: Array) -> Array:
        """Each row's weight among its run's rows of its own class, shape (2, rows)."""
        own = np.array([1 - target, target])
        return own / np.maximum([np.bincount(self.run, each)[self.run] for each in own], 1)

    def mixed(self, target: Array, values: Array) -> Array:
        """What each row's value would be, on average, with an outcome drawn from its run."""
        means = [np.bincount(self.run, each * values)[self.run] for each in self.draws(target)]
        return np.einsum("ci,ci->i", self.classes, means)

    def fitted(self, blurred: Array, true: Array) -> Array:
        """`blurred`, scaled to add up to `true` in each run."""
        found, wanted = (np.bincount(self.run, each)[self.run] for each in (blurred, true))
        return blurred * wanted / np.maximum(found, 1e-300)


def _shares(run: Indices, target: Array, risk: Array) -> Array:
    """Each run's risks, with their odds scaled to fit its events. Equal shares flatten curves."""
    rows, events = np.bincount(run), np.bincount(run, target)
    odds, wanted = risk / (1 - risk), events.clip(0.5) / (rows - events).clip(0.5)
    for _ in range(SCALINGS):
        expected = np.bincount(run, risk).clip(1e-9)
        odds *= (wanted * (rows - expected) / expected)[run]
        risk = odds / (1 + odds)
    # What is left to fit, so that the shares add up exactly.
    size, found, expected = rows[run], events[run], np.bincount(run, risk)[run]
    raised = 1 - (1 - risk) * (size - found) / (size - expected)
    return np.where(found < expected, risk * found / expected, raised)


def _runs(models: Sequence[Scored], risk: Array, places: list[Indices], least: int) -> Indices:
    """Runs keep within the finest cells. Those that cannot hold one share theirs."""
    target, patient = models[0].target, models[0].patient
    cell, size = finest_cells(places), max(least, len(np.unique(patient)) // MOST_RUNS)
    flags = [each.mean < each.yardstick.threshold for each in models if each.binary]
    columns = np.array([np.ones(len(risk)), target, models[0].score, risk * (1 - risk), *flags])

    def holds_a_run(rows: Mask) -> bool:
        return enough(patient[rows], least) and 0 < target[rows].mean() < 1

    apart = [each for each in np.argsort(-np.bincount(cell)) if holds_a_run(cell == each)]
    run, longer = np.zeros(len(cell), np.int64), size
    while (rest := ~np.isin(cell, apart)).any():
        run[rest] = _halved(columns[:, rest], patient[rest], longer)
        # A cell's exact events less its whole runs must not leave one patient.
        partings = [each[rest] for each in (run, *places)]
        if holds_a_run(rest) and not singled_out(partings, patient[rest]).any():
            break
        if apart:
            apart.pop()
        elif run.any():
            longer *= 2
        else:
            break
    for each in apart:
        rows = cell == each
        run[rows] = run.max() + 1 + _halved(columns[:, rows], patient[rows], size)
    return run


def _halved(columns: Array, patient: Indices, size: int) -> Indices:
    """Halve patients in the order of their scores, while each half keeps `size` and both classes.

    Outcomes decide whether to cut, never where: a run that ended at its first event would show it.
    """
    patient = np.unique(patient, return_inverse=True)[1]
    sums = np.array([np.bincount(patient, each) for each in columns])
    order = np.argsort(sums[2] / sums[0], kind="stable")
    rows, events, _, doubt = np.insert(sums[:4, order].cumsum(axis=1), 0, 0, axis=1).tolist()
    # F1 counts the events above the threshold, so a cut close to it would leave a few between.
    thresholds = (sums[4:] / sums[0]).sum(axis=1).round().astype(int).tolist()

    def sound(start: int, stop: int) -> bool:
        return stop - start >= size and 0 < events[stop] - events[start] < rows[stop] - rows[start]

    cuts, waiting = [], [(0, len(order))]
    while waiting:
        start, stop = waiting.pop()
        cut = bisect_left(doubt, (doubt[start] + doubt[stop]) / 2, start, stop)
        cut = min(max(cut, start + size), stop - size)
        cut = next((each for each in thresholds if abs(each - cut) < size), cut)
        if start < cut < stop and sound(start, cut) and sound(cut, stop):
            cuts.append(cut)
            waiting += [(start, cut), (cut, stop)]
    return np.searchsorted(sorted(cuts), np.argsort(order), side="right")[patient]
