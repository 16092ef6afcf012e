"""Each neural method's defining mechanism."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from mosaic_baselines import corrkd, if_mmin, m3care, medfuse, shaspec, tfr_net, trainer
from mosaic_baselines.layers import Encoders, mlp
from mosaic_baselines.task import Task


@pytest.fixture(autouse=True)
def seeded():
    with trainer.seeded(0):
        yield


def cohort(correlated=True, n=600):
    """A problem, training rows and held-out rows, with three complete modalities."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=(3, n, 3))
    x = tuple(z[0 if correlated else m] @ rng.normal(0, 0.6, (3, 4)) for m in range(3))
    task = Task(x, np.ones((n, 3), bool), z[0, :, 0], np.zeros(n, int), "gaussian")
    problem = trainer.Problem.of(task)
    rows = problem.rows(task)
    return problem, rows.take(slice(100, None)), rows.take(slice(100))


def trained(network, rows, steps=60):
    trainer.descend(network, trainer.adam(network, 1e-2), trainer.batches(rows, 64), steps)
    return network.eval()


def without_second(rows):
    return rows.observed & torch.tensor([True, False, True])


def test_m3care_fills_from_a_rows_own_cluster():
    problem, rows, _ = cohort()
    cluster = torch.arange(len(rows)) % 2
    rows = replace(rows, x=0.1 * rows.x + (4.0 * cluster - 2)[:, None])
    network = m3care.M3Care(problem, rows).eval()
    query = rows.take(slice(2))
    observed = query.observed & torch.tensor([True, False, False])
    filled = network.fill(query.x, observed)[0][:, 1]
    h = network.encoders(rows.x, rows.observed)
    donors = network.second(network.first(h).relu())[:, 1]
    centres = torch.stack([donors[cluster == k].mean(0) for k in (0, 1)])
    assert torch.cdist(filled, centres).argmin(1).tolist() == [0, 1]

    network.bank.x[network.bank.x[:, 0] < 0, 4:8] += 1
    moved = (network.fill(query.x, observed)[0][:, 1] - filled).norm(dim=1)
    assert moved[0] > 0.05 and moved[1] < moved[0] / 100


def test_medfuse_skips_an_absent_modality():
    problem, rows, _ = cohort()
    network = medfuse.MedFuse(problem, Encoders(problem.widths)).eval()
    observed, lstm = without_second(rows), network.lstm
    first, _, third = (network.encoders(rows.x, observed) + network.kind).unbind(1)

    def unrolled(*tokens):
        h = c = torch.zeros_like(first)
        for token in tokens:
            gates = F.linear(token, lstm.weight_ih_l0, lstm.bias_ih_l0)
            i, f, g, o = (gates + F.linear(h, lstm.weight_hh_l0, lstm.bias_hh_l0)).chunk(4, 1)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            h = o.sigmoid() * c.tanh()
        return network.head(h)

    output = network(rows.x, observed)
    assert_close(output, unrolled(first, third))
    assert not torch.allclose(output, unrolled(first, 0 * first, third), atol=1e-3)
    output.sum().backward()
    assert [bool(s.weight.grad.any()) for s in network.encoders.stems.maps] == [True, False, True]


def test_shaspec_aligns_shared_features_and_fills_with_their_mean():
    problem, rows, test = cohort()
    network, unaligned = (trained(shaspec.ShaSpec(problem, w), rows) for w in (0.1, 0.0))
    shared, specific = network.shared(test.x), network.specific(test.x, test.observed)
    slots = network.slots(shared, specific, without_second(test))
    assert torch.equal(slots[:, 1], (shared[:, 0] + shared[:, 2]) / 2)

    def spread(r):
        return (r - r.roll(1, 1)).abs().mean() / (r - r.roll(1, 0)).abs().mean()

    assert spread(shared) < 0.8 * spread(unaligned.shared(test.x))
    assert (network.classifier(specific).argmax(2) == torch.arange(3)).float().mean() > 0.6


def test_if_mmin_imagines_the_frozen_teachers_embedding():
    problem, rows, test = cohort()
    teacher = trained(if_mmin.Teacher(problem), rows, 20)
    target = teacher.features(test.x, test.observed)[0][:, 1]
    errors = []
    for weight in (1.0, 0.0):
        student = trained(if_mmin.Student(teacher, 1.0, weight), rows)
        specific, invariant = student.features(test.x, without_second(test))
        imagined, codes = student.imagine(specific, invariant)
        errors.append(F.mse_loss(imagined[:, 1], target))
        assert_close(student.teacher.state_dict(), teacher.features.state_dict(), rtol=0, atol=0)
        assert (codes != student.imagine(specific, 0 * invariant)[1]).any(2).all()
    assert errors[0] < target.var(0).mean() < errors[1]


@pytest.mark.parametrize(("correlated", "across"), [(True, True), (False, True), (True, False)])
def test_tfr_net_rebuilds_a_block_from_the_others(correlated, across):
    problem, rows, test = cohort(correlated)
    network = tfr_net.TFRNet(problem)
    if not across:
        network.across.forward = lambda tokens, allowed: tokens
    features = trained(network, rows, 90).attend(test.x, without_second(test))
    block = test.x[:, 4:8]
    share = F.mse_loss(network.reconstruct(features)[:, 4:8], block) / block.var(0).mean()
    assert share < 0.7 if correlated and across else share > 0.9
    assert network.reconstruction_loss(features, test.x, ~test.observed) == 0


def test_corrkd_terms_match_plain_loops():
    s, t = torch.randn(2, 5, 3)
    labels, critic, rows = torch.tensor([0, 2, 2, 0, 2]), mlp(6, 1), range(5)
    gap = [[(a / a.norm() - b / b.norm()).norm() for b in t] for a in s]
    pull = sum(gap[i][i] ** 2 for i in rows) / 5
    push = sum(max(1.2 - gap[i][j], 0) ** 2 for i in rows for j in rows if i != j) / 20
    assert_close(corrkd.sample_contrast(s, t, 1.2), pull + push)

    def cosine(h, i, k):
        return F.cosine_similarity(h[i], h[labels == k].mean(0), dim=0)

    loop = sum((cosine(s, i, k) - cosine(t, i, k)) ** 2 for i in rows for k in (0, 2)) / 10
    assert_close(corrkd.prototype_gap(s, t, labels), loop)
    assert corrkd.prototype_gap(t, t, labels) == 0

    def chance(i, j):
        return critic(torch.cat([s[i], t[j]]))[0].sigmoid()

    loop = -sum(chance(i, i).log() + (1 - chance(i, i - 1)).log() for i in rows) / 5
    assert_close(corrkd.response_loss(critic, s, t), loop)


def test_corrkd_student_finds_its_teachers_embedding():
    problem, rows, test = cohort()
    teacher = trained(corrkd.Backbone(problem, rows), rows, 20)
    target, labels = teacher.embed(test.x, test.observed), teacher.labels(test.y)
    hits = []
    for weight in (0.0, 1.0):
        student = trained(corrkd.Student(teacher, 0.6, weight), rows)
        h = student.backbone.embed(test.x, without_second(test))
        nearest = (F.normalize(h) @ F.normalize(target).T).argmax(1)
        hits.append((nearest == torch.arange(len(test))).sum())
    assert hits[1] > hits[0]
    ours = corrkd.decouple(student.backbone.logits(h), labels)
    theirs = corrkd.decouple(teacher.logits(target), labels)
    for critic, a, b in zip(student.critics, ours, theirs, strict=True):
        assert critic(torch.cat([a, b], 1)).mean() > critic(torch.cat([a, b.roll(1, 0)], 1)).mean()
