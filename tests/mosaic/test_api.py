"""The Python API gives what the commands give, from folders and from frames."""

import copy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mosaic
from tests.support import MODALITIES, cohort, write_sites

FRAME = cohort().drop("y")
COLUMNS = [column for columns in MODALITIES.values() for column in columns]


def to_pandas(frame):
    return pd.DataFrame(frame.to_dict(as_series=False))


def by_modality(rows):
    tables = {name: rows.select("id", *columns) for name, columns in MODALITIES.items()}
    return tables | {"labels": rows.select("id", "died", "split")}


@pytest.fixture(scope="module")
def from_files(tmp_path_factory):
    data = write_sites(FRAME, tmp_path_factory.mktemp("data"))
    run = mosaic.simulate(data, "died", report=False)
    return run, run.site_models["site00"].predict(data / "site00")


@pytest.mark.parametrize(
    "arguments",
    [
        {"data": FRAME, "site": "site", "modalities": MODALITIES},
        {"data": to_pandas(FRAME).set_index("id"), "site": "site", "modalities": MODALITIES},
        {"data": {site: by_modality(rows) for (site,), rows in FRAME.group_by("site")}},
    ],
    ids=["polars", "pandas", "by modality"],
)
def test_frames_give_the_files_predictions_and_print_nothing(from_files, arguments, capfd):
    run = mosaic.simulate(outcome="died", report=False, **arguments)
    rows = FRAME.filter(site="site00")
    new = rows.drop("died") if "site" in arguments else by_modality(rows)
    assert_allclose(
        run.site_models["site00"].predict(new)["prediction"], from_files[1]["prediction"]
    )
    assert run.metrics.overall.auroc == pytest.approx(from_files[0].metrics.overall.auroc)
    assert capfd.readouterr() == ("", "")


def test_a_frame_without_ids_keeps_its_order():
    model = mosaic.simulate(FRAME.drop("id"), "died", site="site", modalities=MODALITIES).model
    shuffled = FRAME.sample(fraction=1, shuffle=True, seed=0)
    by_id = shuffled.select("id").join(model.predict(shuffled), "id", maintain_order="left")
    assert_allclose(model.predict(shuffled.drop("id"))["prediction"], by_id["prediction"])


def test_a_model_is_saved_calibrated_and_evaluated(from_files, tmp_path):
    from_files[0].model.save(tmp_path / "model")
    model, new = mosaic.load(tmp_path / "model"), cohort(seed=5, sites=1).drop_nulls("died")
    adapted = model.calibrate(by_modality(new), test_fraction=0)
    expected = roc_auc_score(new["died"], adapted.predict(by_modality(new))["prediction"])
    assert adapted.evaluate(by_modality(new)).overall.auroc == pytest.approx(expected, abs=0.002)
    with pytest.raises(mosaic.MosaicError, match="exists"):
        model.save(tmp_path / "model")


def test_errors_name_the_frame_and_the_setting():
    rows = FRAME.with_columns(FRAME["age"].cast(pl.String).scatter(3, "old"))
    with pytest.raises(mosaic.MosaicError, match=r"^data\[north/history\], row \d+, column 'age'"):
        mosaic.simulate({"north": by_modality(rows)}, "died")
    with pytest.raises(mosaic.MosaicError, match=r"Did you mean privacy\.epsilon"):
        mosaic.simulate(FRAME, "died", privacy={"epsilom": 1})
    with pytest.raises(mosaic.MosaicError, match="cannot name a site"):
        mosaic.simulate({"../north": FRAME}, "died")


def test_the_classifier_is_level_with_logistic_regression_in_a_pipeline():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 6))
    y = np.where(rng.logistic(size=400) < x[:, 0] + x[:, 4], "ill", "well")
    ours = make_pipeline(
        StandardScaler(), mosaic.MosaicClassifier({"a": [0, 1, 2], "b": [3, 4, 5]})
    )
    scores = [
        cross_val_score(m, x, y, cv=3, scoring="roc_auc") for m in (ours, LogisticRegression())
    ]
    assert scores[0].mean() == pytest.approx(scores[1].mean(), abs=0.02)


def test_the_estimators_take_frames_with_gaps_levels_and_classes():
    rows = cohort().drop_nulls("y")
    x, y = to_pandas(rows.select(COLUMNS)), rows["y"].to_numpy()
    regressor = mosaic.MosaicRegressor(MODALITIES).fit(x, y)
    assert regressor.score(x, y) > 0.6
    assert_allclose(copy.deepcopy(regressor).predict(x[::-1]), regressor.predict(x)[::-1])
    thirds = np.array(["low", "middle", "high"])[np.digitize(y, [-0.6, 0.6])]
    classifier = mosaic.MosaicClassifier().fit(x, thirds)
    assert classifier.score(x, thirds) > 0.6
    assert_allclose(classifier.predict_proba(x).sum(axis=1), 1)
