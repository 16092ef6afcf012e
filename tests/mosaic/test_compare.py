import sys

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics as oracle

from mosaic.comparison.features import standardised
from mosaic.comparison.metrics import weighted
from mosaic.comparison.pool import Pool
from mosaic.comparison.scores import OVERALL, Entry, scores
from mosaic_baselines.task import Method
from mosaic_shared.model.store import load_model
from mosaic_shared.study.schema import Modality
from tests import support


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    frame = support.cohort().with_columns(
        patient=(pl.int_range(pl.len()) // 12).cast(str) + pl.col("split"),
        ward=pl.when(pl.int_range(pl.len()) < 4).then(pl.lit("rare")).otherwise("ward"),
    )
    folder = tmp_path_factory.mktemp("compare")
    run = support.run(frame, folder, "report=false", outcome="died")
    return frame, run, Pool.read(folder / "data", load_model(run.folder / "model"))


def test_weighted_metrics_match_scikit_learn():
    random = np.random.default_rng(0)
    risk = random.integers(1, 10, 80) / 10
    y, weights = (random.random(80) < risk) * 1.0, random.poisson(1, (80, 3)) * 1.0
    for found, each in zip(weighted("binomial", y, risk, 0.5, weights).T, weights.T, strict=True):
        expected = [
            oracle.roc_auc_score(y, risk, sample_weight=each),
            oracle.average_precision_score(y, risk, sample_weight=each),
            oracle.f1_score(y, risk >= 0.5, sample_weight=each),
            oracle.log_loss(y, risk, sample_weight=each),
        ]
        assert_allclose(found, expected)
    deviance = oracle.mean_poisson_deviance(y, risk, sample_weight=weights[:, 0])
    assert weighted("poisson", y, risk, 0, weights)[0, 0] == pytest.approx(deviance)


def test_mosaics_figures_are_the_studys_own_and_differences_are_paired(study):
    _, run, pool = study
    risk = pool.of_run(run.folder)
    entries = {"own": [risk], "same": [risk, risk], "flipped": [1 - risk]}
    found = scores(pool, {name: Entry("pooled rows", each) for name, each in entries.items()})
    overall = {(s.method, s.metric): s for s in found if s.group == OVERALL}
    assert overall["own", "log_loss"].rows == run.results.overall.rows
    assert overall["own", "log_loss"].value == pytest.approx(run.results.overall.log_loss)
    assert overall["same", "auroc"].difference_interval == (0, 0)
    assert overall["flipped", "auroc"].verdict == overall["flipped", "log_loss"].verdict == "worse"


def test_a_method_gets_whole_patients_rare_levels_and_no_test_label(study):
    frame, _, pool = study
    given = []

    def fit(training, validation, seed):
        return lambda asked: given.extend([training, validation, asked]) or np.zeros(len(asked))

    pool.of_method(Method(fit, "pooled rows", False), 0)
    training, validation, asked = given
    assert len(training) + len(validation) == frame.filter(split="train")["died"].count()
    assert np.isnan(asked.y).all()
    assert not np.isnan(pool.task.y).any()
    assert not set(pool.patient[pool.validation]) & set(pool.patient[~pool.validation])
    assert training.x[0].shape[1] == 2 + 4


def test_test_rows_do_not_move_the_scaling():
    cells = np.random.default_rng(0).normal(5, 3, (50, 2))
    cells[::7, 0] = np.nan
    training, everyone = np.arange(50) < 40, np.ones(50, bool)
    modality = Modality("labs", ("a", "b"), {})
    first = standardised(modality, cells, everyone, training)
    cells[~training] = 1e9
    assert_array_equal(standardised(modality, cells, everyone, training)[:40], first[:40])
    assert first.shape[1] == 3
    assert first[:40, 1].std() == pytest.approx(1)


def test_the_command_writes_a_table_and_plot_with_names_as_text(cli, tmp_path):
    modalities = dict(zip(("=[red]$\\x$", "b", "c"), support.MODALITIES.values(), strict=True))
    data = support.write_sites(support.cohort(), tmp_path / "data", modalities)
    command = "compare", data, "--outcome", "y", "--out", tmp_path / "out"
    said = cli(*command, "--methods", "paper,raw-imputation", "--seeds", 2).succeeded().out
    assert "Saw pooled rows: Raw imputation." in said
    assert "[red]" in said
    table = pl.read_csv(tmp_path / "out" / "comparison.csv")
    assert table["method"][:3].to_list() == ["MOSAIC", "MOSAIC (paper)", "Raw imputation"]
    assert table["seeds"][:3].to_list() == [1, 1, 1]
    assert (table["value"][:3] < 1).all()
    assert table["pattern"][-1].startswith("'=")
    assert (tmp_path / "out" / "comparison.png").stat().st_size
    cli(*command).refused("--overwrite")


def test_classes_leave_out_the_papers_preset(cli, tmp_path):
    frame = support.cohort().with_columns(y=(pl.col("y") / 2).round().clip(-1, 1).cast(int))
    data = support.write_sites(frame, tmp_path / "data")
    options = "--outcome", "y", "--out", tmp_path / "out", "--methods", "paper,rawimputation"
    assert "Left out MOSAIC (paper)" in cli("compare", data, *options, "family=multiclass").err
    table = pl.read_csv(tmp_path / "out" / "comparison.csv")
    assert (table.filter(metric="accuracy", pattern=OVERALL)["value"] > 0.6).all()


def test_what_cannot_be_compared_is_refused(cli, tmp_path, monkeypatch):
    command = "compare", tmp_path / "data", "--outcome", "y", "--out", tmp_path / "out"
    cli(*command, "--event", "died").refused("survival")
    cli(*command, "--methods", "best").refused("'best'", "M3Care")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    cli(*command).refused(".[compare]")
