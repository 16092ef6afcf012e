"""What the evaluation's totals tell of a site that shares nothing, and of one patient."""

import numpy as np
import polars as pl
import pytest
from scipy.linalg import orth

from mosaic_server.results import load_results
from mosaic_shared.evaluation.parting import safe_places
from tests import support
from tests.federation import Consortium


def test_a_site_that_does_not_share_adds_zeros_and_is_in_no_table(tmp_path):
    frame = support.cohort(rows=450).with_columns(y="died")
    data = support.write_sites(frame, tmp_path / "data")
    (data / "site00" / "policy.yaml").write_text("share_metrics: false")
    options = ("privacy.masking=false", "subgroups=[ward]", "baseline=crp", "report=false")
    rounds = list(Consortium(data, tmp_path / "run", *options).run().rounds())
    for _, replies in rounds[-2:]:
        added = {each.site: any(each.body.words) for each in replies}
        assert added == {"site00": False, "site01": True, "site02": True}
    results = load_results(tmp_path / "run")
    others = frame.filter(pl.col("site") != "site00", split="test").drop_nulls("y")
    assert (results.evaluated_sites, results.overall.rows) == (2, len(others))
    for table in (results.by_site, results.first_stage.by_site, results.patterns_by_site):
        assert set(table) == {"site01", "site02"}


def exposed(places, patient):
    """Whether some combination of the cells is zero outside one patient's rows."""
    span = orth(np.hstack([place[:, None] == np.unique(place) for place in places]) * 1.0)
    return any(np.linalg.norm(span[patient == each], 2) > 1 - 1e-9 for each in set(patient))


def test_two_subgroups_that_differ_by_one_patient_do_not_show_that_patient():
    age = patient = np.arange(100)
    ways = [(1 * (age >= cut), 2) for cut in (65, 66)]
    assert exposed([place for place, _ in ways], patient)
    places = safe_places(ways, patient, 5)
    assert not exposed(places, patient)
    assert all((place == 2).sum() <= 10 for place in places)


@pytest.mark.parametrize("repeats", [1, 3])
def test_no_combination_of_cells_is_one_patient_and_no_cell_is_small(repeats):
    rng = np.random.default_rng(0)
    for patients in rng.integers(5, 60, 40):
        patient = np.repeat(np.arange(patients), repeats)
        has = (rng.random((patients, 3)) < [0.9, 0.7, 0.5])[patient] * 1
        ways = [(has @ [1, 2, 4], 8), (rng.integers(2, size=len(patient)), 2)]
        places = safe_places([*ways, *((1 - each, 1) for each in has.T)], patient, 5)
        assert not exposed(places, patient)
        assert all(len(set(patient[p == cell])) >= 5 for p in places for cell in set(p))
