"""Neural encoders under differential privacy: the gradient, its sensitivity, and a whole study."""

import numpy as np
import polars as pl
import pytest
import torch
from msgspec.structs import replace
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

from mosaic_client.answers import answer
from mosaic_client.folder import SiteFolder
from mosaic_client.policy import Policy
from mosaic_client.workspace import Workspace
from mosaic_shared.errors import PolicyError, SettingsError
from mosaic_shared.method.features import schema_of
from mosaic_shared.method.neural import network as networks
from mosaic_shared.method.neural.encoder import Branch, NeuralEncoder
from mosaic_shared.method.neural.losses import Batch, Terms
from mosaic_shared.method.neural.network import Network, seeded
from mosaic_shared.method.neural.objective import RowObjective
from mosaic_shared.method.ranks import CodeLayout
from mosaic_shared.model.store import load_model
from mosaic_shared.privacy.noise import study_rho
from mosaic_shared.protocol.private_neural import PrivateNeuralStep
from mosaic_shared.protocol.statistics import flatten
from tests.federation import Consortium
from tests.support import cohort, predictions, write_site, write_sites

NEURAL = ["outcome=died", "encoder=neural", "neural.width=4", "privacy.epsilon=8"]
FRAME = cohort(rows=2000, sites=2)


class Coupling(torch.nn.Linear):
    def forward(self, values):
        return super().forward(values + 100 * values.sum(dim=0))


class Unruly(torch.nn.Linear):
    def forward(self, values):
        if values.max() > 2:
            raise ValueError
        return super().forward(values + torch.rand_like(values)).log()


@pytest.fixture(scope="module")
def consortium(tmp_path_factory):
    folder = tmp_path_factory.mktemp("neural")
    data = write_sites(FRAME, folder / "data")
    consortium = Consortium(data, folder / "run", *NEURAL, "loss.supervised=0.3")
    consortium.queries = [request.query for request, _ in consortium.run().rounds()]
    return consortium


@pytest.fixture
def query(consortium):
    return next(each for each in consortium.queries if isinstance(each, PrivateNeuralStep))


def workspace(consortium, frame, folder):
    data = write_site(frame.with_columns(split=pl.lit("train")), folder / "data")
    (folder / "site").mkdir()
    return Workspace(data, SiteFolder(folder / "site"), consortium.study, Policy())


def scrambled(query, scale, module=None):
    """Random weights, and a layout in which two modalities share."""
    layout, rng = CodeLayout((2, 2, 0), (1, 2, 2)), np.random.default_rng(0)
    branches = (Branch(4), Branch(4, module), Branch(4))
    architecture = replace(query.architecture, layout=layout, branches=branches)
    weights = tuple(scale * rng.normal(size=len(w)) for w in Network(architecture).weights())
    forms = tuple(rng.normal(size=(width, width)) for width in layout.widths)
    objective = replace(query.objective, alignment=np.ones((3, 3)), orthogonality=forms)
    return replace(query, architecture=architecture, weights=weights, objective=objective)


def test_the_unclipped_gradient_is_that_of_the_pooled_objective(consortium, query, tmp_path):
    query, frame, settings = scrambled(query, 0.3), FRAME.head(120), consortium.study.settings
    pooled, *sites = (
        workspace(consortium, part, tmp_path / str(index))
        for index, part in enumerate([frame, *frame.partition_by("site")])
    )
    network, loss = Network(query.architecture).load(query.weights), settings.loss
    rows = pooled.shareable(schema_of(query.features))
    batch = Batch.of(rows, query.features, query.outcome, torch.device("cpu"))
    terms = Terms.of(network, batch, settings)
    with torch.no_grad():
        sums = Terms.of(network, batch, settings).sums(batch)
    excess = [m / n - torch.eye(len(m)) for m, n in zip(terms.moments, sums.present, strict=True)]
    (
        loss.alignment * (torch.tensor(sums.per_pair(network.layout)) * terms.alignment).sum()
        + loss.orthogonality * sum(each.square().sum() for each in excess) / 3
        + loss.reconstruction * (torch.tensor(sums.per_modality) * terms.reconstruction).sum()
        + loss.supervised * terms.deviance / sums.labelled
    ).backward()
    layers = [t.encoder for t in network.towers] + [t.decoder for t in network.towers]
    expected = [np.column_stack([each.bias.grad, each.branch_weight.grad]) for each in layers]

    objective = RowObjective.of(sums, sums.excess_moments(), network.layout, loss, 1, True)
    query = replace(query, objective=objective, gradient_radius=1e6)
    total = sum(flatten(answer(query, site).gradients) for site in sites)
    assert_allclose(1e6 * total, flatten((*expected, network.head["coef"].grad)), 1e-3, 1e-4)


