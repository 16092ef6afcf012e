"""Raw imputation: fill absent blocks from observed ones, then fit one pooled regression."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mosaic_baselines.ridge import (
    PENALTIES,
    Likelihood,
    best_on_path,
    by_pattern,
    columns,
    design,
    fit_ridge,
    targets,
)
from mosaic_baselines.task import Method, Predictor, Task
from mosaic_shared.arrays import Array

EM_STEPS = 8
PRIOR_ROWS = 0.25  # for each column: rows of independent noise that steady the covariance


@dataclass(frozen=True)
class Imputer:
    """A joint Gaussian for the raw columns."""

    mean: Array
    precision: Array

    @classmethod
    def fit(cls, train: Task) -> "Imputer":
        """Regularised EM. It needs no complete case and never reads the outcome."""
        width = sum(block.shape[1] for block in train.x)
        prior = PRIOR_ROWS * width
        imputer = cls(np.zeros(width), np.eye(width))
        for _ in range(EM_STEPS):
            x, spread = imputer.expect(train)
            mean = x.mean(0)
            x -= mean
            covariance = (x.T @ x + spread + prior * np.eye(width)) / (len(x) + prior)
            imputer = cls(mean, np.asarray(np.linalg.inv(covariance), np.float64))
        return imputer

    def expect(self, task: Task) -> tuple[Array, Array]:
        """The rows filled with conditional means, and the sum of their conditional covariances."""
        x, spread = design(task)[:, 1:], np.zeros_like(self.precision)
        for pattern, rows in by_pattern(task):
            seen = columns(task, pattern)[1:]
            covariance = np.linalg.inv(self.precision[np.ix_(~seen, ~seen)])
            pull = (x[np.ix_(rows, seen)] - self.mean[seen]) @ self.precision[np.ix_(seen, ~seen)]
            x[np.ix_(rows, ~seen)] = self.mean[~seen] - pull @ covariance
            spread[np.ix_(~seen, ~seen)] += len(rows) * covariance
        return x, spread

    def design(self, task: Task) -> Array:
        return np.insert(self.expect(task)[0], 0, 1, axis=1)


def fit(train: Task, validation: Task, seed: int) -> Predictor:
    imputer, likelihood = Imputer.fit(train), Likelihood.of(train)

    def path() -> Iterator[Array]:
        x, y, coef = imputer.design(train), targets(train), None
        for penalty in PENALTIES:
            yield (coef := fit_ridge(x, y, likelihood, penalty, coef))

    held_x, held_y = imputer.design(validation), targets(validation)
    best = best_on_path(path(), lambda coef: likelihood.loss(held_x @ coef, held_y))
    return lambda task: likelihood.prediction(imputer.design(task) @ best)


METHOD = Method(fit, sees="pooled rows", neural=False)
