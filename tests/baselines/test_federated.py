"""The defining mechanisms of FedAvg, FedProx and site-alone."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

from mosaic_baselines import federated, site_alone, trainer
from mosaic_baselines.federated import Site, ZeroFilled, average_round
from mosaic_baselines.task import Task

RATE = 0.1


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    monkeypatch.setattr(trainer, "MAX_STEPS", 20)


def draw(family="gaussian", seed=0, n=150):
    """Two unequal sites, and no complete case."""
    rng = np.random.default_rng(seed)
    x = tuple(rng.normal(size=(n, 2)) for _ in range(3))
    eta = 0.7 * sum(x)[:, 0]
    y = {
        "gaussian": 50 + 10 * eta,
        "binomial": eta > 0,
        "poisson": rng.poisson(np.exp(eta)),
        "multiclass": np.digitize(eta, [-0.5, 0.5]),
    }[family]
    observed, site = np.arange(3) != rng.integers(3, size=(n, 1)), (np.arange(n) % 3 == 0) * 1
    return Task(x, observed, y.astype(float), site, family, 3 * (family == "multiclass"))


@pytest.mark.parametrize(("n_sites", "steps", "mu"), [(2, 1, 0.0), (1, 3, 0.5)])
def test_round_is_pooled_gradient_descent_with_a_proximal_pull(monkeypatch, n_sites, steps, mu):
    monkeypatch.setattr(federated, "DROPOUT", 0.0)
    task = draw(n=90)
    problem = trainer.Problem.of(task)
    network = ZeroFilled(problem)
    start, pooled = copy.deepcopy(network), copy.deepcopy(network)
    for _ in range(steps):
        pooled.zero_grad()
        pooled.loss(problem.rows(task), 0).backward()
        for weight, anchor in zip(pooled.parameters(), start.parameters(), strict=True):
            weight.data -= RATE * (weight.grad + mu * (weight.data - anchor.data))

    local = [problem.rows(task.take(task.site % n_sites == site)) for site in range(n_sites)]
    sites = [Site(network, rows, lambda n: torch.optim.SGD(n.parameters(), RATE)) for rows in local]
    average_round(network, sites, steps, mu)
    torch.testing.assert_close(network.state_dict(), pooled.state_dict())


def test_fedprox_without_its_pull_is_fedavg(monkeypatch):
    monkeypatch.setattr(federated, "RATES", [federated.RATE])
    monkeypatch.setattr(federated, "PROXIMAL_WEIGHTS", [0.0])
    train, held = draw(), draw(seed=1)
    average, proximal = (m.fit(train, held, 0) for m in (federated.FEDAVG, federated.FEDPROX))
    assert_array_equal(average(held), proximal(held))


def test_site_alone_ignores_other_sites_rows():
    tasks, test = (draw(), draw(seed=1)), draw(seed=2)
    shifted = [replace(task, y=task.y + 100 * task.site) for task in tasks]
    before, after = (site_alone.fit(*pair, 0)(test) for pair in (tasks, shifted))
    assert_array_equal(before == after, test.site == 0)


def test_site_alone_serves_sites_short_of_rows():
    train, test = draw(), draw(seed=2)
    train.site[0], test.site[:2] = 5, (5, 9)
    held = draw(seed=1)
    assert np.isfinite(site_alone.fit(train, held.take(held.site == 0), 0)(test)).all()


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "multiclass"])
@pytest.mark.parametrize("method", [federated.FEDAVG, federated.FEDPROX, site_alone.METHOD])
def test_learns_without_complete_cases_and_never_reads_absent_blocks(method, family):
    predict, test = method.fit(draw(family), draw(family, 1), 0), draw(family, 2)
    x = tuple(np.where(test.observed[:, [m]], block, np.nan) for m, block in enumerate(test.x))
    prediction = predict(test)
    assert_array_equal(predict(replace(test, x=x, y=test.y * np.nan)), prediction)
    score = prediction @ np.arange(3) if test.classes else prediction
    assert np.corrcoef(score, test.y)[0, 1] > 3 / np.sqrt(len(test))
