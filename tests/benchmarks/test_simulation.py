from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import ortho_group

from benchmarks.simulation import (
    PATTERNS,
    Population,
    UnlikeSites,
    balanced_mse,
    recovery_error,
    write_sites,
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_only_matching_specific_coordinates_correlate(rng):
    latent = Population.draw(rng, rho=0.6).sample(rng, 20_000).latent
    expected = [
        [1 if i == j else 0.6 * (min(i, j) >= 5 and i % 5 == j % 5) for j in range(20)]
        for i in range(20)
    ]
    assert_allclose(np.cov(latent.T), expected, atol=0.04)


def test_linear_modality_unmixes_to_its_latent_blocks(rng):
    population = Population.draw(rng)
    sample = population.sample(rng, 500, q=1)
    sources = sample.x[1] @ population.rotation[1] / population.scale[1]
    assert_allclose(sources[:, :10], sample.latent[:, np.r_[:5, 10:15]], atol=1e-10)
    assert sources[:, 10:].std() == pytest.approx(1, abs=0.03)


def test_nonlinear_regime_warps_the_linear_one(rng):
    population = Population.draw(rng)
    linear, warped = (
        replace(population, regime=regime).sample(np.random.default_rng(1), 50, q=1).x[2]
        for regime in ("linear", "nonlinear")
    )
    assert_allclose(warped, linear + 2 * np.tanh(linear @ population.warp[2].T))


def test_missing_modalities_and_labels(rng):
    sample = Population.draw(rng).sample(rng, 1000, unlabelled=9000, q=0.2)
    assert sample.observed.any(axis=1).all()
    assert_allclose(sample.observed.mean(axis=0), 0.2 + 0.8**3 / 3, atol=0.02)
    assert_array_equal(np.isnan(sample.x[0]).all(axis=1), ~sample.observed[:, 0])
    assert_array_equal(np.isnan(sample.y), np.arange(10_000) >= 1000)


def test_unlike_sites(rng):
    unlike = UnlikeSites.draw(rng)
    sample = Population.draw(rng).sample_unlike(rng, unlike, 18_000)
    assert_allclose(np.bincount(sample.site) / 1000, [1, 1, 2, 2, 4, 8], rtol=0.1)
    lacking = [(~sample.observed[sample.site == k].any(axis=0)).sum() for k in range(6)]
    assert sorted(lacking) == [0, 0, 0, 0, 1, 1]
    assert_allclose(sample.latent[sample.site == 5].mean(axis=0), unlike.shifts[5], atol=0.05)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_best_prediction_leaves_nothing_to_explain(rng, family):
    population = Population.draw(rng, rho=0.6)
    sample = population.balanced_test(rng, 8000, UnlikeSites.draw(rng), family=family)
    best = population.best_prediction(sample)
    for pattern in PATTERNS:
        rows = (sample.observed == pattern).all(axis=1)
        assert rows.sum() == 8000
        seen = sample.latent[:, np.repeat([True, *pattern], 5)]
        known = np.column_stack([seen, best, np.eye(6)[sample.site]])
        moments = (known * (sample.y - best)[:, None])[rows]
        assert (abs(moments.mean(axis=0)) < 4.5 * moments.std(axis=0) / 8000**0.5).all()


def test_balanced_mse_weighs_patterns_equally(rng):
    sample = Population.draw(rng).sample(rng, 2000, unlabelled=100)
    complete = sample.observed.all(axis=1)
    assert balanced_mse(sample, sample.y + complete) == pytest.approx(1 / 7)
    assert balanced_mse(sample, 2.0 * complete, np.zeros(2100)) == pytest.approx(4 / 7)


def test_recovery_error_forgives_rotation_and_shift_but_not_scale(rng):
    truth = rng.normal(size=(5000, 5))
    moved = truth @ ortho_group.rvs(5, random_state=rng) + 3
    assert recovery_error(moved, truth) < 1e-10
    assert recovery_error(1.5 * moved, truth) == pytest.approx(0.5, abs=0.01)


def test_written_sites_read_back_exactly(rng, tmp_path):
    sample = Population.draw(rng).sample_unlike(rng, UnlikeSites.draw(rng), 400, unlabelled=100)
    write_sites(sample, tmp_path)

    def read(name):
        return pl.concat(pl.read_csv(path) for path in tmp_path.glob(f"site*/{name}")).sort("id")

    assert len(list(tmp_path.glob("site*/m?.csv"))) == 6 * 3 - 2
    assert_array_equal(read("labels.csv")["y"].to_numpy(), sample.y)
    table, rows = read("m3.csv"), np.flatnonzero(sample.observed[:, 2])
    assert table.columns == ["id", *(f"x{j:02d}" for j in range(40))]
    assert table["id"].to_list() == [f"p{row:06d}" for row in rows]
    assert_array_equal(table.drop("id").to_numpy(), sample.x[2][rows])
