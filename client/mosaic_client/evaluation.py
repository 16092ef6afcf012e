"""A model's scores on a site's test rows."""

from dataclasses import dataclass

import numpy as np

from mosaic_shared.arrays import Array, Mask
from mosaic_shared.errors import DataError
from mosaic_shared.method.metrics import Tally
from mosaic_shared.method.outcome import Outcome
from mosaic_shared.model.model import Model
from mosaic_shared.study.rows import Rows


@dataclass(frozen=True)
class ScoredRows:
    outcome: Outcome
    rows: Rows
    score: Array

    def tally(self, which: Mask | slice = slice(None)) -> Tally:
        target, time = self.outcome.target(self.rows.outcome[which]), self.rows.durations[which]
        return Tally.of(self.outcome, target, self.score[which], time)


def scored_test_rows(model: Model, test: Rows) -> ScoredRows:
    rows = model.outcome.labelled(test)
    if model.outcome.family_name == "binomial" and not np.isin(rows.outcome, (0, 1)).all():
        raise DataError(
            f"labels.csv, column {model.settings.outcome!r}: the training rows are 0 or 1, but a "
            "test row is neither. Correct it, or set family=gaussian."
        )
    return ScoredRows(model.outcome, rows, model.score(rows) + model.outcome.offset(rows))
