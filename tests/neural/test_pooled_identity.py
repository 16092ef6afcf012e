"""Federated training against Eqs. (2.4) to (2.7), written out on the pooled rows."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest
import torch
from msgspec.structs import astuple
from numpy.testing import assert_allclose, assert_array_equal

from tests.neural.studies import UNALTERED_ROWS, recorded
from tests.support import blank, cohort

MODALITIES = {
    "history": ["age", "smoker"],
    "labs": ["crp", "sodium", "urea", "albumin"],
    "scan": ["volume", "density"],
}
AVERAGINGS, RATE, WIDTH = 4, 0.05, 5
PLAIN_DESCENT = [
    *UNALTERED_ROWS,
    "ranks.shared=1",
    "ranks.specific=1",
    "neural.exact=true",
    "neural.optimiser=sgd",
    "neural.local_steps=1",
    "neural.batch_size=1000",
    "neural.momentum=0",
    "neural.validation_fraction=0",
    f"neural.averagings={AVERAGINGS}",
    f"neural.learning_rate={RATE}",
    f"neural.width={WIDTH}",
]
WEIGHTS = {"alignment": 1.0, "orthogonality": 0.7, "reconstruction": 0.3, "supervised": 0.0}


def unlike_sites():
    shift = pl.col("site").replace_strict({"site00": -1.0, "site01": 0.0, "site02": 1.5})
    frame = cohort(rows=240).with_columns(
        pl.col("age") + 10 * shift, pl.col("sodium") - 4 * shift, pl.col("density") + shift
    )
    return blank(frame, MODALITIES["scan"], pl.col("site") == "site01")


def residual_network(vector, x, outputs):
    """Apply the network whose weights begin `vector`. Give its output and the other weights."""
    inputs = x.shape[1]
    sizes = [outputs * inputs, outputs, outputs * WIDTH, WIDTH * inputs, WIDTH]
    linear, bias, top, hidden, hidden_bias = vector[: sum(sizes)].split(sizes)
    units = x @ hidden.view(WIDTH, inputs).T + hidden_bias
    branch = (units * units.sigmoid()) @ top.view(outputs, WIDTH).T * 2 / WIDTH**0.5
    return x @ linear.view(outputs, inputs).T + bias + branch, vector[sum(sizes) :]


def pooled_terms(weights, frame, state, outcome):
    """The three terms of Eq. (2.7) and the mean deviance, for codes of one U and one V."""
    codes, seen, orthogonality, reconstruction = [], [], [], []
    for features, vector in zip(state.features, weights[:-1], strict=True):
        cells = frame.select(list(features.modality.columns)).to_numpy()
        x, m = torch.tensor(features.values(cells)), torch.tensor(~np.isnan(cells).all(axis=1))
        w, decoder = residual_network(vector, x, 2)
        rebuilt, _ = residual_network(decoder, w, x.shape[1])
        orthogonality.append((w[m].T @ w[m] / m.sum() - torch.eye(2)).square().sum())
        reconstruction.append((x - rebuilt)[m].square().sum(dim=1).mean())
        codes.append(w * m[:, None])
        seen.append(m)
    alignment = [
        (codes[a][:, 0] - codes[b][:, 0])[seen[a] & seen[b]].square().mean()
        for a, b in combinations(range(len(codes)), 2)
    ]
    shared = sum(w[:, 0] for w in codes) / sum(seen)
    fused = torch.column_stack([torch.ones(len(frame)), shared, *(w[:, 1] for w in codes)])
    y = torch.tensor(state.outcome.target(frame[outcome].cast(float).to_numpy()))
    y, score = y[~y.isnan()], (fused @ weights[-1])[~y.isnan()]
    if outcome == "died":
        deviance = -2 * torch.where(y == 1, score.sigmoid(), 1 - score.sigmoid()).log()
    else:
        deviance = (y - score).square()
    means = [sum(terms) / len(terms) for terms in (alignment, orthogonality, reconstruction)]
    return torch.stack([*means, deviance.mean()])


@pytest.mark.parametrize(
    ("outcome", "changes"),
    [
        pytest.param("y", {}, id="eq-2.7"),
        pytest.param("y", {"supervised": 0.5}, id="supervised-continuous"),
        pytest.param("died", {"supervised": 0.5}, id="supervised-binary"),
        pytest.param("y", {"alignment": 0}, id="no-alignment"),
        pytest.param("y", {"orthogonality": 0}, id="no-orthogonality"),
        pytest.param("y", {"reconstruction": 0}, id="no-reconstruction"),
    ],
)
def test_federated_training_is_pooled_gradient_descent(tmp_path, outcome, changes):
    frame, lambdas = unlike_sites(), WEIGHTS | changes
    overrides = [f"outcome={outcome}", *(f"loss.{term}={w}" for term, w in lambdas.items())]
    states, results = recorded(frame, tmp_path, *PLAIN_DESCENT, *overrides, modalities=MODALITIES)
    assert len(states) == AVERAGINGS + 1

    pooled = frame.filter(split="train")
    weights = [torch.tensor(part, requires_grad=True) for part in states[0].weights]
    for step, (state, reported) in enumerate(zip(states, results.loss_curve, strict=True)):
        for federated, central in zip(state.weights, weights, strict=True):
            assert_allclose(federated, central.detach(), atol=5e-6)
        terms = pooled_terms(weights, pooled, state, outcome)
        total = terms @ terms.new_tensor(list(lambdas.values()))
        expected = [
            *terms[:3].tolist(),
            terms[3].item() * bool(lambdas["supervised"]),
            total.item(),
        ]
        assert_allclose(astuple(reported.training), expected, rtol=1e-4, atol=1e-5)
        rate = RATE * (1 + np.cos(np.pi * step / AVERAGINGS)) / 2
        gradients = torch.autograd.grad(total, weights)
        weights = [w - rate * gradient for w, gradient in zip(weights, gradients, strict=True)]

    for first, last in zip(states[0].weights[:-1], states[-1].weights[:-1], strict=True):
        assert np.abs(last - first).max() > 1e-3


def test_nothing_moves_with_every_term_off(tmp_path):
    states, _ = recorded(cohort(rows=150), tmp_path, *(f"loss.{term}=0" for term in WEIGHTS))
    assert_array_equal(np.concatenate(states[-1].weights), np.concatenate(states[0].weights))
