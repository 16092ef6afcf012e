"""The tests that decide whether a small site grows trees."""

import numpy as np
import pytest

from mosaic_shared.method.residual_tests import DIFFUSE_SCORE, _products_agree, has_structure

EFFECTS = {
    "step": lambda x: x[:, 0] > 1.5,
    "zigzag": lambda x: np.floor(2 * x[:, 0]) % 2,
    "one product": lambda x: x[:, 0] * x[:, 1],
    "many products": lambda x: (x[:, :10] * x[:, 10:20]).sum(axis=1),
    "many slopes": lambda x: x.sum(axis=1),
}


def sample(seed):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(600, 30)), rng.normal(size=600), rng


@pytest.mark.parametrize("effect", EFFECTS)
def test_each_kind_of_effect_is_found(effect):
    for seed in range(5):
        inputs, noise, _ = sample(seed)
        signal = EFFECTS[effect](inputs)
        assert has_structure(inputs, noise + 0.6 * signal / signal.std())


def test_an_effect_of_a_missing_cell_is_found():
    inputs, noise, rng = sample(0)
    inputs[missing := rng.random(600) < 0.2, 3] = np.nan
    assert has_structure(inputs, noise + missing)


def test_noise_seldom_passes():
    passed = 0
    for seed in range(60):
        inputs, noise, rng = sample(seed)
        inputs[rng.random(600) < 0.3, :10] = np.nan
        passed += has_structure(inputs, noise)
    assert passed <= 12


@pytest.mark.filterwarnings("error")
def test_empty_and_constant_columns_say_nothing():
    inputs, noise, _ = sample(0)
    assert not has_structure(inputs, np.full(600, 0.25))
    inputs[:, :15], inputs[:, 15:] = np.nan, 7.0
    assert not has_structure(inputs, noise)


def test_the_test_of_products_decides_as_the_sum_over_all_pairs_of_rows_does():
    rng, decisions = np.random.default_rng(0), []
    for _ in range(40):
        x = rng.normal(size=(rng.integers(50, 450), 10))
        residual = rng.normal(size=len(x)) + 0.5 * rng.random() * x[:, 0] * x[:, 1]
        residual -= residual.mean()
        likeness = (x @ np.linalg.solve(x.T @ x / len(x) + np.eye(10), x.T)) ** 2
        terms = (np.outer(residual, residual) * (likeness - likeness.mean()))[
            np.triu_indices(len(x), 1)
        ]
        decisions.append(terms.sum() / np.linalg.norm(terms) > DIFFUSE_SCORE)
        assert _products_agree(x, residual) == decisions[-1]
    assert 5 < sum(decisions) < 35
