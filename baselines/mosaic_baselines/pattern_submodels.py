"""PatternSub (Fletcher Mercaldo and Blume 2020): one regression for each pattern."""

import numpy as np

from mosaic_baselines.ridge import (
    PENALTIES,
    TOLERANCE,
    Likelihood,
    best_on_path,
    by_pattern,
    columns,
    design,
    fit_ridge,
    targets,
)
from mosaic_baselines.task import Method, Predictor, Task
from mosaic_shared.arrays import Array, Mask


class Submodels:
    """Ridge submodels, each fitted when a row of its pattern is first predicted."""

    def __init__(self, train: Task, tolerance: float = TOLERANCE) -> None:
        self.train, self.tolerance = train, tolerance
        self.x, self.y, self.likelihood = design(train), targets(train), Likelihood.of(train)
        self.fitted: dict[bytes, dict[float, Array]] = {}

    def falls_back(self, pattern: Mask) -> bool:
        """Whether the pattern has under 2(p + 1) rows, p being the full model's predictors."""
        return bool((self.train.observed == pattern).all(1).sum() < 2 * self.x.shape[1])

    def source(self, pattern: Mask) -> tuple[Mask, Mask]:
        """The rows that a pattern's submodel is fitted on, and the modalities that it reads."""
        observed = self.train.observed
        if not self.falls_back(pattern):
            return (observed == pattern).all(1), pattern
        overlap = observed & pattern
        covered = overlap[np.argmax(overlap @ [block.shape[1] for block in self.train.x])]
        return np.all(observed[:, covered], axis=1), covered

    def coef(self, pattern: Mask, penalty: float) -> Array:
        """Shape (1 + p, outputs), and zero on the columns that the submodel does not read."""
        path = self.fitted.setdefault(pattern.tobytes(), {})
        if penalty not in path:
            rows, modalities = self.source(pattern)
            read = columns(self.train, modalities)
            # Only a larger penalty's fit is a start, so the order of predictions is immaterial.
            larger = [other for other in path if other > penalty]
            start = path[min(larger)][read] if larger else None
            x = self.x[rows].compress(read, axis=1)
            coef = np.zeros((len(read), self.y.shape[1]))
            coef[read] = fit_ridge(x, self.y[rows], self.likelihood, penalty, start, self.tolerance)
            path[penalty] = coef
        return path[penalty]

    def link(self, task: Task, penalty: float) -> Array:
        x, eta = design(task), np.empty((len(task), self.y.shape[1]))
        for pattern, rows in by_pattern(task):
            eta[rows] = x[rows] @ self.coef(pattern, penalty)
        return eta


def fit(train: Task, validation: Task, seed: int) -> Predictor:
    models, y = Submodels(train), targets(validation)
    likelihood = models.likelihood
    penalty = best_on_path(PENALTIES, lambda p: likelihood.loss(models.link(validation, p), y))
    return lambda task: likelihood.prediction(models.link(task, penalty))


METHOD = Method(fit, sees="pooled rows", neural=False)
