"""Models saved by earlier releases, with the predictions that they gave. Never regenerate them."""

from pathlib import Path

import polars as pl
import pytest
from numpy.testing import assert_allclose

from tests.support import predictions

SAVED = Path(__file__).parent / "saved"


@pytest.mark.parametrize("folder", sorted(SAVED.glob("v*")), ids=lambda folder: folder.name)
def test_a_saved_model_predicts_as_it_did(folder):
    expected = pl.read_csv(folder / "expected.csv")["prediction"]
    assert_allclose(predictions(folder, SAVED / "patients"), expected, atol=1e-5)
