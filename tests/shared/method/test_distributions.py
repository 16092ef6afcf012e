"""Location, scale and quantiles from sums, against the pooled values."""

import statistics

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mosaic_shared.method.distributions import Distributions, PowerSums, Ruler
from mosaic_shared.method.features import NumericScaling
from mosaic_shared.protocol.statistics import add


def summed(values):
    """The distribution of one column, held by three sites of which one has no cell."""
    sites = np.split(values, [0, len(values) // 3])
    sums = add(PowerSums.of([site]) for site in sites)
    ruler = Ruler.from_sums(sums)
    return Distributions(ruler, sum(ruler.histograms([s]) for s in sites), sums.many_valued > 0)


@pytest.mark.parametrize(
    ("centre", "spread"), [(0, 1e-9), (0, 1), (0, 1e12), (1, 1e-9), (1e12, 1), (-1e9, 1e-3)]
)
def test_mean_and_spread_survive_any_units_and_offset(centre, spread):
    values = np.random.default_rng(0).normal(centre, spread, 300)
    ruler = summed(values).ruler
    assert_allclose(ruler.centre, statistics.mean(values), rtol=1e-13)
    assert_allclose(ruler.spread, statistics.pstdev(values), rtol=1e-13)


@pytest.mark.parametrize("value", [0.1, 1e12 + 0.1])
def test_constant_column_has_no_spread(value):
    assert summed(np.full(70, value)).ruler.spread == 0


@pytest.fixture(params=["normal", "lognormal", "uniform"])
def values(request):
    return getattr(np.random.default_rng(0), request.param)(size=5000)


def test_quantiles_match_numpy(values):
    shares = [0.05, 0.25, 0.5, 0.75, 0.95]
    found = NumericScaling.fit(summed(values), clip_tails=True).quantiles(0, shares)
    assert_allclose(found, np.quantile(values, shares), atol=0.02 * values.std())


def test_clipping_bounds_lie_just_outside_the_quantiles(values):
    (low,), (high,) = bounds = summed(values).range(0.005)
    assert max((values < low).mean(), (values > high).mean()) <= 0.005
    scores = np.array([bounds[:, 0], np.quantile(values, [0.005, 0.995])]) - values.mean()
    assert_allclose(*scores / values.std(), rtol=0.06)


def test_clipped_moments_match_numpy(values):
    found = summed(values)
    bounds = found.range(0.005)
    clipped = np.clip(values, *bounds)
    expected = [[clipped.mean()], [clipped.std()]]
    assert_allclose(found.moments(bounds), expected, atol=0.005 * values.std())
