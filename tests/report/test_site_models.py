"""The site-alone model and the model without a site, against real refits."""

import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from mosaic_client.report import alone
from mosaic_client.report.differences import differences
from mosaic_client.report.figures import UnavailableError
from mosaic_client.report.without_site import without_site
from mosaic_shared.model.store import load_model
from tests import support
from tests.outcomes import cohorts

PENALTY = 5.0
CASES = [(family, "default") for family in cohorts.FAMILIES]
CASES += [("gaussian", "paper"), ("binomial", "paper")]


def fitted(frame, folder, family, *overrides):
    plain = ("privacy.min_count=1", "report=false", "calibration.enabled=false")
    cohorts.run(frame, folder, family, *plain, f"first_stage.penalty={PENALTY}", *overrides)
    model = load_model(cohorts.model_at(folder))
    return model, [cohorts.training_rows(model, site) for site in sorted(folder.glob("data/*"))]


def refit(model, sites, columns):
    """The penalised likelihood of the same design, by a general-purpose optimiser."""
    stage, outcome = model.first_stage, model.outcome
    shape = (*outcome.score_shape, columns.sum())
    parts = [(r, stage.design.matrix(r)[:, columns], outcome.target(r.outcome)) for r in sites]
    weights = [stage.weights(rows) for rows in sites]

    def cost(flat):
        coef = flat.reshape(shape)
        total = PENALTY * (coef[..., 1:] ** 2).sum()
        for (rows, matrix, target), weight in zip(parts, weights, strict=True):
            score = matrix @ coef.T + outcome.offset(rows)
            if outcome.family_name == "survival":
                at_risk = rows.durations >= rows.durations[:, None]
                total += 2 * target @ (np.log(at_risk @ np.exp(score)) - score)
            else:
                total += (weight * outcome.family.deviance(target, score)).sum()
        return total

    return minimize(cost, np.zeros(shape).ravel(), method="L-BFGS-B").x.reshape(shape)


@pytest.mark.parametrize(("family", "preset"), CASES)
def test_one_step_comes_close_to_a_refit_without_the_site(tmp_path, family, preset):
    model, (own, *others) = fitted(cohorts.cohort(family), tmp_path, family, f"preset={preset}")
    stage, stepped = model.first_stage, without_site(model, own)
    patterns = [np.array([True, True]), np.array([True, False])]
    for pattern in patterns[: 2 if preset == "paper" else 1]:
        rows, columns = own, np.ones(stage.coef.shape[-1], bool)
        if preset == "paper":
            rows, columns = (
                own.take((own.observed == pattern).all(1)),
                stage.design.overlap(pattern),
            )
        truth = stage.design.matrix(rows)[:, columns] @ refit(model, others, columns).T
        before, after = ((each.score(rows) - truth).std() for each in (model, stepped))
        assert after < {"gaussian": 0.01, "multiclass": 0.4}.get(family, 0.2) * before


@pytest.fixture(scope="module")
def shifted(tmp_path_factory):
    here = pl.col("site") == "site00"
    frame = support.cohort(rows=600).with_columns(age=pl.col("age") + 8 * here)
    folder = tmp_path_factory.mktemp("shifted")
    support.run(frame, folder, "privacy.min_count=1", "report=false")
    model = load_model(cohorts.model_at(folder))
    training = frame.filter(split="train")
    own = cohorts.training_rows(model, folder / "data/site00")
    return model, own, training.filter(here), training.filter(~here)


def test_differences_match_the_other_sites_rows(shifted):
    model, own, here, rest = shifted
    found = differences(model, own, own, len(here) + len(rest))
    elsewhere = {(each.modality, each.column, each.level): each.elsewhere for each in found}
    spread = pl.concat([here, rest])["age"].std()
    assert found[0].column == "age"
    assert_allclose(found[0].standardised, (here["age"].mean() - rest["age"].mean()) / spread, 0.03)
    assert_allclose(elsewhere["labs", "urea", None], rest["urea"].mean(), 0.01)
    assert_allclose(elsewhere["history", "smoker", None], rest["smoker"].mean(), atol=0.01)
    assert_allclose(elsewhere["history", "ward", "cardiac"], (rest["ward"] == "cardiac").mean())
    assert_allclose(elsewhere["scan", None, None], rest["volume"].is_not_null().mean())


def test_site_alone_is_a_ridge_fit_that_ignores_the_consortiums_coefficients(shifted):
    model, rows = shifted[0], shifted[1].labelled()
    blind = replace(model.first_stage, coef=np.nan * model.first_stage.coef)
    stage = alone.site_alone(replace(model, first_stage=blind), rows).first_stage
    matrix = stage.design.matrix(rows)
    gradient = (model.outcome.target(rows.outcome) - matrix @ stage.coef) @ matrix
    penalty = gradient @ stage.coef / (stage.coef[1:] @ stage.coef[1:])
    assert penalty > 0
    assert_allclose(gradient, np.append(0, penalty * stage.coef[1:]), atol=1e-7)


@pytest.mark.parametrize("count", [5, 50])
def test_many_columns_become_their_leading_components(count):
    columns = np.random.default_rng(0).normal(size=(count, 20))
    truth = np.linalg.svd(columns)[2][:3]
    axes = alone._principal_axes(columns, 3)
    assert_allclose(axes @ axes.T, truth.T @ truth, atol=1e-9)


def test_too_few_rows_give_a_reason(shifted):
    with pytest.raises(UnavailableError, match="under 10"):
        alone.site_alone(shifted[0], shifted[1].labelled().take(slice(9)))
