"""How well a model predicts, from sums that add over sites."""

import numpy as np

from mosaic_shared.arrays import Array
from mosaic_shared.method.cox import concordance
from mosaic_shared.method.outcome import Outcome
from mosaic_shared.records import Record

SCORE_BINS = 512
GREATEST_LOGIT = 10.0


class Metrics(Record, frozen=True, omit_defaults=True):
    """A figure that is absent has its reason in `note`."""

    rows: int | None = None
    auroc: float | None = None
    accuracy: float | None = None
    log_loss: float | None = None
    mse: float | None = None
    r2: float | None = None
    deviance: float | None = None
    c_index: float | None = None  # among pairs from the same site
    note: str | None = None


class Tally(Record, frozen=True):
    rows: float
    deviance: float
    sums: Array  # what else the family's metrics need

    @classmethod
    def of(
        cls, outcome: Outcome, target: Array, score: Array, time: Array | None = None
    ) -> "Tally":
        sums: Array
        match outcome.family_name:
            case "survival":
                pairs = concordance(target if time is None else time, target, score)
                return cls(len(target), 0.0, np.array([target.sum(), *pairs]))
            case "binomial":
                place = np.clip((score / GREATEST_LOGIT + 1) / 2 * SCORE_BINS, 0, SCORE_BINS - 1)
                sums = np.zeros((2, SCORE_BINS))
                np.add.at(sums, (target.astype(int), place.astype(int)), 1)
            case "multiclass":
                sums = np.array([(target.argmax(axis=1) == score.argmax(axis=1)).sum()], float)
            case "gaussian":
                sums = np.array([target.sum(), target @ target])
            case "poisson":
                sums = np.zeros(0)
        return cls(len(target), float(outcome.family.deviance(target, score).sum()), sums)

    def metrics(self, outcome: Outcome, least: int = 1) -> Metrics:
        if not (rows := round(self.rows)):
            return Metrics(note="no test rows" if least == 1 else "no test rows to share")
        deviance = self.deviance / rows
        match outcome.family_name:
            case "gaussian":
                mean, squares = (self.sums / rows).tolist()
                mse, spread = deviance * outcome.scale**2, squares - mean**2
                if spread < 1e-9:
                    return Metrics(rows, mse=mse, note="the outcome is constant")
                return Metrics(rows, mse=mse, r2=1 - deviance / spread)
            case "poisson":
                return Metrics(rows, deviance=deviance)
            case "multiclass":
                return Metrics(rows, accuracy=float(self.sums[0]) / rows, log_loss=deviance / 2)
            case "survival":
                events, concordant, comparable = self.sums.tolist()
                if events < least or not comparable:
                    return Metrics(rows, note=f"under {least} events" if least > 1 else "no events")
                return Metrics(rows, c_index=concordant / comparable)
            case "binomial":
                return self._binary(rows, deviance / 2, least)

    def _binary(self, rows: int, log_loss: float, least: int) -> Metrics:
        others, events = self.sums
        if least > 1 and min(others.sum(), events.sum()) < least:
            return Metrics(rows, note=f"under {least} in a class")
        if not (others.any() and events.any()):
            return Metrics(rows, log_loss=log_loss, note="one class only")
        auroc = events @ (others.cumsum() - others / 2) / (events.sum() * others.sum())
        return Metrics(rows, auroc=float(auroc), log_loss=log_loss)
