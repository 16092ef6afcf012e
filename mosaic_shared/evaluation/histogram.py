"""A binary outcome's rank and calibration metrics, from the scores' histogram in each class."""

from dataclasses import dataclass

import numpy as np

from mosaic_shared.arrays import Array, Indices
from mosaic_shared.evaluation.metrics import Curve, Interval
from mosaic_shared.evaluation.ratio import Z, normal, proportion
from mosaic_shared.method.families import FAMILIES

BINS = 1024
GREATEST_LOGIT = 10.0
LOGITS = GREATEST_LOGIT * ((2 * np.arange(BINS) + 1) / BINS - 1)
CURVE_POINTS = 100
logistic = FAMILIES["binomial"].mean


def _bins(score: Array) -> Indices:
    return np.clip((score / GREATEST_LOGIT + 1) / 2 * BINS, 0, BINS - 1).astype(np.int64)


def tied_scores(score: Array) -> Array:
    """The pairs with one score, and those in one bin."""
    sizes = np.unique(score.round(9), return_counts=True)[1], np.bincount(_bins(score))
    return np.array([each @ (each - 1) for each in sizes], dtype=float)


def score_histogram(target: Array, score: Array) -> Array:
    place = _bins(score)
    return (
        np.bincount(target.astype(int) * BINS + place, minlength=2 * BINS)
        .reshape(2, BINS)
        .astype(float)
    )


@dataclass(frozen=True)
class Histogram:
    """The occupied bins, from the highest score down."""

    logit: Array
    others: Array
    events: Array
    inflation: float  # of a standard error, by patients with several rows
    tied: float  # the share of pairs in one bin that have one score

    @classmethod
    def of(cls, counts: Array, inflation: float = 1.0, tied: float = 0.0) -> "Histogram":
        occupied = np.flatnonzero(counts.sum(axis=0))[::-1]
        return cls(LOGITS[occupied], counts[0, occupied], counts[1, occupied], inflation, tied)

    def auroc(self) -> tuple[float, Interval]:
        """With DeLong's variance."""
        others, events = self.others / self.others.sum(), self.events / self.events.sum()
        beaten, beating = 1 - others.cumsum() + others / 2, events.cumsum() - events / 2
        value = float(events @ beaten)
        variance = sum(
            shares @ (placed - value) ** 2 / max(counts.sum() - 1, 1)
            for shares, placed, counts in (
                (events, beaten, self.events),
                (others, beating, self.others),
            )
        )
        fewer = min(self.events.sum(), self.others.sum())
        return value, proportion(value, self.inflation * np.sqrt(variance), fewer)

    def auprc(self) -> tuple[float, Interval]:
        """Average precision, with a bin's events spread evenly among its rows, unless tied."""
        rows, total = self.events + self.others, self.events.sum()
        found, flagged = (
            each.cumsum() - (1 - self.tied) * (each - 1) / 2 for each in (self.events, rows)
        )
        precision = np.minimum(found / flagged, 1)
        value = float(self.events @ precision / total)
        # Each row's influence: on the precision of all events below it, and as an event itself.
        raises, lowers = (
            np.cumsum((self.events * p / flagged)[::-1])[::-1] for p in (1, precision)
        )
        squares = self.events @ (precision - value + raises - lowers) ** 2 + self.others @ lowers**2
        return value, proportion(value, self.inflation * np.sqrt(squares) / total, total)

    def calibration(self, *, slope: bool) -> tuple[float, Interval] | None:
        """Logistic regression on the score, or with it as an offset. None if that is separated."""
        design = np.column_stack([np.ones_like(self.logit), self.logit])[:, : 1 + slope]
        offset, coef, rows = (
            self.logit * (not slope),
            np.zeros(1 + slope),
            self.events + self.others,
        )
        for _ in range(40):
            risk = logistic(design @ coef + offset)
            hessian = design.T * (rows * risk * (1 - risk)) @ design
            if np.linalg.det(hessian) < 1e-9:
                break
            step = np.linalg.solve(hessian, design.T @ (self.events - rows * risk))
            coef += np.clip(step, -2, 2)
            if np.abs(step).max() < 1e-8:
                error = self.inflation * float(np.sqrt(np.linalg.inv(hessian)[-1, -1]))
                return float(coef[-1]), normal(float(coef[-1]), error)
        return None

    def curves(self, least: int) -> dict[str, Curve]:
        """Each step spans at least `least` rows, so that none shows one patient's outcome."""
        true, false = self.events.cumsum(), self.others.cumsum()
        flagged, rows = true + false, true[-1] + false[-1]
        step, kept = max(least, rows / CURVE_POINTS / 2), [len(flagged) - 1]
        for place in range(len(flagged) - 2, -1, -1):
            if min(flagged[kept[-1]] - flagged[place], flagged[place]) >= step:
                kept.append(place)
        true, false, flagged = (each[kept[::-1]] for each in (true, false, flagged))
        risk = logistic(self.logit[kept[::-1]] - GREATEST_LOGIT / BINS)
        odds, prevalence = risk / (1 - risk), true[-1] / rows
        benefit = (true - false * odds) / rows
        margin = Z * self.inflation * np.sqrt(((true + false * odds**2) / rows - benefit**2) / rows)
        band = (each[::-1].tolist() for each in (risk, benefit, benefit - margin, benefit + margin))
        return {
            "roc": Curve([0.0, *(false / false[-1]).tolist()], [0.0, *(true / true[-1]).tolist()]),
            "precision_recall": Curve((true / true[-1]).tolist(), (true / flagged).tolist()),
            "decision": Curve(*band),
            "treat_all": Curve(
                risk[::-1].tolist(), (prevalence - (1 - prevalence) * odds)[::-1].tolist()
            ),
        }
