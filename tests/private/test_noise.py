import numpy as np
import pytest
from scipy import optimize, stats

from mosaic_shared.privacy import noise
from mosaic_shared.study.settings import Privacy
from tests.private.lone_site import counts


@pytest.mark.parametrize("delta", [1e-5, 1e-9])
@pytest.mark.parametrize("epsilon", [0.1, 1, 8])
def test_the_accountant_agrees_with_independent_formulas(epsilon, delta):
    rho = noise.rho_of(epsilon, delta)
    order = 1 + np.geomspace(1e-2, 1e4, 100_000)
    renyi = order * rho + np.log1p(-1 / order) - np.log(delta * order) / (order - 1)
    assert renyi.min() == pytest.approx(epsilon, rel=1e-4)

    def excess(e, mu=(2 * rho) ** 0.5):  # of one Gaussian's exact δ
        return (
            stats.norm.cdf(mu / 2 - e / mu) - np.exp(e) * stats.norm.cdf(-mu / 2 - e / mu) - delta
        )

    assert 0.8 * epsilon < optimize.brentq(excess, 0, 50) <= epsilon


@pytest.mark.parametrize("sites", [1, 2, 5])
def test_shared_noise_suffices_without_any_one_site(sites):
    assert noise.own_share(Privacy(epsilon=1), sites) == 1
    share = noise.own_share(Privacy(epsilon=1, shared_noise=True), sites)
    drawn = noise.noised(np.zeros(2000, np.int64), 1e6, 0.5, share)
    assert drawn.std() * np.sqrt(max(sites - 1, 1)) == pytest.approx(1e6, rel=0.1)


def test_only_common_names_leave():
    held = {f"rare {index}": 1 for index in range(500)} | {"common": 1000}
    assert noise.common_names(held, 9, 0.01, 1e-12) == ["common"]


def test_noise_follows_no_seed(site):
    replies = []
    for _ in range(2):
        np.random.seed(0)  # noqa: NPY002
        site.begin("seed=7")
        replies.append(site.ask(2, counts(1e-3)).words.view(np.int64))
    assert (replies[0] != replies[1]).all()
