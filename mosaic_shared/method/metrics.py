"""How well a model predicts, from sums that add over sites."""

import numpy as np

from mosaic_shared.arrays import Array
from mosaic_shared.method.outcome import Outcome
from mosaic_shared.records import Record

SCORE_BINS = 512
GREATEST_LOGIT = 10.0


class Metrics(Record, frozen=True, omit_defaults=True):
    """A figure that is absent has its reason in `note`."""

    rows: int | None = None
    auroc: float | None = None
    log_loss: float | None = None
    mse: float | None = None
    r2: float | None = None
    note: str | None = None


class Tally(Record, frozen=True):
    rows: float
    total: float
    squares: float
    deviance: float
    scores: Array  # a binary outcome's histogram of scores, for each class

    @classmethod
    def of(cls, outcome: Outcome, target: Array, score: Array) -> "Tally":
        scores = np.zeros((2, 0))
        if outcome.family_name == "binomial":
            place = np.clip((score / GREATEST_LOGIT + 1) / 2 * SCORE_BINS, 0, SCORE_BINS - 1)
            scores = np.zeros((2, SCORE_BINS))
            np.add.at(scores, (target.astype(int), place.astype(int)), 1)
        deviance = outcome.family.deviance(target, score).sum()
        return cls(
            len(target), float(target.sum()), float(target @ target), float(deviance), scores
        )

    def metrics(self, outcome: Outcome, least: int = 1) -> Metrics:
        rows = round(self.rows)
        if not rows:
            return Metrics(note="no test rows" if least == 1 else "no test rows to share")
        if outcome.family_name == "gaussian":
            mse, spread = self.deviance / rows, self.squares / rows - (self.total / rows) ** 2
            if spread < 1e-9:
                return Metrics(rows, mse=mse * outcome.scale**2, note="the outcome is constant")
            return Metrics(rows, mse=mse * outcome.scale**2, r2=1 - mse / spread)
        others, events = self.scores
        if least > 1 and min(others.sum(), events.sum()) < least:
            return Metrics(rows, note=f"under {least} in a class")
        log_loss = self.deviance / rows / 2
        if not (others.any() and events.any()):
            return Metrics(rows, log_loss=log_loss, note="one class only")
        auroc = events @ (others.cumsum() - others / 2) / (events.sum() * others.sum())
        return Metrics(rows, auroc=float(auroc), log_loss=log_loss)
