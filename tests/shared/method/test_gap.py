"""Eq. (2.9) against a general convex solver."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from mosaic_shared.method.families import FAMILIES
from mosaic_shared.method.gap import fit_gap

pytestmark = pytest.mark.parametrize("family", ["gaussian", "binomial"])


def draw(family, rows=80, width=4, offset_scale=1):
    """Also the least penalty at which the gap is zero."""
    rng = np.random.default_rng(0)
    codes = np.column_stack([np.ones(rows), rng.normal(size=(rows, width - 1))])
    offset, score = offset_scale * rng.normal(size=rows), codes @ rng.normal(size=width)
    if family == "gaussian":
        target, mean = rng.normal(score), offset
    else:
        target, mean = rng.binomial(1, expit(score)).astype(float), expit(offset)
    return codes, target, offset, np.linalg.norm(2 * (target - mean) @ codes / rows)


def convex_solution(family, codes, target, offset, penalty):
    gap = cp.Variable(codes.shape[1])
    score = offset + codes @ gap
    if family == "gaussian":
        deviance = cp.sum_squares(target - score)
    else:
        deviance = 2 * (cp.sum(cp.logistic(score)) - target @ score)
    problem = cp.Problem(cp.Minimize(deviance / len(target) + penalty * cp.norm2(gap)))
    problem.solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10)
    return gap.value


def assert_solved(family, drawn, share):
    *rows, threshold = drawn
    gap = fit_gap(FAMILIES[family], *rows, share * threshold)
    assert_allclose(gap, convex_solution(family, *rows, share * threshold), atol=2e-4)
    return gap


@pytest.mark.parametrize("share", [0, 0.05, 0.5, 0.99])
def test_gap_matches_the_convex_solver(family, share):
    assert assert_solved(family, draw(family), share).any()


@pytest.mark.parametrize("share", [1.01, 10])
def test_gap_is_exactly_zero_under_a_strong_penalty(family, share):
    assert not assert_solved(family, draw(family), share).any()


def test_more_columns_than_rows(family):
    assert_solved(family, draw(family, rows=15, width=25), 0.1)


def test_confidently_wrong_first_stage(family):
    assert_solved(family, draw(family, offset_scale=15), 0.1)
