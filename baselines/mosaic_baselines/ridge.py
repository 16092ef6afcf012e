"""What the linear methods share: the design, the likelihood, a ridge fit and its path."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.special import expit, logsumexp, softmax, xlogy

from mosaic_baselines.task import Task, TaskFamily
from mosaic_shared.arrays import Array, Indices, Mask

Model = TypeVar("Model")

# In rows: a penalty of 100 pulls a coefficient to zero as hard as 100 rows pull it away.
PENALTIES = tuple(10 ** (half / 2) for half in range(8, -3, -1))
TOLERANCE = 1e-6  # on a step's gain, as a share of the loss at the start


def columns(task: Task, observed: Mask) -> Mask:
    """Spread flags on modalities over the design's columns. The first is the intercept."""
    spread = np.repeat(observed, [block.shape[1] for block in task.x], axis=-1)
    return np.insert(spread, 0, True, axis=-1)


def design(task: Task) -> Array:
    """A column of ones, then the blocks with absent ones zeroed, shape (n, 1 + p)."""
    return np.where(columns(task, task.observed), np.hstack([np.ones((len(task), 1)), *task.x]), 0)


def by_pattern(task: Task) -> Iterator[tuple[Mask, Indices]]:
    patterns, index = np.unique(task.observed, axis=0, return_inverse=True)
    for k, pattern in enumerate(patterns):
        yield pattern, np.flatnonzero(index.ravel() == k)


def targets(task: Task) -> Array:
    """The outcome with one column for each linear predictor."""
    if task.family == "multiclass":
        return np.eye(task.classes)[task.y.astype(np.int64)]
    return task.y[:, None].astype(np.float64)


@dataclass(frozen=True)
class Likelihood:
    family: TaskFamily
    null: Array  # the intercept of a model without predictors
    curvature: float  # of one row's loss under that model

    @classmethod
    def of(cls, task: Task) -> "Likelihood":
        y = targets(task)
        if task.family == "gaussian":
            return cls(task.family, y.mean(0), 1.0)
        rate = (y.sum(0) + 0.5) / (len(y) + 1)
        if task.family == "poisson":
            return cls(task.family, np.log(rate), float(rate[0]))
        null = np.log(rate / (1 - rate) if task.family == "binomial" else rate)
        return cls(task.family, null, float(np.mean(rate * (1 - rate))))

    def mean(self, eta: Array) -> Array:
        if self.family == "multiclass":
            return softmax(eta, axis=1)
        if self.family == "poisson":
            return np.exp(np.minimum(eta, 30))
        return expit(eta) if self.family == "binomial" else eta

    def prediction(self, eta: Array) -> Array:
        return self.mean(eta) if self.family == "multiclass" else self.mean(eta)[:, 0]

    def loss(self, eta: Array, y: Array) -> float:
        """Half the deviance, summed over rows. Its gradient in `eta` is `mean(eta) - y`."""
        if self.family == "gaussian":
            return float(np.sum((eta - y) ** 2) / 2)
        if self.family == "poisson":
            mean = self.mean(eta)
            return float(np.sum(mean * (1 + np.maximum(eta - 30, 0)) - y * eta + xlogy(y, y) - y))
        total = np.logaddexp(0, eta) if self.family == "binomial" else logsumexp(eta, axis=1)
        return float(np.sum(total) - np.sum(y * eta))


def descend(
    objective: Callable[[Array], tuple[float, Array]],
    start: Array,
    curvature: Array,
    tolerance: float,
    lower: Array | None = None,
) -> Array:
    """Minimise by L-BFGS-B, in units where the loss and each coordinate's curvature are 1."""
    size = max(objective(start)[0], 1e-12)
    unit = np.sqrt(size / np.maximum(curvature, 1e-12))

    def scaled(point: Array) -> tuple[float, Array]:
        value, gradient = objective(point.reshape(start.shape) * unit)
        return value / size, (gradient * unit).ravel() / size

    found = minimize(
        scaled,
        (start / unit).ravel(),
        jac=True,
        method="L-BFGS-B",
        bounds=None if lower is None else Bounds((lower / unit).ravel(), np.inf),
        options={"ftol": tolerance, "gtol": tolerance, "maxiter": 500},
    )
    return found.x.reshape(start.shape) * unit


def fit_ridge(
    x: Array,
    y: Array,
    likelihood: Likelihood,
    penalty: float,
    start: Array | None = None,
    tolerance: float = TOLERANCE,
) -> Array:
    """Coefficients of shape (columns, outputs), the intercept first.

    At most one row's worth of penalty pulls the intercept to the null model's, which keeps
    it finite when the rows hold one class.
    """
    centre = np.zeros((x.shape[1], y.shape[1]))
    centre[0] = likelihood.null
    weight = np.full((x.shape[1], 1), penalty * likelihood.curvature)
    weight[0] = min(penalty, 1) * likelihood.curvature
    if likelihood.family == "gaussian":
        gram = x.T @ x + np.diag(weight[:, 0] + 1e-9)
        return np.linalg.solve(gram, x.T @ y + weight * centre)

    def objective(coef: Array) -> tuple[float, Array]:
        eta, pull = x @ coef, weight * (coef - centre)
        value = likelihood.loss(eta, y) + float(np.sum(pull * (coef - centre))) / 2
        return value, x.T @ (likelihood.mean(eta) - y) + pull

    curvature = likelihood.curvature * np.einsum("ij,ij->j", x, x)[:, None] + weight
    return descend(objective, centre if start is None else start, curvature, tolerance)


def best_on_path(path: Iterable[Model], loss: Callable[[Model], float]) -> Model:
    """The model of least loss. The path is left after two steps without a gain."""
    models = iter(path)
    best = next(models)
    least, misses = loss(best), 0
    for model in models:
        value = loss(model)
        if value < least:
            best, least, misses = model, value, 0
        elif (misses := misses + 1) == 2:
            break
    return best
