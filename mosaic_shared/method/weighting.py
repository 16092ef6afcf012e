"""Row weights for squared loss: 1 / (σ² + the variance that a row's pattern leaves unexplained)."""

import numpy as np

from mosaic_shared.arrays import Array, Mask
from mosaic_shared.method.representation import Representation
from mosaic_shared.records import Record

# Candidates for σ², as shares of the outcome's variance. The last all but levels the weights.
NOISE_GRID = np.append(np.geomspace(0.005, 2, 14), 1e3)


class NoiseSums(Record, frozen=True):
    """The two sums of the Gaussian likelihood, at each σ² of the grid."""

    rows: float
    log_variance: Array
    scaled_squares: Array

    @classmethod
    def of(cls, residual: Array, unexplained: Array) -> "NoiseSums":
        variance = unexplained[:, None] + NOISE_GRID
        return cls(len(residual), np.log(variance).sum(axis=0), residual**2 @ (1 / variance))


class Weighting(Record, frozen=True):
    core_coef: Array
    noise: float
    typical_variance: float  # keeps the weights near 1

    def weights(self, representation: Representation, observed: Mask) -> Array:
        unexplained = representation.unexplained(observed, self.core_coef)
        return self.typical_variance / (self.noise + unexplained)


def likeliest_weighting(sums: NoiseSums, core_coef: Array) -> Weighting | None:
    """None where unequal weights fit the residuals no better than equal ones."""
    cost = sums.log_variance + sums.rows * np.log(np.maximum(sums.scaled_squares, 1e-12))
    best = int(np.argmin(cost))
    if cost[best] > cost[-1] - 2:
        return None
    typical = np.exp(sums.log_variance[best] / sums.rows)
    return Weighting(core_coef, float(NOISE_GRID[best]), float(typical))