@pytest.mark.parametrize("module", [None, Coupling, Unruly])
def test_no_patient_moves_the_answer_beyond_the_sensitivity(
    consortium, query, tmp_path, monkeypatch, module
):
    built_in = networks._hidden_layers
    monkeypatch.setattr(
        networks, "_hidden_layers", lambda n, b: module(n, b.width) if b.module else built_in(n, b)
    )
    rng, others = np.random.default_rng(1), FRAME.head(20).with_columns(patient="id")
    without, moves = workspace(consortium, others, tmp_path / "without"), []
    neighbours = []
    for count, size in [(1, 1.0), (1, 9e29), (40, -1e9), (40, 9e29)]:
        patient = (
            FRAME.drop_nulls()
            .sample(count, seed=count)
            .with_columns(
                *(pl.lit(size * rng.choice([-1, 1])).alias(c) for c in ("age", "crp", "volume")),
                id=pl.Series([f"a{index}" for index in range(count)]),
                patient=pl.lit("a"),
            )
        )
        frame = pl.concat([patient, others])
        neighbours.append(workspace(consortium, frame, tmp_path / f"{count}_{size}"))
    for scale, radius in [(0.3, 1e-3), (0.3, 30.0), (30.0, 1.0), (1e12, 1.0), (1e38, 1.0)]:
        asked = scrambled(query, scale, module and "own")
        asked = replace(asked, gradient_radius=radius, moment_radius=radius)
        before = flatten(answer(asked, without))
        assert len(before) == len(flatten(asked.zeros()))
        moves += [np.linalg.norm(flatten(answer(asked, site)) - before) for site in neighbours]
    assert np.max(moves) <= query.sensitivity * (1 + 1e-9)
    assert module is Unruly or np.max(moves) > 0.99 * query.sensitivity


@pytest.mark.parametrize("module", [Coupling, Unruly])
def test_an_installed_module_encodes_each_row_alone(monkeypatch, module):
    monkeypatch.setattr(networks, "_hidden_layers", lambda n, b: module(n, b.width))
    rng, branch = np.random.default_rng(0), Branch(2, "own")
    shapes = networks.Residual(3, 2, branch).state_dict()
    parameters = {name: rng.random(value.shape) for name, value in shapes.items()}
    encoder, values = NeuralEncoder(branch, parameters, np.zeros(2)), 2 * rng.normal(size=(20, 3))
    assert_allclose(encoder.encode(values)[5:], encoder.encode(values[5:]))


def test_the_policy_sees_a_module_that_only_the_query_names(consortium, query):
    architecture = replace(query.architecture, branches=(Branch(4, "own"),) * 3)
    with pytest.raises(PolicyError, match="'own'"):
        Policy().check(consortium.study, replace(query, architecture=architecture))


def test_a_study_keeps_to_its_budget_and_predicts(consortium):
    hospital, model = consortium.hospitals[0], consortium.out / "model"
    spends = [line.event.spend for line in hospital.folder.ledger.verified()[1]]
    spent = sum(each.rho for each in spends if each and each.side == "training")
    assert 0.99 < spent / study_rho(consortium.study.settings.privacy) <= 1 + 1e-9
    encoders = load_model(model).first_stage.design.representation.encoders
    assert any(each.parameters["branch_weight"].any() for each in encoders)
    died = FRAME.filter(site="site00")["died"].to_numpy()
    risks, known = predictions(model, consortium.data / "site00"), ~np.isnan(died)
    assert roc_auc_score(died[known], risks[known]) > 0.7


@pytest.mark.parametrize("setting", ["loss.align_by=contrastive", "neural.start=random"])
def test_what_cannot_be_private_is_refused_before_any_round(consortium, tmp_path, setting):
    refused = Consortium(consortium.data, tmp_path, *NEURAL, setting)
    with pytest.raises(SettingsError, match=setting):
        refused.run()
    assert not refused.grid.sent


def test_seeding_does_not_start_cuda(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    monkeypatch.setattr(torch.cuda, "get_rng_state", lambda *_: pytest.fail("CUDA was started"))
    with seeded(0):
        pass
