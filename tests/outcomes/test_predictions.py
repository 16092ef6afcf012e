"""What `mosaic predict` writes for each family: columns, intervals, horizons and contributions."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from mosaic_shared.model.store import load_model
from tests import support
from tests.outcomes.cohorts import (
    CLASSES,
    FAMILIES,
    MODALITIES,
    cohort,
    model_at,
    run,
    scored,
    training_rows,
    write_site,
)

PROBABILITIES = [f"p_{name}" for name in CLASSES]


@pytest.mark.parametrize("site", ["site0", "site2", None], ids=["own", "unlabelled", "coordinator"])
@pytest.mark.parametrize("family", FAMILIES)
def test_every_model_gives_predictions_inside_their_intervals(study, predict_cli, family, site):
    finished, table = predict_cli(model_at(study(family), site), study(family) / "data" / "site2")
    finished.succeeded()
    classes = PROBABILITIES if family == "multiclass" else []
    assert table.columns == ["id", "pattern", "prediction", *classes, "lower", "upper", "flags"]
    lower, upper = table.select("lower", "upper").cast(float).to_numpy().T
    numbers = table.select(classes or "prediction").cast(float).to_numpy()
    centre = numbers.max(axis=1)
    assert np.isfinite([lower, centre, upper]).all()
    assert ((lower <= centre) & (centre <= upper) & (lower < upper)).all()
    if classes:
        assert_allclose(numbers.sum(axis=1), 1)
        assert table["prediction"].to_list() == [CLASSES[i] for i in numbers.argmax(axis=1)]
    if family == "poisson":
        assert lower.min() >= 0
        assert not (np.append(lower, upper) % 1).any()
    elif family != "gaussian":
        assert 0 <= lower.min() < upper.max() <= 1


@pytest.mark.parametrize("site", ["site0", "site2"], ids=["own", "unlabelled"])
def test_continuous_intervals_cover_about_nine_in_ten(study, tmp_path, site):
    new = cohort("gaussian", seed=1, rows=3000)
    table = scored(model_at(study("gaussian"), site), write_site(new, tmp_path))
    assert 0.86 < new["y"].is_between(table["lower"], table["upper"]).mean() < 0.95


def test_counts_are_predicted_and_covered_for_one_unit_of_exposure(study, tmp_path):
    new = cohort("poisson", seed=1, rows=20000).filter(pl.col("years").is_between(0.9, 1.1))
    table = scored(model_at(study("poisson"), "site0"), write_site(new, tmp_path))
    assert table["prediction"].mean() == pytest.approx(new["y"].mean(), rel=0.1)
    assert new["y"].is_between(table["lower"], table["upper"]).mean() > 0.87


@pytest.mark.parametrize("site", ["site0", None], ids=["own", "coordinator"])
def test_risk_rises_with_the_horizon(study, predict_cli, site):
    folder = study("survival")

    def risks(*overrides):
        _, table = predict_cli(model_at(folder, site), folder / "data" / "site0", *overrides)
        return table["prediction"].cast(float).to_numpy()

    assert (np.diff([risks(f"horizon={time}") for time in (2, 10, 30)], axis=0) > 0).all()
    follow_up = cohort("survival").filter(pl.col("site") != "site2", split="train")["y"].mean()
    assert_allclose(risks(), risks(f"horizon={round(follow_up, -1)}"))


def test_a_sites_risks_average_to_the_share_who_had_the_event(study):
    folder = study("survival")
    model = load_model(model_at(folder, "site0"))
    rows = training_rows(model, folder / "data" / "site0")
    failed = rows.durations[(rows.outcome == 1) & (rows.durations <= model.outcome.horizon)]
    kaplan_meier = 1 - np.prod(
        [1 - (failed == t).sum() / (rows.durations >= t).sum() for t in np.unique(failed)]
    )
    assert model.predict(rows).mean() == pytest.approx(kaplan_meier, abs=0.04)


@pytest.mark.parametrize(("horizon", "warned"), [(10, False), (5000, True)])
def test_a_horizon_past_the_sites_last_event_gets_a_warning(study, predict_cli, horizon, warned):
    folder = study("survival")
    data = folder / "data" / "site0"
    finished, _ = predict_cli(model_at(folder, "site0"), data, f"horizon={horizon}")
    assert ("last event" in finished.succeeded().err) == warned


def test_only_survival_takes_a_horizon(study, predict_cli):
    folder = study("binomial")
    finished, _ = predict_cli(model_at(folder), folder / "data" / "site0", "horizon=3")
    finished.refused("horizon", "survival")


@pytest.mark.parametrize("family", FAMILIES)
def test_a_contribution_is_the_change_when_the_modality_is_unobserved(
    study, predict_cli, tmp_path, family
):
    model, new = model_at(study(family), "site0"), cohort(family, seed=1, rows=40)
    _, table = predict_cli(model, write_site(new, tmp_path / "whole"), "--explain")
    assert table.columns[-3:] == ["contribution_history", "contribution_labs", "flags"]
    without_labs = support.blank(new, MODALITIES["labs"], np.ones(len(new), dtype=bool))
    whole = scored(model, tmp_path / "whole")
    without = scored(model, write_site(without_labs, tmp_path / "without"))
    for index, row in enumerate(table.iter_rows(named=True)):
        if new["crp"][index] is None:
            assert row["contribution_labs"] is None
            continue
        column = f"p_{row['prediction']}" if family == "multiclass" else "prediction"
        change = whole[column][index] - without[column][index]
        assert float(row["contribution_labs"]) == pytest.approx(change, abs=1e-9)


def test_a_class_that_a_spreadsheet_would_run_stays_text(predict_cli, tmp_path):
    frame = cohort("multiclass", sites=1).with_columns(pl.col("y").replace("basal", "=sum(a1)"))
    run(frame, tmp_path, "multiclass")
    _, table = predict_cli(model_at(tmp_path), tmp_path / "data" / "site0")
    assert "p_=sum(a1)" in table.columns
    assert "'=sum(a1)" in table["prediction"]
    assert "=sum(a1)" not in table["prediction"]
