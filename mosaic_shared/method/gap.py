"""Eq. (2.9): one pattern's calibration gap, under the unsquared norm."""

import numpy as np

from mosaic_shared.arrays import Array
from mosaic_shared.method.families import Family

GREATEST_ITERATIONS = 50


def fit_gap(
    family: Family,
    codes: Array,
    target: Array,
    offset: Array,
    penalty: float,
    tolerance: float = 1e-6,
) -> Array:
    """Minimise mean deviance at `offset + codes @ gap`, plus `penalty` × ‖gap‖₂.

    Each Newton step solves its penalised quadratic exactly, so the gap can be exactly zero.
    """

    def cost(gap: Array) -> float:
        deviance = family.deviance(target, offset + codes @ gap).mean()
        return float(deviance + penalty * np.linalg.norm(gap))

    gap = np.zeros(codes.shape[1])
    for _ in range(GREATEST_ITERATIONS):
        score = offset + codes @ gap
        gradient = 2 * (target - family.mean(score)) @ codes / len(target)
        if not gap.any() and np.linalg.norm(gradient) <= penalty:
            break
        hessian = 2 * (codes.T * family.curvature(score)) @ codes / len(target)
        step = _minimise_quadratic(hessian, gradient + hessian @ gap, penalty) - gap
        if family.squared_loss or np.abs(step).max() < tolerance:
            return gap + step
        ceiling = cost(gap) + 1e-12
        while cost(gap + step) > ceiling:
            step /= 2
        gap = gap + step
    return gap


def _minimise_quadratic(hessian: Array, target: Array, penalty: float) -> Array:
    """Minimise ½ xᵀ H x − bᵀ x + penalty × ‖x‖₂."""
    if np.linalg.norm(target) <= penalty:
        return np.zeros_like(target)
    values, vectors = np.linalg.eigh(hessian)
    values, pull = np.maximum(values, 1e-10), vectors.T @ target
    if penalty == 0:
        return vectors @ (pull / values)
    # The solution's length t solves ‖pull / (t × values + penalty)‖ = 1. The reciprocal of the
    # left side is concave in t, so Newton's method climbs from zero without overshooting.
    length = 0.0
    for _ in range(GREATEST_ITERATIONS):
        divisor = length * values + penalty
        squares = (pull / divisor) ** 2
        total = squares.sum()
        length += (np.sqrt(total) - 1) * total / (squares @ (values / divisor))
        if total - 1 < 1e-10:
            break
    return vectors @ (length * pull / (length * values + penalty))
