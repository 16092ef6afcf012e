"""What every neural method must do, and the trainer they share."""

from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from mosaic_baselines import trainer
from mosaic_baselines.layers import sub_mask
from mosaic_baselines.task import Task

NAMES = ["m3care", "medfuse", "shaspec", "if_mmin", "tfr_net", "corrkd"]
FAMILIES = ["gaussian", "binomial", "poisson", "multiclass"]


def incomplete(family, n=40):
    rng = np.random.default_rng(0)
    x = tuple(rng.normal(size=(n, width)) for width in (3, 1, 4))
    observed = rng.random((n, 3)) < 0.8
    observed[np.arange(n), rng.integers(3, size=n)] = False
    y = rng.integers(2 if family == "binomial" else 3, size=n).astype(float)
    return Task(x, observed, y, np.zeros(n, int), family, 3 * (family == "multiclass"))


def overwritten(task, value):
    x = tuple(np.where(task.observed[:, [m]], x, value) for m, x in enumerate(task.x))
    return replace(task, x=x)


@pytest.fixture
def brief(monkeypatch):
    stop = trainer.early_stop
    monkeypatch.setattr(trainer, "early_stop", lambda *given: stop(*given[:3], rounds=1))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("name", NAMES)
def test_needs_no_complete_case_and_reads_no_absent_block(brief, name, family):
    task = overwritten(incomplete(family), np.nan)
    predict = import_module(f"mosaic_baselines.{name}").METHOD.fit(task, task, 0)
    mean = predict(task)
    assert mean.shape == ((40, 3) if family == "multiclass" else (40,))
    assert np.isfinite(mean).all()
    assert_array_equal(predict(replace(overwritten(task, 1e6), y=task.y * np.nan)), mean)
    assert_allclose(predict(task.take(np.arange(3))), mean[:3], atol=1e-4)


def test_a_fit_depends_on_its_seed_alone(brief):
    task, fit = incomplete("gaussian"), import_module("mosaic_baselines.shaspec").METHOD.fit
    first, again, other = (fit(task, task, seed)(task) for seed in (0, 0, 1))
    assert_array_equal(first, again)
    assert not np.allclose(first, other)


def test_tuning_keeps_the_best_within_the_budget():
    assert trainer.tune(lambda loss: (loss, loss), [3.0, 2.0, 1.0], seed=0) == 2.0


def test_sub_masking_leaves_a_modality_and_adds_none():
    with trainer.seeded(0):
        observed = torch.rand(500, 3) < 0.6
        visible = sub_mask(observed)
    assert not (visible & ~observed).any()
    assert torch.equal(visible.any(1), observed.any(1))
    assert (visible != observed).any()
