"""The federated first stage against scikit-learn and statsmodels on the pooled rows."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, Ridge

from mosaic_shared.study.rows import Rows
from tests.shared.method.studies import fit_exactly
from tests.support import cohort

PENALTY = 7.0
TIGHT = "first_stage.tolerance=1e-6"


def labelled_rows(model, frame, outcome):
    frame, cells = frame.drop_nulls(outcome), []
    for modality in model.schema.modalities:
        levels = [
            pl.col(column).cast(pl.Enum(names)).to_physical()
            for column, names in modality.categorical.items()
        ]
        cells.append(frame.select(*modality.numeric, *levels).cast(pl.Float64).to_numpy())
    observed = np.column_stack([~np.isnan(block).all(axis=1) for block in cells])
    return Rows(tuple(cells), observed, frame[outcome].to_numpy(), np.arange(len(frame)))


def test_default_is_ridge_regression(tmp_path):
    """With one pattern, every row has the same weight."""
    frame = cohort(rows=800).drop_nulls(["crp", "volume"]).drop("split")
    model = fit_exactly(frame, tmp_path, f"first_stage.penalty={PENALTY}")
    rows = labelled_rows(model, frame, "y")
    matrix = model.first_stage.design.matrix(rows)[:, 1:]
    oracle = Ridge(alpha=PENALTY).fit(matrix, rows.outcome)
    assert_allclose(model.outcome.scale * model.first_stage.coef[1:], oracle.coef_, atol=1e-6)
    assert_allclose(model.predict(rows), oracle.predict(matrix), atol=1e-6)


def test_default_is_penalised_logistic_regression(tmp_path):
    frame = cohort().drop("split")
    model = fit_exactly(frame, tmp_path, f"first_stage.penalty={PENALTY}", TIGHT, outcome="died")
    rows = labelled_rows(model, frame, "died")
    matrix = model.first_stage.design.matrix(rows)[:, 1:]
    oracle = LogisticRegression(C=1 / PENALTY, solver="newton-cholesky", tol=1e-12)
    oracle.fit(matrix, rows.outcome)
    assert_allclose(model.first_stage.coef[1:], oracle.coef_[0], atol=1e-6)
    assert_allclose(model.predict(rows), oracle.predict_proba(matrix)[:, 1], atol=1e-6)


@pytest.mark.parametrize(
    ("outcome", "family"), [("y", sm.families.Gaussian()), ("died", sm.families.Binomial())]
)
def test_paper_regresses_all_rows_on_each_patterns_overlap(tmp_path, outcome, family):
    frame = cohort().drop("split")
    overrides = "preset=paper", "ranks.shared=1", "ranks.specific=2", "first_stage.penalty=0", TIGHT
    model = fit_exactly(frame, tmp_path, *overrides, outcome=outcome)
    rows = labelled_rows(model, frame, outcome)
    codes = model.first_stage.design.representation.codes(rows)
    shared = sum(code[:, 0] for code in codes) / rows.observed.sum(axis=1)

    patterns = np.unique(rows.observed, axis=0)
    assert len(patterns) == 4
    for pattern in patterns:
        specific = [codes[m][:, 1:] for m in np.flatnonzero(pattern)]
        overlap = np.column_stack([np.ones(len(rows)), shared, *specific])
        oracle = sm.GLM(rows.outcome, overlap, family=family).fit(tol=1e-12)
        members = (rows.observed == pattern).all(axis=1)
        assert_allclose(model.predict(rows)[members], oracle.fittedvalues[members], atol=1e-6)
