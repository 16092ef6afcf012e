"""A binary outcome's rank and calibration metrics, from the scores' histogram in each class."""

import numpy as np
from msgspec.structs import replace

from mosaic_shared.arrays import Array, Indices
from mosaic_shared.evaluation.metrics import Curve, Interval
from mosaic_shared.evaluation.ratio import Z, corrected, normal
from mosaic_shared.evaluation.wide import Wide
from mosaic_shared.method.families import FAMILIES
from mosaic_shared.records import Record

BINS = 1024
GREATEST_LOGIT = 10.0
LOGITS = GREATEST_LOGIT * ((2 * np.arange(BINS) + 1) / BINS - 1)
CURVE_POINTS = 100
logistic = FAMILIES["binomial"].mean


def _bins(score: Array) -> Indices:
    return ((score / GREATEST_LOGIT + 1) / 2 * BINS).clip(0, BINS - 1).astype(np.int64)


def binned_logit(score: Array) -> Array:
    return LOGITS[_bins(score)]


def binned_risk(score: Array) -> Array:
    return logistic(binned_logit(score))


class ScoreCounts(Record, frozen=True):
    """One cell's sums. Each row is in its own bin, with its share of an event."""

    counts: Array  # (2, BINS): the rows, and their shares
    events: float  # the true count
    ties: Wide  # the pairs with one score, and those in one bin

    @classmethod
    def of(cls, score: Array, target: Array, share: Array) -> "ScoreCounts":
        place = _bins(score)
        counts = np.array([np.bincount(place, each, BINS) for each in (None, share)], dtype=float)
        sizes = np.unique(score.round(9), return_counts=True)[1], counts[0]
        ties = np.array([each @ (each - 1) for each in sizes], dtype=float)
        return cls(counts, float(target.sum()), Wide.of(ties))

    @property
    def rows(self) -> int:
        return round(self.counts[0].sum())


class Histogram(Record, frozen=True):
    """The occupied bins, from the highest score down."""

    bins: Indices
    rows: Array
    events: Array  # they may be blurred
    total: float  # the true count of events
    tied: float  # the share of pairs in one bin that have one score

    @classmethod
    def of(cls, sums: ScoreCounts) -> "Histogram":
        occupied, (exact, binned) = np.flatnonzero(sums.counts[0])[::-1].copy(), sums.ties.values
        rows, events = (each[occupied] for each in sums.counts)
        return cls(occupied, rows, events, sums.events, float(exact / max(binned, 1)))

    @property
    def logit(self) -> Array:
        return LOGITS[self.bins]

    @property
    def others(self) -> Array:
        return np.maximum(self.rows - self.events, 0)

    @property
    def smaller_class(self) -> int:
        return round(min(self.total, self.rows.sum() - self.total))

    def corrections(self, score: Array, blurred_by: Array, step: float) -> Array:
        """How far one site's true outcomes move AUROC and AUPRC.

        Added over sites, the first is exact. AUPRC lacks products of two sites' changes.
        """
        change = np.bincount(_bins(score), blurred_by, BINS)[self.bins]
        true = replace(self, events=self.events - change)
        moves = [true._area() - self._area(), true._average_precision() - self._average_precision()]
        return step * np.rint(np.array(moves) / step)

    def auroc(self, correction: float, inflation: float) -> tuple[float, Interval]:
        """With DeLong's variance."""
        others, events = self.others / self.others.sum(), self.events / self.events.sum()
        beaten, beating = 1 - others.cumsum() + others / 2, events.cumsum() - events / 2
        value = float(events @ beaten)
        variance = sum(
            shares @ (placed - value) ** 2 / max(count - 1, 1)
            for shares, placed, count in (
                (events, beaten, self.total),
                (others, beating, self.rows.sum() - self.total),
            )
        )
        error = inflation * np.sqrt(variance)
        return corrected(self._area() + correction, value, error, self.smaller_class)

    def auprc(self, correction: float, inflation: float) -> tuple[float, Interval]:
        (precision, flagged), total = self._precision(), self.events.sum()
        value = float(self.events @ precision / total)
        # Each row's influence: on the precision of all events below it, and as an event itself.
        raises, lowers = (
            np.cumsum((self.events * p / flagged)[::-1])[::-1] for p in (1, precision)
        )
        squares = self.events @ (precision - value + raises - lowers) ** 2 + self.others @ lowers**2
        error = inflation * np.sqrt(max(squares, 0) / total / self.total)
        return corrected(self._average_precision() + correction, value, error, self.total)

    def _area(self) -> float:
        """From the events' mid-ranks, in which it is linear."""
        above = self.events @ (self.rows.cumsum() - self.rows / 2) - self.total**2 / 2
        return float(1 - above / (self.total * (self.rows.sum() - self.total)))

    def _average_precision(self) -> float:
        return float(self.events @ self._precision()[0] / self.total)

    def _precision(self) -> tuple[Array, Array]:
        """With the rows flagged. A bin's events are spread evenly among its rows, unless tied."""
        found, flagged = (
            each.cumsum() - (1 - self.tied) * (each - 1) / 2 for each in (self.events, self.rows)
        )
        return found / flagged, flagged

    def calibration(
        self, correction: float, inflation: float, *, slope: bool
    ) -> tuple[float, Interval] | None:
        """Logistic regression on the score, or with it as an offset. None if that is separated."""
        logit, rows = self.logit, self.rows
        design = np.column_stack([np.ones_like(logit), logit])[:, : 1 + slope]
        observed = np.array([self.total, self.events @ logit + correction])[: 1 + slope]
        offset, coef = logit * (not slope), np.zeros(1 + slope)
        for _ in range(40):
            risk = logistic(design @ coef + offset)
            hessian = design.T * (rows * risk * (1 - risk)) @ design
            if np.linalg.det(hessian) < 1e-9:
                break
            step = np.linalg.solve(hessian, observed - design.T @ (rows * risk))
            coef += step.clip(-2, 2)
            if np.abs(step).max() < 1e-8:
                error = inflation * float(np.sqrt(np.linalg.inv(hessian)[-1, -1]))
                return float(coef[-1]), normal(float(coef[-1]), error)
        return None

    def curves(self, least: int, inflation: float) -> dict[str, Curve]:
        """Each step spans at least `least` rows, so that none shows one patient's outcome."""
        true, false, flagged = (each.cumsum() for each in (self.events, self.others, self.rows))
        rows = flagged[-1]
        step, kept = max(least, rows / CURVE_POINTS / 2), [len(flagged) - 1]
        for place in range(len(flagged) - 2, -1, -1):
            if min(flagged[kept[-1]] - flagged[place], flagged[place]) >= step:
                kept.append(place)
        true, false, flagged = (each[kept[::-1]] for each in (true, false, flagged))
        risk = logistic(self.logit[kept[::-1]] - GREATEST_LOGIT / BINS)
        odds, prevalence = risk / (1 - risk), true[-1] / rows
        benefit = (true - false * odds) / rows
        margin = Z * inflation * np.sqrt(((true + false * odds**2) / rows - benefit**2) / rows)
        band = (each[::-1].tolist() for each in (risk, benefit, benefit - margin, benefit + margin))
        return {
            "roc": Curve([0.0, *(false / false[-1]).tolist()], [0.0, *(true / true[-1]).tolist()]),
            "precision_recall": Curve((true / true[-1]).tolist(), (true / flagged).tolist()),
            "decision": Curve(*band),
            "treat_all": Curve(
                risk[::-1].tolist(), (prevalence - (1 - prevalence) * odds)[::-1].tolist()
            ),
        }
