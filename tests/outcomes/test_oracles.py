"""The whole federated product against statsmodels on the pooled rows, and against plain loops."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.linalg import orth

from mosaic_shared.evaluation.pairs import concordance
from mosaic_shared.method.cox import Baseline
from mosaic_shared.model.store import load_model
from tests.outcomes.cohorts import CLASSES, cohort, model_at, run, training_rows, write_site

EXACT = ("privacy.min_count=1", "calibration.enabled=false")
# The core is a combination of the tails, so the default design is singular.
UNPENALISED = (
    *EXACT,
    "first_stage.penalty=1e-7",
    "first_stage.tolerance=1e-8",
    "first_stage.max_steps=100",
)


def fitted(frame, folder, family, *overrides):
    """The coordinator's model, with the pooled training rows as it codes them and as given."""
    run(frame, folder, family, *overrides)
    model = load_model(model_at(folder))
    rows = training_rows(model, write_site(frame, folder / "pooled"))
    return model, rows, frame.filter(pl.col("split") == "train")


def basis(matrix):
    """Columns of full rank with the same span, which give the same predictions."""
    return orth(matrix, rcond=1e-9) * np.sqrt(len(matrix))


def poisson_means(design, table):
    counts, exposure = table["y"].to_numpy(), table["years"].to_numpy()
    return sm.GLM(counts, design, sm.families.Poisson(), exposure=exposure).fit(tol=1e-12).mu


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "multiclass"])
def test_the_unpenalised_fit_predicts_as_statsmodels(tmp_path, family):
    model, rows, table = fitted(cohort(family), tmp_path, family, *UNPENALISED)
    design, y = basis(model.first_stage.design.matrix(rows)), table["y"].to_numpy()
    match family:
        case "gaussian":
            expected = sm.WLS(y, design, model.first_stage.weights(rows)).fit().fittedvalues
        case "binomial":
            expected = sm.Logit(y, design).fit(disp=False).predict()
        case "poisson":
            expected = poisson_means(design, table)
        case "multiclass":
            expected = sm.MNLogit(np.searchsorted(CLASSES, y), design).fit(disp=False).predict()
    assert model.outcome.family_name == family
    assert_allclose(model.predict(rows), expected, rtol=0, atol=1e-6)


def test_the_unpenalised_survival_fit_is_a_cox_model_stratified_by_site(tmp_path):
    slower = pl.col("y") * pl.col("site").replace_strict({"site1": 3}, default=1)
    frame = cohort("survival").with_columns(slower)
    model, rows, table = fitted(frame, tmp_path, "survival", *UNPENALISED)
    time, event = table["y"].to_numpy(), table["died"].to_numpy()
    assert event[time == 0].sum() > 5
    assert len(np.unique(time)) < len(time) / 3
    matrix = model.first_stage.design.matrix(rows)
    design = basis(matrix - matrix.mean(axis=0))
    # Only the order of times matters, and statsmodels has rows enter at time 0.
    oracle = sm.PHReg(time + 1, design, event, strata=table["site"].to_numpy(), ties="breslow")
    score = model.score(rows)
    assert_allclose(score - score.mean(), design @ oracle.fit().params, rtol=0, atol=1e-6)


def test_the_papers_poisson_rule_is_a_regression_on_each_patterns_overlap(tmp_path):
    frame = cohort("poisson")
    model, rows, table = fitted(frame, tmp_path, "poisson", "preset=paper", *UNPENALISED)
    design, found = model.first_stage.design, model.predict(rows)
    for pattern in np.unique(rows.observed, axis=0):
        members = (rows.observed == pattern).all(axis=1)
        expected = poisson_means(basis(design.matrix(rows)[:, design.overlap(pattern)]), table)
        assert_allclose(found[members], expected[members], rtol=0, atol=1e-6)


@pytest.mark.parametrize("family", ["poisson", "multiclass"])
def test_four_sites_predict_as_one(tmp_path, family):
    model, rows, _ = fitted(cohort(family, sites=4), tmp_path / "four", family, *EXACT)
    pooled, _, _ = fitted(cohort(family, sites=1), tmp_path / "one", family, *EXACT)
    assert_allclose(model.predict(rows), pooled.predict(rows), rtol=0, atol=1e-6)


@pytest.fixture
def tied():
    """Times, events and scores, with ties in both times and scores."""
    rng = np.random.default_rng(0)
    return rng.integers(8, size=60) * 1.0, rng.integers(2, size=60) * 1.0, rng.normal(size=60) // 1


def test_the_baseline_is_breslows(tied):
    time, event, score = tied
    baseline = Baseline.fit(time, event, score)
    for horizon in (0.0, 0.5, 3.0, 7.0, 100.0):
        expected = 0.0
        for failed in np.flatnonzero((event == 1) & (time <= horizon)):
            expected += 1 / np.exp(score[time >= time[failed]]).sum()
        assert np.exp(baseline.log_hazard(horizon)) == pytest.approx(expected)
        assert baseline.events_by(horizon) == event[time <= horizon].sum()


def test_concordance_counts_harrells_pairs(tied):
    time, event, score = tied
    concordant = comparable = 0
    for i in np.flatnonzero(event):
        for j in range(len(time)):
            if time[j] > time[i] or (time[j] == time[i] and not event[j]):
                comparable += 1
                concordant += 1 if score[i] > score[j] else 0.5 if score[i] == score[j] else 0
    assert concordance(time, event, score) == (concordant, comparable)
    assert concordance(time, 0 * event, score) == (0, 0)
