"""A whole study's figures, against other libraries on the pooled predictions."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from lifelines.utils import concordance_index
from scipy.special import logit
from sklearn import metrics as oracle

from tests.outcomes.cohorts import CLASSES, FAMILIES, cohort, model_at, run, scored


def binary(table):
    y, risk = table["y"].to_numpy(), table["prediction"].to_numpy()
    flagged, score, family = risk >= 0.5, logit(risk), sm.families.Binomial()
    return {
        "auroc": (oracle.roc_auc_score(y, risk), 2e-3),
        "auprc": (oracle.average_precision_score(y, risk), 2e-3),
        "f1": (oracle.f1_score(y, flagged), 1e-6),
        "brier": (oracle.brier_score_loss(y, risk), 1e-6),
        "log_loss": (oracle.log_loss(y, risk), 1e-6),
        "net_benefit": (np.mean(flagged * (2 * y - 1)), 1e-6),
        "calibration_slope": (sm.GLM(y, sm.add_constant(score), family).fit().params[1], 5e-3),
        "calibration_intercept": (sm.GLM(y, 1.0 + 0 * y, family, score).fit().params[0], 5e-3),
    }


def concordance_within_sites(table):
    weights, values = [], []
    for _, site in table.group_by("site"):
        time, died = site["y"].to_numpy(), site["died"].to_numpy() == 1
        weights.append(((time[died, None] < time) | (time[died, None] == time) & ~died).sum())
        values.append(concordance_index(time, -site["prediction"], died))
    return np.average(values, weights=weights)


def expected(family, table):
    y, prediction = table["y"].to_numpy(), table["prediction"].to_numpy()
    match family:
        case "binomial":
            return binary(table)
        case "gaussian":
            mse, r2 = oracle.mean_squared_error(y, prediction), oracle.r2_score(y, prediction)
            return {"mse": (mse, 1e-5), "r2": (r2, 1e-6)}
        case "poisson":
            return {
                "deviance": (
                    oracle.mean_poisson_deviance(y, prediction * table["years"].to_numpy()),
                    1e-5,
                )
            }
        case "multiclass":
            shares = table.select(pl.selectors.ends_with(name) for name in CLASSES).to_numpy()
            accuracy = oracle.accuracy_score(y, prediction)
            return {"accuracy": (accuracy, 1e-6), "log_loss": (oracle.log_loss(y, shares), 1e-6)}
    return {"c_index": (concordance_within_sites(table), 1e-6)}


def predictions(frame, folder, own):
    tables = [
        scored(model_at(folder, site if own else None), folder / "data" / site)
        for site in frame["site"].unique()
    ]
    return frame.filter(split="test").join(pl.concat(tables), on="id")


@pytest.mark.parametrize(("family", "least"), [*((each, 5) for each in FAMILIES), ("binomial", 1)])
def test_figures_match_overall_and_by_site_pattern_and_subgroup(tmp_path, family, least):
    frame = cohort(family, rows=1500)
    frame = frame.with_columns(split=np.where(np.arange(1500) < 450, "train", "test"))
    options = ["subgroups=['age >= 65']", "report=false", f"privacy.min_count={least}"]
    options += ["baseline=crp"] * (family == "binomial")
    results = run(frame, tmp_path, family, *options).results
    for found, own in ((results.first_stage, False), (results, True)):
        table = predictions(frame, tmp_path, own)
        (ages,) = found.by_subgroup.values()
        old, labs = pl.col("age") >= 65, pl.col("crp").is_not_null()
        cells = [(found.overall, table), (found.by_site["site1"], table.filter(site="site1"))]
        for reported, side in ((found.by_pattern, labs), (ages, old)):
            by_size = {each.rows: each for each in reported.values()}
            cells += [(by_size[len(part)], part) for part in map(table.filter, (side, ~side))]
        for place, (metrics, part) in enumerate(cells):
            for name, (value, tolerance) in expected(family, part).items():
                if name == "auprc" and least > 1 and place > 1:
                    # The blur hides which of a cell's few highest scores are its events.
                    tolerance += 0.25 / metrics.events
                assert getattr(metrics, name) == pytest.approx(value, abs=tolerance), name
        if family == "survival":
            pooled = concordance_index(table["y"], -table["prediction"], table["died"])
            assert found.overall.pooled_c_index == pytest.approx(pooled, abs=2e-3)
    if family == "binomial":
        sites = table.filter(labs).partition_by("site")
        pairs = [each["y"].sum() * (1 - each["y"]).sum() for each in sites]
        for value, column in (
            (results.baseline.value, "prediction"),
            (results.baseline.other, "crp"),
        ):
            areas = [oracle.roc_auc_score(each["y"], each[column]) for each in sites]
            assert value == pytest.approx(np.average(areas, weights=pairs), abs=1e-6)
