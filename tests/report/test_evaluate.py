"""`mosaic evaluate`, against scikit-learn on what `mosaic predict` writes."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

from mosaic_server.results import load_results
from tests import support
from tests.mosaic.conftest import cli, trained_model  # noqa: F401

NEW = support.cohort(seed=1, rows=500)


@pytest.fixture
def data(tmp_path):
    support.write_site(NEW, tmp_path / "new")
    return tmp_path / "new"


@pytest.fixture
def evaluate(cli, trained_model, data, tmp_path):  # noqa: F811
    def call(*extra, out=tmp_path / "out"):
        return cli("evaluate", trained_model, "--data", data, "--out", out, *extra)

    return call


@pytest.fixture
def predicted(cli, trained_model, data, tmp_path):  # noqa: F811
    cli("predict", trained_model, "--data", data, "--out", tmp_path / "risks.csv").succeeded()
    return pl.read_csv(tmp_path / "risks.csv").join(NEW, on="id").drop_nulls("died")


def auroc(rows, score="prediction"):
    return pytest.approx(metrics.roc_auc_score(rows["died"], rows[score]), abs=0.002)


def test_the_figures_match_scikit_learn(evaluate, predicted, tmp_path):
    shown = evaluate("subgroups=[ward,'age >= 65']", "baseline=age", "threshold=0.3").succeeded()
    results, died, risk = load_results(tmp_path / "out"), predicted["died"], predicted["prediction"]
    assert results.validation
    assert results.overall.rows == results.training_rows == len(predicted)
    assert results.overall.auroc == auroc(predicted)
    assert results.overall.brier == pytest.approx(metrics.brier_score_loss(died, risk), abs=1e-4)
    assert results.overall.f1 == pytest.approx(metrics.f1_score(died, risk >= 0.3), abs=1e-4)
    assert results.by_subgroup["ward"]["cardiac"].auroc == auroc(predicted.filter(ward="cardiac"))
    old = predicted.filter(pl.col("age") >= 65)
    assert results.by_subgroup["age >= 65"]["yes"].auroc == auroc(old)
    assert results.baseline.other == auroc(predicted, "age")

    table = {row.column: row for row in results.table_one}
    assert table["age"].quartiles == pytest.approx(
        np.quantile(predicted["age"], [0.25, 0.5, 0.75]), abs=0.5
    )
    assert table["smoker"].levels["1"] == pytest.approx(predicted["smoker"].mean())
    assert results.presence["labs"] == pytest.approx(predicted["crp"].is_not_null().mean())
    assert "ward: cardiac" in shown.out
    assert "--split test" in shown.err
    assert "age &gt;= 65" in (tmp_path / "out" / "report.html").read_text("utf-8")
    assert list((tmp_path / "out" / "tables").glob("*.csv"))


def test_only_the_test_rows(evaluate, predicted, tmp_path):
    assert "--split test" not in evaluate("--split=test", "report=false").succeeded().err
    assert load_results(tmp_path / "out").overall.auroc == auroc(predicted.filter(split="test"))
    assert not (tmp_path / "out" / "report.html").exists()


def test_files_are_replaced_only_on_request(evaluate, trained_model, data, tmp_path):  # noqa: F811
    (out := tmp_path / "out").mkdir()
    for name in ("report.html", "notes.txt"):
        (out / name).write_text("mine")
    evaluate().refused("report.html", "--overwrite")
    assert (out / "report.html").read_text() == "mine"
    evaluate("--overwrite").succeeded()
    assert (out / "notes.txt").read_text() == "mine"
    assert (out / "report.html").read_text("utf-8") != "mine"
    evaluate("--overwrite", out=trained_model.parents[2]).refused("holds a model")
    evaluate(out=data / "out").refused("Move --out")


def test_what_cannot_be_evaluated_is_refused(evaluate, data, tmp_path):
    evaluate("seed=1").refused("the model has the rest")
    (data / "labels.csv").unlink()
    evaluate().refused("0 rows", "'died'")
    support.write_site(NEW.with_columns(pl.col("sodium") * 1000), data)
    evaluate().refused("sodium", "--accept-units")
    assert not (tmp_path / "out").exists()
