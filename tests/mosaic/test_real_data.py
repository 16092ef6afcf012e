"""Accuracy on real hospitals' tables, through the commands and with default settings."""

import json
import shutil

import polars as pl
import pytest
from sklearn.metrics import mean_squared_error, roc_auc_score

from tests.support import REAL_DATA, needs_real_data

pytestmark = needs_real_data


@pytest.mark.parametrize(
    ("name", "outcome", "metric", "bar", "rounds"),
    [
        ("heart_disease", "disease", "auroc", 0.89, 20),
        ("physionet2012", "death", "auroc", 0.865, 20),
        ("physionet2012", "log_los", "mse", 0.420, 12),
    ],
)
def test_accuracy_on_files_without_labels(
    cli, predict_cli, tmp_path, name, outcome, metric, bar, rounds
):
    data, run = REAL_DATA / name, tmp_path / "run"
    cli("simulate", data, "--outcome", outcome, "--out", run).succeeded()
    sites, scored = sorted(path.name for path in (run / "sites").iterdir()), []
    for site in sites:
        new = shutil.copytree(data / site, tmp_path / site, ignore=lambda *_: ["labels.csv"])
        finished, table = predict_cli(run / "sites" / site / "model", new)
        finished.succeeded()
        labels = pl.read_csv(data / site / "labels.csv", infer_schema=False)
        test = labels.filter(split="test").drop_nulls(outcome).join(table, on="id", how="left")
        scored.append(test.select(pl.col(outcome, "prediction").cast(float)))
    truth, prediction = pl.concat(scored)
    found = {"auroc": roc_auc_score, "mse": mean_squared_error}[metric](truth, prediction)
    reported = json.loads((run / "metrics.json").read_bytes())
    print(f"{name} {outcome}: {metric} {found:.4f} in {reported['rounds']} rounds")
    assert found >= bar if metric == "auroc" else found <= bar
    assert reported["rounds"] <= rounds
    assert reported["overall"][metric] == pytest.approx(found, abs=0.003)

    if metric == "auroc":  # another hospital's case mix must never pass for other units
        for owner in sites:
            for site in set(sites) - {owner}:
                predict_cli(run / "sites" / owner / "model", tmp_path / site)[0].succeeded()


def test_a_meds_folder_is_fitted_and_scored(cli, predict_cli, tmp_path):
    data, run = REAL_DATA / "mimic4_demo_meds", tmp_path / "run"
    cli("simulate", data, "--outcome", "long_stay", "--out", run).succeeded()
    finished, table = predict_cli(run / "model", data)
    finished.succeeded()
    assert len(table) == len(pl.read_parquet(data / "labels" / "long_stay.parquet"))
    assert table["prediction"].cast(float).is_between(0, 1, closed="none").all()


@pytest.mark.slow
def test_text_reaches_the_pooled_reference(cli, predict_cli, tmp_path):
    data, run, scored = REAL_DATA / "vaers_text", tmp_path / "run", []
    cli("simulate", data, "--outcome", "serious", "--out", run).succeeded()
    for site in (run / "sites").iterdir():
        finished, table = predict_cli(site / "model", data / site.name)
        finished.succeeded()
        labels = pl.read_csv(data / site.name / "labels.csv", infer_schema=False)
        test = labels.filter(split="test").join(table, on="id", how="left")
        scored.append(test.select(pl.col("serious", "prediction").cast(float)))
    found = roc_auc_score(*pl.concat(scored))
    print(f"vaers_text serious: auroc {found:.4f}")
    assert found >= 0.891
