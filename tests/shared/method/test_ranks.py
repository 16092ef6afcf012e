"""The simulation's true ranks and codes, recovered from its moments."""

import numpy as np
import pytest

from benchmarks.simulation import Population, recovery_error
from mosaic_shared.method.linear_encoders import solve_linear_encoders
from mosaic_shared.method.ranks import CodeLayout, choose_ranks
from mosaic_shared.study.settings import Ranks
from tests.shared.method.studies import pair_moments


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("rho", [0, 0.6])
def test_simulated_ranks_and_codes_are_recovered(rho, seed):
    rng = np.random.default_rng(seed)
    sample = Population.draw(rng, "linear", rho).sample(rng, 2000)
    blocks = [x / np.nanstd(x, axis=0) for x in sample.x]
    moments = pair_moments(blocks, sample.observed)
    layout = choose_ranks(moments, Ranks())
    assert layout == CodeLayout(shared=(5, 5, 5), specific=(5, 5, 5))

    shared, *specific = np.hsplit(sample.latent, 4)
    for m, encoder in enumerate(solve_linear_encoders(moments, layout, 0.1)):
        seen = sample.observed[:, m]
        code = encoder.encode(blocks[m][seen])
        assert recovery_error(code[:, :5], shared[seen]) < 0.15
        assert recovery_error(code[:, 5:], specific[m][seen]) < 0.2
