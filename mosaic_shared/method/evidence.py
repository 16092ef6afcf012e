"""One ridge penalty a group, chosen by marginal likelihood from the summed Hessian.

Near its current coefficients the deviance is yy − 2 bᵀβ + βᵀ H β. A Gaussian prior on each group
then gives the evidence in closed form, with its first two derivatives in the log penalties.
"""

import numpy as np
from msgspec import Struct

from mosaic_shared.arrays import Array
from mosaic_shared.method.symmetric import invert

# A weak prior on each log penalty keeps it finite and its optimum unique. It centres on a
# group that explains this much variance, and it rises like a wall towards zero penalty, so
# that a predictor which separates the outcome still gets a finite coefficient.
TYPICAL_VARIANCE = 0.02
PRIOR_DEVIATION = 4.0
AMPLE_INFORMATION = 0.6  # a column; for a rare outcome, about as many events
WALL = 0.1
GREATEST_STEP = 4.0
DAMPING = 0.3  # far from the optimum, or steps would overshoot where the evidence is flat
GREATEST_ITERATIONS = 60


class Evidence(Struct, frozen=True):
    hessian: Array  # or one a class, with the penalties in common
    target: Array  # b
    membership: Array  # (groups, columns), 1 where the column is in the group
    squares: float | None  # yy, where the noise variance is unknown too
    rows: float

    @property
    def typical(self) -> Array:
        return np.log(self.membership.sum(axis=1) / TYPICAL_VARIANCE)

    def maximise(self, start: Array | None, slack: float = 1e-6) -> Array:
        """The best log penalties, by Newton's method, until a step gains less than `slack`."""
        point = self.typical if start is None else start
        cost, gradient, curvature = self.cost(point)
        for _ in range(GREATEST_ITERATIONS):
            values, vectors = np.linalg.eigh(curvature)
            floor = PRIOR_DEVIATION**-2 / (2 * len(point))
            bend = np.maximum(np.abs(values), floor) + DAMPING * min(np.abs(gradient).max(), 1)
            step = -vectors @ (vectors.T @ gradient / bend)
            step /= max(1, np.abs(step).max(initial=0) / GREATEST_STEP)
            if -gradient @ step < slack:
                return point + step
            while (trial := self.cost(point + step))[0] > cost + 1e-7 * (1 + abs(cost)):
                step /= 2
            point, (cost, gradient, curvature) = point + step, trial
        return point

    def cost(self, log_penalties: Array) -> tuple[float, Array, Array]:
        """Minus twice the log posterior, with its gradient and Hessian."""
        penalties, size = np.exp(log_penalties), self.membership.shape[1]
        blocks = zip(self.hessian.reshape(-1, size, size), np.atleast_2d(self.target), strict=True)
        terms = [self._block_cost(*block, log_penalties) for block in blocks]
        cost, gradient, curvature = (np.sum(term, axis=0) for term in zip(*terms, strict=True))
        away, wall, prior = log_penalties - self.typical, WALL / penalties, self._prior_precision()
        return (
            cost + away @ prior @ away + wall.sum(),
            gradient + 2 * prior @ away - wall,
            curvature + 2 * prior + np.diag(wall),
        )

    def _prior_precision(self) -> Array:
        """With little information the penalties move together, as apart they would overfit."""
        groups, columns = self.membership.shape
        own = independence(self.hessian, columns)
        covariance: Array = PRIOR_DEVIATION**2 * (1 - own + max(own, 0.01) * np.eye(groups))
        return np.linalg.inv(covariance).astype(float)

    def _block_cost(
        self, hessian: Array, target: Array, log_penalties: Array
    ) -> tuple[float, Array, Array]:
        weighted = self.membership * np.exp(log_penalties)[:, None]
        inverse, log_determinant = invert(hessian, weighted.sum(axis=0))
        coef = inverse @ target
        pulled = weighted * coef

        fit = -float(target @ coef)
        fit_slope = pulled @ coef
        fit_bend = np.diag(fit_slope) - 2 * pulled @ inverse @ pulled.T
        if self.squares is not None:
            residual, freedom = max(self.squares + fit, 1e-12), max(self.rows - 1, 1)
            fit_bend = freedom * (fit_bend - np.outer(fit_slope, fit_slope) / residual) / residual
            fit, fit_slope = freedom * np.log(residual), freedom * fit_slope / residual

        sizes, traces = self.membership.sum(axis=1), weighted @ np.diag(inverse)
        return (
            fit + log_determinant - sizes @ log_penalties,
            fit_slope + traces - sizes,
            fit_bend - weighted @ inverse**2 @ weighted.T + np.diag(traces),
        )


def independence(hessian: Array, columns: int) -> float:
    """Each log penalty's own share of the prior variance: 1 where information is ample."""
    return float(min(1, hessian[..., 0, 0].sum() / columns / AMPLE_INFORMATION) ** 4)


def group_score(coef: Array, inverse: Array, penalty: float, noise: float) -> float:
    """By how many standard errors a group's penalised coefficients exceed those of noise alone.

    `inverse` is the group's block of the inverse of the penalised Hessian.
    """
    shrinkage = penalty * inverse
    by_chance = shrinkage - shrinkage @ shrinkage  # the covariance of √(penalty / noise) × coef
    excess = penalty * coef @ coef / noise - np.trace(by_chance)
    return float(excess / max(np.sqrt(2) * np.linalg.norm(by_chance), 1e-12))
