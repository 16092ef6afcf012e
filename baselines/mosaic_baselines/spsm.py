"""SPSM (Stempfle et al. 2023): shared coefficients, and sparse deviations for each pattern.

The objective is n times its Eq. (5), so rows weigh equally:

    loss + gamma/2 ||theta||² + sum over k of (lambda n / n_k) ||Delta_k||_1

Here gamma counts rows, as the other ridge penalties do. At most `INTERCEPT_ROWS` of it hold each
pattern's intercept near the shared one, which keeps that of a one-row pattern finite.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mosaic_baselines.ridge import (
    PENALTIES,
    TOLERANCE,
    Likelihood,
    best_on_path,
    by_pattern,
    columns,
    descend,
    design,
    targets,
)
from mosaic_baselines.task import Method, Predictor, Task
from mosaic_shared.arrays import Array, Mask

INTERCEPT_ROWS = 30.0
SPARSITIES = tuple(0.5**step for step in range(1, 11))  # shares of the lambda that zeroes Delta
MAX_SWEEPS = 20


@dataclass(frozen=True)
class Fit:
    coef: Array  # (1 + patterns, 1 + p, outputs): theta, then each Delta_k
    gamma: float
    patterns: Mask

    def link(self, task: Task) -> Array:
        """An unseen pattern takes the widest fitted one within it, or else theta alone."""
        x, eta = design(task), np.empty((len(task), self.coef.shape[2]))
        read = columns(task, self.patterns)
        for pattern, rows in by_pattern(task):
            width = read.sum(1) * ~(self.patterns & ~pattern).any(1)
            k, coef = int(width.argmax()), self.coef[0]
            if width[k]:
                coef = (coef + self.coef[1 + k]) * read[k, :, None]
            eta[rows] = x[rows] @ coef
        return eta


class Problem:
    """The training rows, grouped by pattern."""

    def __init__(self, train: Task, tolerance: float = TOLERANCE) -> None:
        self.likelihood, self.tolerance = Likelihood.of(train), tolerance
        patterns, rows = zip(*by_pattern(train), strict=True)
        x = design(train)
        self.patterns = np.array(patterns)
        self.read = [np.flatnonzero(read) for read in columns(train, self.patterns)]
        self.x = [x[np.ix_(own, read)] for own, read in zip(rows, self.read, strict=True)]
        self.y = targets(train)[np.concatenate(rows)]
        sizes = np.array([len(own) for own in rows])
        self.edges = np.cumsum(sizes)[:-1]
        self.origin = np.zeros((1 + len(sizes), x.shape[1], self.y.shape[1]))
        self.origin[0, 0] = self.likelihood.null
        squares = np.array([np.sum(x[own] ** 2, axis=0) for own in rows])
        self.curvature = self.likelihood.curvature * np.vstack([squares.sum(0), squares])[..., None]
        self.weight = np.zeros_like(self.origin)  # of each coefficient in the L1 term
        self.weight[1:, 1:] = (len(train) / sizes)[:, None, None]

    def loss(self, coef: Array) -> tuple[float, Array]:
        """The unpenalised loss and its gradient."""
        own = coef[0] + coef[1:]
        eta = np.vstack([x @ b[read] for x, b, read in zip(self.x, own, self.read, strict=True)])
        residuals = np.split(self.likelihood.mean(eta) - self.y, self.edges)
        gradient = np.zeros_like(coef)
        for k, residual in enumerate(residuals):
            gradient[1 + k, self.read[k]] = self.x[k].T @ residual
        gradient[0] = gradient.sum(0)
        return self.likelihood.loss(eta, self.y), gradient

    def solve(self, gamma: float, sparsity: float, start: Fit | None = None) -> Fit:
        """Fit at lambda = `sparsity`, freeing in turn the deviations that break optimality."""
        coef = self.origin if start is None else start.coef
        sparse = self.weight > 0
        ridge, lasso = np.zeros_like(coef), np.zeros_like(coef)
        ridge[0, 1:], ridge[1:, 0] = gamma, min(gamma, INTERCEPT_ROWS)
        ridge *= self.likelihood.curvature
        lasso[sparse] = sparsity * self.weight[sparse]
        slack = 1 + 100 * self.tolerance**0.5
        for sweep in range(MAX_SWEEPS):
            gradient = self.loss(coef)[1]
            entering = sparse & (coef == 0) & (np.abs(gradient) > slack * lasso)
            if sweep and not entering.any():
                break
            sign = np.where(sparse, np.sign(np.where(entering, -gradient, coef)), 1)
            coef = self._solve_orthant(coef, sign, ridge, lasso)
        return Fit(coef, gamma, self.patterns)

    def _solve_orthant(self, start: Array, sign: Array, ridge: Array, lasso: Array) -> Array:
        """With the deviations' signs fixed, the L1 term is linear. A sign of 0 holds one at 0."""
        free = np.nonzero(sign)
        sign, ridge, lasso = sign[free], ridge[free], lasso[free]

        def expand(point: Array) -> Array:
            coef = np.zeros_like(start)
            coef[free] = sign * point
            return coef

        def objective(point: Array) -> tuple[float, Array]:
            value, gradient = self.loss(expand(point))
            value += float(point @ (ridge * point / 2 + lasso))
            return value, sign * gradient[free] + ridge * point + lasso

        curvature = np.broadcast_to(self.curvature, start.shape)[free] + ridge
        lower = np.where(self.weight[free] > 0, 0, -np.inf)
        return expand(descend(objective, sign * start[free], curvature, self.tolerance, lower))

    def shared_path(self) -> Iterator[Fit]:
        """Falling gamma, without deviations."""
        model = None
        for gamma in PENALTIES:
            yield (model := self.solve(gamma, np.inf, model))

    def deviation_path(self, model: Fit) -> Iterator[Fit]:
        """Falling lambda, from a fit without deviations."""
        yield model
        sparse = self.weight > 0
        largest = np.max(np.abs(self.loss(model.coef)[1][sparse]) / self.weight[sparse], initial=0)
        for share in SPARSITIES:
            yield (model := self.solve(model.gamma, share * largest, model))


def fit(train: Task, validation: Task, seed: int) -> Predictor:
    problem, y = Problem(train), targets(validation)
    likelihood = problem.likelihood

    def loss(model: Fit) -> float:
        return likelihood.loss(model.link(validation), y)

    shared = best_on_path(problem.shared_path(), loss)
    model = best_on_path(problem.deviation_path(shared), loss)
    return lambda task: likelihood.prediction(model.link(task))


METHOD = Method(fit, sees="pooled rows", neural=False)
