from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mosaic_shared.errors import FitError
from mosaic_shared.protocol.fixed_point import FixedPoint, WideFixedPoint


def added(fixed_point, parts):
    words = [fixed_point.from_bytes(fixed_point.to_bytes(fixed_point.encode(p))) for p in parts]
    return fixed_point.decode(sum(words[1:], words[0]))


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=50))
def test_a_total_is_the_plain_sum_in_any_order(values):
    fixed_point, parts = FixedPoint(len(values), 30), [np.array([value]) for value in values]
    total = added(fixed_point, parts)
    assert total == added(fixed_point, parts[::-1])
    assert total[0] == pytest.approx(float(sum(map(Fraction, values))), abs=1e-7)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.floats(-1e60, 1e60).filter(lambda x: abs(x) > 1e-40), min_size=1, max_size=9))
def test_a_wide_total_is_exact(values):
    total = added(WideFixedPoint(len(values)), [np.array([value]) for value in values])
    assert total[0] == sum(map(Fraction, values))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_value_that_could_wrap_the_total_is_refused(sign):
    FixedPoint(1, 30).encode(np.array([sign * 2.0**31]))
    with pytest.raises(FitError, match="too large"):
        FixedPoint(50, 30).encode(np.array([sign * 2.0**31]))
    with pytest.raises(FitError, match="too large"):
        WideFixedPoint(2).encode(np.array([sign * 1e80]))
