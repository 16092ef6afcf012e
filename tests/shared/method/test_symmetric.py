import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mosaic_shared.errors import FitError
from mosaic_shared.method.symmetric import STRIP_ROWS, Symmetric, invert


@pytest.mark.parametrize("size", [1, STRIP_ROWS, STRIP_ROWS + 1, 3 * STRIP_ROWS + 7])
def test_the_inverse_is_lapacks_even_where_only_the_ridge_makes_one(size):
    rng = np.random.default_rng(size)
    rows, ridge = rng.normal(size=(size // 2 + 1, size)), rng.uniform(1e-4, 1e-2, size)
    system = (gram := rows.T @ rows) + np.diag(ridge)
    inverse, log_determinant = invert(gram, ridge)
    assert_allclose(inverse, np.linalg.inv(system), atol=1e-8 * np.abs(inverse).max())
    assert log_determinant == pytest.approx(np.linalg.slogdet(system)[1])
    assert_array_equal(gram, rows.T @ rows)


def test_a_singular_matrix_is_refused():
    with pytest.raises(FitError, match="no unique solution"):
        invert(np.ones((3, 3)))


@pytest.mark.parametrize("stack", [(), (3,)])
def test_a_triangle_restores_its_matrix(stack):
    matrix = np.random.default_rng(0).normal(size=(*stack, 5, 5))
    matrix += np.swapaxes(matrix, -1, -2)
    assert_array_equal(Symmetric.of(matrix).full(), matrix)
