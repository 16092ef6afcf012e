"""The evidence against the explicit marginal likelihood, and against finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.stats import multivariate_normal

from mosaic_shared.method.evidence import PRIOR_DEVIATION, TYPICAL_VARIANCE, WALL, Evidence

SIZES = np.array([3, 8, 4])
POINTS = np.array([[0.0, 2, -1], [3, 7, 1], [-2, 0.5, 9]])
either_noise = pytest.mark.parametrize("noise_known", [True, False])


def problem(noise_known, rows=60, seed=0):
    """The second group is useless."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, SIZES.sum()))
    y = 2 + x @ np.repeat([1, 0, 0.4], SIZES) + rng.normal(size=rows)
    design = np.column_stack([np.ones(rows), x])
    membership = np.pad(np.repeat(np.eye(3), SIZES, axis=1), ((0, 0), (1, 0)))
    squares = None if noise_known else y @ y
    return x, y, Evidence(design.T @ design, design.T @ y, membership, squares, rows)


def explicit_cost(x, y, log_penalties, noise_known):
    """The density of y's contrasts, which integrates out the intercept, and the prior's."""
    contrasts = np.linalg.svd(np.ones((1, len(y))))[2][1:]
    x, y = contrasts @ x, contrasts @ y
    covariance = np.eye(len(y)) + x / np.repeat(np.exp(log_penalties), SIZES) @ x.T
    if not noise_known:
        covariance *= y @ np.linalg.solve(covariance, y) / len(y)
    away = (log_penalties - np.log(SIZES / TYPICAL_VARIANCE)) / PRIOR_DEVIATION
    prior = away @ away + WALL * np.exp(-log_penalties).sum()
    return prior - 2 * multivariate_normal(cov=covariance).logpdf(y)


@either_noise
def test_cost_is_the_marginal_likelihood_up_to_a_constant(noise_known):
    x, y, evidence = problem(noise_known)
    differences = [evidence.cost(at)[0] - explicit_cost(x, y, at, noise_known) for at in POINTS]
    assert np.ptp(differences) < 1e-8


@either_noise
@pytest.mark.parametrize("point", POINTS)
def test_derivatives_match_finite_differences(noise_known, point):
    cost, steps = problem(noise_known)[2].cost, 1e-5 * np.eye(3)
    for order in (1, 2):
        changes = [cost(point + step)[order - 1] - cost(point - step)[order - 1] for step in steps]
        assert_allclose(cost(point)[order], np.array(changes) / 2e-5, atol=1e-6)


@either_noise
@pytest.mark.parametrize("start", [None, np.full(3, -6.0), np.full(3, 15.0)])
def test_maximum_is_a_general_optimisers(noise_known, start):
    x, y, evidence = problem(noise_known)
    oracle = minimize(lambda point: explicit_cost(x, y, point, noise_known), np.zeros(3))
    assert_allclose(evidence.maximise(start), oracle.x, atol=1e-3)


@either_noise
def test_useless_group_is_switched_off(noise_known):
    rows = 500
    found = [problem(noise_known, rows, seed)[2].maximise(None) for seed in range(15)]
    kept = np.median(rows / (rows + np.exp(found)), axis=0)
    assert kept[1] < 0.3
    assert (kept[[0, 2]] > 0.95).all()
