"""Proposition 2's closed forms, on rows whose moments are exactly the population's."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from tests.shared.method.studies import fit_exactly
from tests.support import blank, predictions, write_site

B0, B1, B2 = 1.0, -0.5, 0.8
RHO, PI, ROWS = 0.6, 0.4, 2000
MODALITIES = {"a": ["z0"], "b": ["z1"], "c": ["z2"]}
OWN_RULES = [B0, B1 + RHO * B2, 0], [B0, B1, B2]


def exact_rows(rng, count):
    """Bounded, so that clipping changes next to nothing."""
    draws = rng.uniform(-1, 1, (count, 4))
    draws -= draws.mean(axis=0)
    z0, z1, other, noise = np.linalg.solve(np.linalg.cholesky(draws.T @ draws / count), draws.T)
    z2 = RHO * z1 + np.sqrt(1 - RHO**2) * other
    y = B0 * z0 + B1 * z1 + B2 * z2 + 0.5 * noise
    return pl.DataFrame({"z0": z0, "z1": z1, "z2": z2, "y": y})


def population():
    """Each of two sites has the population's moments in each pattern."""
    rng, parts = np.random.default_rng(0), []
    for site, rows in (("north", ROWS), ("south", ROWS // 2)):
        complete, partial = (
            exact_rows(rng, round(PI * rows)),
            exact_rows(rng, round((1 - PI) * rows)),
        )
        both = pl.concat([complete, blank(partial, ["z2"], pl.lit(True))])
        parts.append(both.with_columns(site=pl.lit(site)))
    return pl.concat(parts).with_row_index("id")


def slopes(model_folder, folder):
    """Without z2 and with it: how the prediction moves with each variable."""
    probes = pl.DataFrame(np.tile(np.eye(4, 3) - 0.5, (2, 1)), ["z0", "z1", "z2"], orient="row")
    probes = blank(probes.with_row_index("id"), ["z2"], np.arange(8) < 4)
    scored = predictions(model_folder, write_site(probes, folder, MODALITIES, labels=False))
    return [values[:3] - values[3] for values in scored.reshape(2, 4)]


@pytest.fixture(scope="module")
def paper_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    overrides = "preset=paper", "ranks.shared=0", "calibration.penalty=0"
    fit_exactly(population(), folder, *overrides, modalities=MODALITIES)
    return folder / "run"


def test_zero_filled_first_stage_has_the_pooled_coefficients(paper_run, tmp_path):
    divisor = 1 - PI * RHO**2
    pooled = [B0, B1 + (1 - PI) * RHO * B2 / divisor, (1 - RHO**2) * B2 / divisor]
    without, complete = slopes(paper_run / "model", tmp_path)
    assert_allclose(complete, pooled, atol=1e-5)
    assert_allclose(without, OWN_RULES[0], atol=1e-5)


def test_gap_restores_each_patterns_own_coefficients(paper_run, tmp_path):
    assert_allclose(slopes(paper_run / "sites/north/model", tmp_path), OWN_RULES, atol=1e-5)


def test_default_has_each_patterns_own_coefficients_with_no_gap(tmp_path):
    fit_exactly(population(), tmp_path, "ranks.shared=0", modalities=MODALITIES)
    assert_allclose(slopes(tmp_path / "run/model", tmp_path / "probes"), OWN_RULES, atol=0.01)
