"""Federation is an identity: how rows are divided, ordered or measured changes no model."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from tests.support import MODALITIES, blank, cohort, predictions, run, write_site

EXACT = ["privacy.min_count=1"]


def coordinator_predictions(frame, folder, *overrides, outcome="y", modalities=MODALITIES):
    run(frame, folder, *overrides, outcome=outcome, modalities=modalities)
    return predictions(folder / "run" / "model", write_site(frame, folder / "everyone"))


def model_files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.glob("**/model/*")}


def awkward_partition(frame, rng):
    """Four sites: one lacks a modality, one a level and one a class."""
    site = rng.choice(4, len(frame), p=rng.dirichlet([2] * 4))
    site[(site == 0) & frame["volume"].is_not_null().to_numpy()] = 3
    site[(site == 1) & (frame["ward"] == "cardiac").to_numpy()] = 3
    site[(site == 2) & (frame["died"] == 1).fill_null(False).to_numpy()] = 3
    return frame.with_columns(site=pl.Series([f"site{index}" for index in site]))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("outcome", ["y", "died"])
def test_four_sites_predict_as_one(tmp_path, seed, preset, outcome):
    rng = np.random.default_rng(seed)
    frame = cohort(seed, rows=int(rng.integers(150, 600)), sites=1)
    pooled, federated = (
        coordinator_predictions(rows, tmp_path / name, f"preset={preset}", *EXACT, outcome=outcome)
        for name, rows in (("pooled", frame), ("federated", awkward_partition(frame, rng)))
    )
    assert np.std(pooled) > 0.1
    assert_allclose(federated, pooled, atol=1e-6, rtol=0)


@pytest.mark.parametrize("outcome", ["y", "died"])
def test_test_rows_change_no_model(tmp_path, outcome):
    frame, tested = cohort(), pl.col("split") == "test"
    changed = blank(frame, MODALITIES["scan"], tested).with_columns(
        age=pl.when(tested).then(pl.col("age") * 1e6).otherwise("age"),
        ward=pl.when(tested).then(pl.lit("burns")).otherwise("ward"),
        y=pl.when(tested).then(1e9).otherwise("y"),
        died=pl.when(tested).then(1 - pl.col("died")).otherwise("died"),
    )
    first = run(frame, tmp_path / "first", outcome=outcome)
    second = run(changed.filter(~tested | (pl.col("smoker") == 0)), tmp_path / "b", outcome=outcome)
    assert len(model_files(first.folder)) == 8
    assert model_files(first.folder) == model_files(second.folder)


def test_order_of_rows_and_columns_changes_no_model(tmp_path):
    frame = cohort().drop("split")
    backwards = {name: columns[::-1] for name, columns in MODALITIES.items()}
    shuffled = frame.sample(fraction=1, shuffle=True, seed=1)
    first = run(frame, tmp_path / "first")
    second = run(shuffled, tmp_path / "second", modalities=backwards)
    assert model_files(first.folder) == model_files(second.folder)
    assert first.results.overall == second.results.overall


def test_order_of_sites_changes_no_model(tmp_path):
    frame = cohort()
    renamed = frame.with_columns(pl.col("site").replace({"site00": "zebra"}))
    first, second = run(frame, tmp_path / "first"), run(renamed, tmp_path / "second")
    assert model_files(first.folder / "sites/site00") == model_files(second.folder / "sites/zebra")


def test_units_and_offsets_change_no_prediction(tmp_path):
    frame = cohort()
    converted = frame.with_columns(
        crp=pl.col("crp") * 1e-9,
        volume=pl.col("volume") * 1e10,
        age=pl.col("age") + 1e9,
        smoker=pl.col("smoker") * 1000 + 1,
        y=pl.col("y") * 1e6,
    )
    expected = coordinator_predictions(frame, tmp_path / "first")
    assert_allclose(coordinator_predictions(converted, tmp_path / "b") / 1e6, expected, atol=1e-6)


def test_a_few_sentinels_do_not_flatten_their_column(tmp_path):
    frame = cohort(rows=3000, sites=1)
    sentinel = pl.int_range(pl.len()) < 10
    spoilt = frame.with_columns(age=pl.when(sentinel).then(99_999_999).otherwise("age"))
    clean = coordinator_predictions(frame, tmp_path / "clean")
    assert np.std((coordinator_predictions(spoilt, tmp_path / "spoilt") - clean)[10:]) < 0.05
