"""What Newton's method leaves out to save time changes little."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mosaic_shared.arrays import spans
from mosaic_shared.method.curvature import Curvature
from mosaic_shared.method.evidence import group_score
from mosaic_shared.method.families import FAMILIES
from mosaic_shared.method.newton import NewtonFit

WIDTH = 30


def problem(family, seed):
    """A strong group, a faint one and one of noise."""
    rng = np.random.default_rng(seed)
    matrix = np.column_stack([np.ones(3000), rng.normal(size=(3000, 3 * WIDTH))])
    score = matrix[:, 1:] @ (np.repeat([0.3, 0.08, 0], WIDTH) * rng.choice([-1, 1], 3 * WIDTH))
    if family == "gaussian":
        return matrix, score + rng.normal(size=3000)
    return matrix, (rng.logistic(size=3000) < score).astype(float)


def new_fit(family, groups):
    start = np.zeros(1 + groups * WIDTH)
    return NewtonFit(FAMILIES[family], start, spans([1, *[WIDTH] * groups])[1:], None, 0.02)


def converged(fit, matrix, target, always=False):
    while not fit.converged:
        hessian = always or fit.wants_hessian
        fit.step(Curvature.of(fit.family, matrix, target, fit.coef, hessian=hessian))
    return fit


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_noise_is_mostly_dropped_and_the_rest_fitted_as_without_it(family):
    dropped = 0
    for seed in range(10):
        (matrix, target), fit = problem(family, seed), new_fit(family, 3)
        fit.step(Curvature.of(fit.family, matrix, target, fit.coef))
        strong, faint, noise = fit.drop_idle(np.ones(3, bool))
        assert strong and faint
        if not noise:
            dropped, rest = dropped + 1, matrix[:, :-WIDTH]
            without = converged(new_fit(family, 2), rest, target)
            assert_allclose(converged(fit, rest, target).coef, without.coef, atol=1e-3)
    assert dropped >= 6


def test_no_group_is_dropped_where_information_is_scarce():
    for seed in range(5):
        (matrix, target), fit = problem("binomial", seed), new_fit("binomial", 3)
        fit.step(Curvature.of(fit.family, matrix[:150], target[:150], fit.coef))
        assert fit.drop_idle(np.ones(3, bool)).all()


def test_a_groups_score_is_standard_under_noise():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(200, WIDTH)) @ rng.normal(size=(WIDTH, WIDTH))
    inverse = np.linalg.inv(matrix.T @ matrix + 500 * np.eye(WIDTH))
    coefs = rng.normal(scale=3, size=(2000, 200)) @ matrix @ inverse
    scores = [group_score(coef, inverse, 500, 9) for coef in coefs]
    assert (np.mean(scores), np.std(scores)) == pytest.approx((0, 1), abs=0.07)


def test_a_last_step_on_the_old_hessian_ends_where_a_full_one_does():
    matrix, target = problem("binomial", 0)
    quick, full = (converged(new_fit("binomial", 3), matrix, target, a) for a in (False, True))
    assert len(quick.deviances) == len(full.deviances)
    assert not np.array_equal(quick.coef, full.coef)
    assert np.std(matrix @ (quick.coef - full.coef)) < 0.02
