"""Pairwise moments against NumPy on the rows."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.shared.method.studies import pair_moments


@pytest.fixture
def rows():
    """Missingness depends on the values, and the first and last modalities never meet."""
    rng = np.random.default_rng(0)
    values = 3 + rng.normal(size=(200, 9)) @ rng.normal(size=(9, 9))
    high = values[:, 2] > 3
    return np.hsplit(values, [2, 6]), np.column_stack([high, rng.random(200) < 0.7, ~high])


def assert_moments_of(moments, blocks, observed):
    centred = [x - x[seen].mean(axis=0) for x, seen in zip(blocks, observed.T, strict=True)]
    for m, k in product(range(3), repeat=2):
        both = observed[:, m] & observed[:, k]
        left, right, count = centred[m][both], centred[k][both], max(both.sum(), 1)
        assert moments.counts[m, k] == both.sum()
        assert_allclose(moments.shift[m][k], left.sum(axis=0) / count, atol=1e-10)
        assert_allclose(moments.own[m][k], left.T @ left / count, atol=1e-10)
        assert_allclose(moments.cross[m][k], left.T @ right / count, atol=1e-10)


def test_moments_are_those_of_the_co_observed_rows(rows):
    assert_moments_of(pair_moments(*rows), *rows)


def test_mapping_moments_is_mapping_rows(rows):
    blocks, observed = rows
    maps = [np.random.default_rng(1).normal(size=(2, block.shape[1])) for block in blocks]
    mapped = [block @ matrix.T for block, matrix in zip(blocks, maps, strict=True)]
    assert_moments_of(pair_moments(*rows).through(maps), mapped, observed)


def test_correlation_is_pearsons(rows):
    blocks, observed = rows
    both = observed[:, 0] & observed[:, 1]
    expected = np.corrcoef(blocks[0][both].T, blocks[1][both].T)[:2, 2:]
    assert_allclose(pair_moments(*rows).correlation(0, 1), expected, atol=1e-10)
