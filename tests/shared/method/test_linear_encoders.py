"""The encoders against direct minimisation of section 3's problem on pooled rows."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import subspace_angles
from scipy.optimize import minimize

from mosaic_shared.method.linear_encoders import solve_linear_encoders
from mosaic_shared.method.ranks import CodeLayout
from tests.shared.method.studies import pair_moments


def draw(widths, rows=120, seed=0, factors=2):
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=(rows, factors))
    blocks = [
        1 + latent @ rng.normal(size=(factors, width)) + rng.normal(size=(rows, width))
        for width in widths
    ]
    return blocks, rng.random((rows, len(widths))) < 0.7


class Problem:
    """The paper's objective, term by term. A modality with no shared part is not aligned."""

    def __init__(self, blocks, observed, layout, weight):
        self.layout, self.weight = layout, weight
        x = [
            block - block[seen].mean(axis=0) for block, seen in zip(blocks, observed.T, strict=True)
        ]
        self.pairs = [
            (m, k, x[m][both], x[k][both])
            for m, k in product(range(len(x)), repeat=2)
            if (both := observed[:, m] & observed[:, k]).any()
        ]
        self.covariances = [
            np.mean([own.T @ own / len(own) for m, _, own, _ in self.pairs if m == each], axis=0)
            for each in range(len(x))
        ]

    def objective(self, encoders):
        # Under the constraint, the least-squares decoder is Σ̃ Wᵀ.
        shared, total = self.layout.shared, 0
        for m, k, own, other in self.pairs:
            code = own @ encoders[m].T
            error = self.weight * ((code @ encoders[m] @ self.covariances[m] - own) ** 2).sum()
            if shared[m] and shared[k]:
                error += ((code[:, : shared[m]] - other @ encoders[k][: shared[k]].T) ** 2).sum()
            total += error / len(own)
        return total / len(shared) ** 2

    def whitened(self, parameters):
        encoders = []
        for width, covariance in zip(self.layout.widths, self.covariances, strict=True):
            free, parameters = np.split(parameters, [width * len(covariance)])
            free = free.reshape(width, -1)
            encoders.append(np.linalg.solve(np.linalg.cholesky(free @ covariance @ free.T), free))
        return encoders

    def minimiser(self, starts=2):
        size = np.dot(self.layout.widths, [len(each) for each in self.covariances])
        fits = [
            minimize(lambda free: self.objective(self.whitened(free)), start, tol=1e-7)
            for start in np.random.default_rng(0).normal(size=(starts, size))
        ]
        return self.whitened(min(fits, key=lambda fit: fit.fun).x)


def solve(blocks, observed, layout, weight):
    encoders = solve_linear_encoders(pair_moments(blocks, observed), layout, weight)
    return [encoder.weights for encoder in encoders]


def assert_optimal(blocks, observed, layout, weight):
    problem = Problem(blocks, observed, layout, weight)
    found, best = solve(blocks, observed, layout, weight), problem.minimiser()
    assert problem.objective(found) == pytest.approx(problem.objective(best), rel=1e-7)
    for ours, theirs, covariance, shared in zip(
        found, best, problem.covariances, layout.shared, strict=True
    ):
        assert_allclose(ours @ covariance @ ours.T, np.eye(len(ours)), atol=1e-9)
        for part in (slice(shared), slice(shared, None)):
            if len(ours[part]):
                assert subspace_angles(ours[part].T, theirs[part].T).max() < 2e-3


@pytest.mark.parametrize("weight", [0.02, 0.3, 30])
def test_encoders_minimise_the_papers_objective(weight):
    assert_optimal(*draw([4, 4, 3]), CodeLayout((2, 2, 2), (1, 1, 0)), weight)


@pytest.mark.parametrize("weight", [0.01, 0.1, 10])
def test_twelve_modalities_reach_a_stationary_point(weight):
    """More shared coordinates than factors, so that the optimum is nearly flat."""
    blocks, observed = draw([8] * 12, rows=400)
    layout = CodeLayout((3,) * 12, (1,) * 12)
    problem = Problem(blocks, observed, layout, weight)
    found = np.vstack(solve(blocks, observed, layout, weight)).ravel()
    for step in 1e-6 * np.random.default_rng(0).normal(size=(3, len(found))):
        up, down = (problem.objective(problem.whitened(found + way)) for way in (step, -step))
        assert abs(up - down) / 2e-6 < 1e-6


def test_modality_narrower_than_the_shared_rank():
    assert_optimal(*draw([4, 4, 1]), CodeLayout((2, 2, 0), (1, 1, 1)), 0.1)


def test_modalities_never_seen_together():
    blocks, observed = draw([3, 3, 3])
    observed[:60, 0] = observed[60:, 2] = False
    assert_optimal(blocks, observed, CodeLayout((1, 1, 1), (1, 1, 1)), 0.1)


@pytest.mark.parametrize("shared", [0, 1])
def test_one_modality_gives_its_principal_components(shared):
    blocks, observed = draw([5])
    (found,) = solve(blocks, observed, CodeLayout((shared,), (2,)), 0.1)
    _, axes = np.linalg.eigh(np.cov(blocks[0][observed[:, 0]].T))
    assert subspace_angles(found.T, axes[:, -len(found) :]).max() < 1e-7


def assert_continuous(blocks, observed, weight):
    layout = CodeLayout((3,) * len(blocks), (2,) * len(blocks))
    rounded = [block.round(10) for block in blocks]
    first, second = (solve(each, observed, layout, weight) for each in (blocks, rounded))
    assert_allclose(np.vstack(first), np.vstack(second), atol=1e-7)


@pytest.mark.parametrize("weight", [0.01, 0.1, 10])
@pytest.mark.parametrize("widths", [[8] * 12, [40] * 3, [8]], ids=["many", "wide", "one"])
def test_rounding_does_not_move_the_encoders(widths, weight):
    assert_continuous(*draw(widths, rows=400), weight)


def test_rounding_does_not_move_a_modality_seen_only_alone():
    blocks, observed = draw([8] * 3)
    observed[:50, 0] = observed[50:, 1:] = False
    assert_continuous(blocks, observed, 0.1)
