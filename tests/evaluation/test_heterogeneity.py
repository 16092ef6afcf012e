import pytest
from scipy.stats import t

from mosaic_shared.evaluation.heterogeneity import student_z


@pytest.mark.parametrize("freedom", [1, 2, 3, 10, 34, 198, 1000])
def test_students_point_is_scipys(freedom):
    assert student_z(freedom) == pytest.approx(t.ppf(0.975, freedom), rel=1e-5)
