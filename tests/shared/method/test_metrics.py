"""Metrics from summed tallies, against scikit-learn on the pooled rows."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics as oracle

from mosaic_shared.evaluation.metrics import Tally
from mosaic_shared.method.outcome import Outcome
from mosaic_shared.protocol.statistics import add


def over_two_sites(outcome, target, score):
    parts = slice(100), slice(100, None)
    return add(Tally.of(outcome, target[part], score[part]) for part in parts).metrics(outcome)


@pytest.mark.parametrize("tied", [False, True])
def test_binary_metrics(tied):
    rng = np.random.default_rng(0)
    score = rng.normal(-1, 2, 1000).round(0 if tied else 12)
    target = rng.binomial(1, expit(score)).astype(float)
    found = over_two_sites(Outcome("binomial"), target, score)
    assert found.rows == 1000
    assert found.auroc == pytest.approx(oracle.roc_auc_score(target, score), abs=5e-4)
    assert found.log_loss == pytest.approx(oracle.log_loss(target, expit(score)))


def test_gaussian_metrics_are_in_the_outcomes_units():
    rng = np.random.default_rng(0)
    prediction = rng.normal(52, 8, 300)
    y = rng.normal(prediction, 5)
    outcome = Outcome("gaussian", centre=50, scale=10)
    found = over_two_sites(outcome, (y - 50) / 10, (prediction - 50) / 10)
    assert found.mse == pytest.approx(oracle.mean_squared_error(y, prediction))
    assert found.r2 == pytest.approx(oracle.r2_score(y, prediction))
