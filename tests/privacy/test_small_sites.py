"""Small sites and narrow cohorts make the fit coarser, and never fail it."""

import numpy as np
import polars as pl
import pytest

from mosaic_server.privacy import completable
from mosaic_shared.method.design import Shape
from mosaic_shared.method.ranks import CodeLayout
from mosaic_shared.model.store import load_model
from tests.support import MODALITIES, blank, cohort, predictions, run, write_site

SIZES = [*range(2, 22), 25, 28, 30, 35, 40, 45, 50, 60, 70, 80, 100, 120, 150, 200, 400, 6000]


def model_of(study, site="site00"):
    return study.folder / "sites" / site / "model"


@pytest.mark.parametrize("outcome", ["y", "died"])
def test_36_sites_of_2_to_6000_rows_each_get_a_model(tmp_path, outcome):
    sites = [f"site{index:02}" for index in range(36)]
    frame = cohort(rows=sum(SIZES)).with_columns(site=np.repeat(sites, SIZES))
    study = run(frame, tmp_path, outcome=outcome)
    assert any("too few rows" in note for note in study.results.notes)
    new = cohort(seed=1, rows=300).drop_nulls(outcome)
    folder = write_site(new, tmp_path / "new", labels=False)
    for site in sites:
        predicted = predictions(model_of(study, site), folder)
        assert np.corrcoef(predicted, new[outcome])[0, 1] > 0.3, site


def test_a_variable_that_is_empty_at_a_site_is_absent_and_not_withheld(tmp_path):
    frame = cohort(rows=1500, sites=2).drop_nulls("y")
    study = run(blank(frame, ["albumin", "ward"], pl.col("site") == "site00"), tmp_path)
    assert not any("rare values" in note for note in study.results.notes)
    assert not study.site_notes["site00"]
    assert np.isfinite(predictions(model_of(study), tmp_path / "data" / "site00")).all()


@pytest.mark.parametrize("rows", [24, 27, 36, 48, 75, 200])
def test_design_columns_stay_under_a_third_of_the_labelled_rows(tmp_path, rows):
    frame = cohort(rows=2000, sites=1).drop_nulls().with_columns(split=pl.lit("train")).head(rows)
    frame = frame.with_columns(smoker=0.0, ward=pl.lit("medical"), grade=pl.lit("low"))
    frame = blank(frame, MODALITIES["labs"], np.arange(rows) % 4 == 0)
    frame = blank(frame, MODALITIES["scan"], np.arange(rows) % 4 == 1)
    study = run(frame, tmp_path, "ranks.shared=1", "ranks.specific=2")
    design = load_model(model_of(study)).first_stage.design
    assert study.results.labelled_rows == rows
    assert 3 * (1 + design.widths()[0]) < rows
    assert 3 * (1 + sum(design.widths())) < rows
    if rows == 200:
        assert sum(isinstance(group, Shape) for group in design.groups) == len(MODALITIES)


@pytest.mark.parametrize(("lacking", "expected"), [(0, True), (1, False), (8, False), (9, True)])
def test_a_block_is_completable_if_three_times_its_rank_lack_it(lacking, expected):
    assert completable(CodeLayout((1,), (2,)), np.array([lacking])).tolist() == [expected]


@pytest.mark.parametrize(("lacking", "expected"), [(8, False), (9, True)])
def test_only_labelled_rows_count_towards_completing_a_block(tmp_path, lacking, expected):
    frame = cohort(rows=600, sites=1).drop_nulls().with_columns(split=pl.lit("train"))
    frame = frame.with_columns(smoker=0.0, ward=pl.lit("medical"), grade=pl.lit("low"))
    place = np.arange(len(frame))
    frame = blank(blank(frame, MODALITIES["labs"], place < lacking + 20), ["y"], place < 20)
    study = run(frame, tmp_path, "ranks.shared=1", "ranks.specific=2")
    representation = load_model(model_of(study)).first_stage.design.representation
    assert representation.completion.completed.tolist() == [True, expected, True]
