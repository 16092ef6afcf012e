from itertools import combinations

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from mosaic.config import resolve_settings
from mosaic_shared.method.neural.encoder import Architecture, Branch
from mosaic_shared.method.neural.losses import Batch, Terms
from mosaic_shared.method.neural.network import Network, seeded
from mosaic_shared.method.ranks import CodeLayout


def info_nce(first, second, temperature):
    total = 0.0
    for anchors, candidates in [(first, second), (second, first)]:
        for anchor, match in zip(anchors, candidates, strict=True):
            nearness = [np.exp(-((anchor - each) ** 2).sum() / temperature) for each in candidates]
            total += ((anchor - match) ** 2).sum() / temperature + np.log(sum(nearness))
    return total / 2


@pytest.mark.parametrize("temperature", [0.5, 2.0])
@torch.no_grad()
def test_contrastive_alignment_matches_a_plain_loop(temperature):
    inputs, rows = (3, 4, 5), 12
    with seeded(1):
        network = Network(Architecture(inputs, CodeLayout((2, 2, 2), (1, 1, 0)), (Branch(4),) * 3))
        observed = torch.rand(rows, 3) < 0.7
        observed[:, 2] = ~observed[:, 1]  # a pair that is never seen together
        values = [torch.randn(rows, n) * observed[:, [m]] for m, n in enumerate(inputs)]
    batch = Batch(values, observed.float(), torch.zeros(rows), torch.zeros(rows), binary=False)
    overrides = ["loss.align_by=contrastive", f"loss.temperature={temperature}"]

    sums = Terms.of(network, batch, resolve_settings(overrides=overrides)).alignment

    for pair in combinations(range(3), 2):
        both = observed[:, pair].all(dim=1)
        shared = [network.towers[m].encoder(values[m][both])[:, :2].double().numpy() for m in pair]
        assert_allclose(sums[pair], info_nce(*shared, temperature), rtol=1e-4)
