"""The federated projection against NumPy on the pooled rows, and what it must not depend on."""

import numpy as np
import polars as pl
from numpy.testing import assert_allclose
from scipy.linalg import subspace_angles

from mosaic_shared.model.store import load_model
from tests.federation import Consortium
from tests.kinds.sites import PROJECTED, fit, only, write
from tests.support import predictions

EXACT = "privacy.min_count=1"


def expression(files, width):
    """Three factors of different strengths, and noise."""
    rng, ids = np.random.default_rng(1), files["labels"]["id"]
    factors = rng.uniform(-1, 1, (len(ids), 3)) * [6, 4, 2]
    values = 50 + factors @ rng.normal(size=(3, width)) + rng.uniform(-1, 1, (len(ids), width))
    genes = pl.DataFrame(values, [f"g{index:04}" for index in range(width)]).with_columns(ids)
    return {"labels": files["labels"], "genes": genes}, values


def test_the_axes_span_the_pooled_principal_subspace(files, tmp_path):
    tables, values = expression(files, 200)
    write(tables, tmp_path / "data", sites=3)
    axes = load_model(fit(tmp_path / "data", EXACT) / "model").projections["genes"].axes
    training = values[files["labels"]["split"] == "train"]
    oracle = np.linalg.svd((training - training.mean(0)) / training.std(0))[2][:3].T
    assert axes.shape == (200, len(training) // 10)
    assert subspace_angles(axes[:, :3].astype(float), oracle).max() < 1e-3
    assert_allclose(axes.T @ axes, np.eye(axes.shape[1]), atol=1e-4)


def test_dividing_rows_among_sites_changes_nothing(files, tmp_path):
    pooled = write(files, tmp_path / "one", sites=1)
    write(files, tmp_path / "three", sites=3)
    one, three = (fit(tmp_path / name, EXACT) / "model" for name in ("one", "three"))
    assert sorted(load_model(three).projections) == list(PROJECTED)
    assert_allclose(predictions(three, pooled), predictions(one, pooled), atol=1e-4)


def test_row_order_and_units_in_a_wide_table_change_nothing(files, tmp_path):
    genes = files["genes"].with_columns(pl.col("g0") * 1e4 + 1e6, pl.col("g1") / 88.4)
    changed = {"labels": files["labels"].reverse(), "genes": genes.reverse()[:, ::-1]}
    before = write(only(files, "genes"), tmp_path / "before")
    after = write(changed, tmp_path / "after")
    found = [predictions(fit(each.parent) / "model", each) for each in (before, after)]
    assert found[0].std() > 0.3
    assert_allclose(*found, atol=1e-4)


def test_no_message_grows_faster_than_the_width(files, tmp_path):
    longest = []
    for width in (1200, 4800):
        data = write(expression(files, width)[0], tmp_path / f"data{width}").parent
        grid = Consortium(data, tmp_path / f"run{width}").run()
        replies = [reply for each in grid.received for reply in each]
        longest.append([max(map(len, side)) for side in (grid.sent, replies)])
    assert (np.divide(longest[1], longest[0]) < 4.2).all()
    assert max(longest[1]) < 4800**2 / 8
