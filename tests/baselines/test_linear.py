"""The defining mechanisms of PatternSub, SPSM and raw imputation."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

from mosaic_baselines import imputation, pattern_submodels, spsm
from mosaic_baselines.pattern_submodels import Submodels
from mosaic_baselines.task import Task

FAMILIES = ["gaussian", "binomial", "poisson", "multiclass"]
ORACLES = {"gaussian": "Gaussian", "binomial": "Binomial", "poisson": "Poisson"}
TIGHT = 1e-14


def draw(sizes, family="gaussian", seed=0):
    """Three correlated modalities of two columns. `sizes` counts rows by pattern, such as "101"."""
    rng = np.random.default_rng(seed)
    flags = [[flag == "1" for flag in pattern] for pattern in sizes]
    observed = np.repeat(flags, list(sizes.values()), axis=0)
    n = len(observed)
    shared = rng.normal(size=(n, 2))
    x = tuple(0.8 * shared + 0.6 * rng.normal(size=(n, 2)) for _ in range(3))
    eta = 0.4 * sum(x)[:, 0]
    y = {
        "gaussian": eta + 0.5 * rng.normal(size=n),
        "binomial": eta + rng.logistic(size=n) > 0,
        "poisson": rng.poisson(np.exp(eta)),
        "multiclass": (np.outer(eta, [-1, 0, 1]) + rng.gumbel(size=(n, 3))).argmax(1),
    }[family]
    classes = 3 * (family == "multiclass")
    return Task(x, observed, y.astype(float), np.zeros(n, int), family, classes)


def own_rows_oracle(task):
    """An independent, unpenalised fit for each pattern."""
    expected = np.empty((len(task), 3) if task.classes else len(task))
    for pattern in np.unique(task.observed, axis=0):
        rows = (task.observed == pattern).all(1)
        x, y = np.hstack(task.x)[rows][:, pattern.repeat(2)], task.y[rows]
        if task.classes:
            expected[rows] = LogisticRegression(C=1e9, tol=1e-9).fit(x, y).predict_proba(x)
        else:
            family = getattr(sm.families, ORACLES[task.family])()
            expected[rows] = sm.GLM(y, sm.add_constant(x), family=family).fit().predict()
    return expected


@pytest.mark.parametrize("family", FAMILIES)
def test_unpenalised_fits_equal_independent_regressions(family):
    task = draw({"111": 120, "100": 80, "011": 80}, family)
    submodels, shared = Submodels(task, TIGHT), spsm.Problem(task, TIGHT).solve(0, 0)
    for eta in (submodels.link(task, 0), shared.link(task)):
        assert_allclose(submodels.likelihood.prediction(eta), own_rows_oracle(task), atol=1e-3)


@pytest.mark.parametrize(("rows", "borrows"), [(14, False), (13, True)])
def test_submodel_borrows_only_below_twice_the_full_model_size(rows, borrows):
    task, pattern = draw({"100": rows, "110": 40}), np.array([True, False, False])
    shifted = replace(task, y=task.y + task.observed[:, 1])
    before, after = (Submodels(each).coef(pattern, 0) for each in (task, shifted))
    assert Submodels(task).falls_back(pattern) == borrows
    assert np.allclose(before, after) != borrows


def test_uncovered_pattern_takes_its_largest_covered_subset_then_the_intercept():
    task = draw({"110": 40, "100": 40})
    models = Submodels(task)
    assert_allclose(models.coef(np.ones(3, bool), 1), models.coef(task.observed[0], 1))
    assert_allclose(models.link(draw({"001": 2}), 1), task.y.mean())


def test_submodel_absorbs_the_correlated_effect_of_what_it_lacks():
    task = draw({"111": 20_000, "100": 20_000})
    slopes = [Submodels(task).coef(task.observed[row], 0)[1, 0] for row in (0, -1)]
    assert_allclose(slopes, [0.4, 0.4 * (1 + 2 * 0.64)], atol=0.02)


def test_spsm_without_deviations_is_a_pooled_fit_with_pattern_intercepts():
    task = draw({"111": 60, "100": 30, "011": 40})
    x = np.hstack([np.hstack(task.x) * task.observed.repeat(2, 1), task.observed[:, :2]])
    expected = sm.OLS(task.y, sm.add_constant(x)).fit().predict()
    assert_allclose(spsm.Problem(task, TIGHT).solve(0, 1e9).link(task)[:, 0], expected, atol=1e-4)


def test_spsm_meets_the_lasso_optimality_conditions():
    task = draw({"111": 200, "100": 150, "011": 100})
    model = spsm.Problem(task, TIGHT).solve(gamma=2, sparsity=2)
    residual = task.y - model.link(task)[:, 0]
    scores = residual[:, None] * np.hstack(task.x) * task.observed.repeat(2, 1)
    assert_allclose(scores.sum(0), 2 * model.coef[0, 1:, 0], atol=1e-3)
    assert 0 < np.count_nonzero(model.coef[1:, 1:]) < 12
    for pattern, delta in zip(model.patterns, model.coef[1:, 1:, 0], strict=True):
        rows = (task.observed == pattern).all(1)
        ratio = scores[rows].sum(0) / (2 * len(task) / rows.sum())
        assert_allclose(ratio[delta != 0], np.sign(delta[delta != 0]), atol=1e-3)
        assert (np.abs(ratio) < 1.001).all()


def test_spsm_gives_an_unseen_pattern_a_fitted_one_within_it():
    model = spsm.Problem(draw({"100": 50, "011": 50})).solve(1, 0.1)
    assert_allclose(model.link(draw({"110": 5})), model.link(draw({"100": 5})))


def test_imputation_recovers_the_conditional_mean_without_complete_cases():
    imputer = imputation.Imputer.fit(draw({"110": 2000, "011": 2000, "101": 2000}))
    held = draw({"100": 50}, seed=1)
    filled = imputer.expect(held)[0]
    assert_array_equal(filled[:, :2], held.x[0])
    assert_allclose(filled[:, 2:4], 0.64 * held.x[0], atol=0.15)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("module", [pattern_submodels, spsm, imputation])
def test_learns_without_complete_cases_and_never_reads_absent_blocks(module, family):
    sizes = {"110": 100, "011": 100, "100": 100, "001": 1}
    predict = module.METHOD.fit(draw(sizes, family), draw(sizes, family, 1), 0)
    test = draw(sizes | {"111": 20, "000": 1}, family, 2)
    x = tuple(np.where(test.observed[:, [m]], block, np.nan) for m, block in enumerate(test.x))
    prediction = predict(test)
    assert_array_equal(predict(replace(test, x=x, y=test.y * np.nan)), prediction)
    score = prediction @ np.arange(3) if test.classes else prediction
    assert np.corrcoef(score, test.y)[0, 1] > 3 / np.sqrt(len(test))
