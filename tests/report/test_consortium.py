"""The consortium's page and CSV tables, from real runs."""

import csv
import html
import re

import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace

from mosaic_server.report import write_report
from mosaic_server.report.coefficients import terms
from mosaic_server.results import TrainingStep
from mosaic_shared.evaluation.characteristics import Characteristic
from mosaic_shared.evaluation.metrics import HEADINGS, PRIMARY
from mosaic_shared.method.neural.objective import Losses
from mosaic_shared.model.store import load_model
from mosaic_shared.report.charts import Axis
from mosaic_shared.report.spreadsheet import inert
from mosaic_shared.study.rows import Rows
from tests.support import cohort, run

QUICK = "calibration.boosting=false"


def words(folder):
    page = (folder / "report.html").read_text().split("</style>")[1]
    text = " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())
    assert not re.search(r"\b(None|nan|inf)\b", text)
    assert not re.search(r"[a-z)]\.[A-Z]", text), "two sentences touch"
    return text


def table(folder, name):
    with (folder / "tables" / f"{name}.csv").open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    settings = (QUICK, "subgroups=[ward]", "baseline=age")
    return run(cohort(rows=900), folder, *settings, outcome="died")


def test_a_binary_study_has_every_part(study):
    text = words(study.folder)
    for part in (
        "3 of 3 sites", "Table 1", "Who has which modalities", "ROC curve", "Precision and recall",
        "Decision curve", "I² is", "By pattern", "By ward", "Against the existing score",
        "What each modality adds", "Convergence", "privacy rules withheld", "Methods", "TRIPOD+AI",
        f"{study.results.overall.auroc:.3f}", f"{study.results.first_stage.overall.auroc:.3f}",
    ):  # fmt: skip
        assert part in text


def test_the_tables_hold_the_figures_of_metrics_json(study):
    rows = table(study.folder, "metrics")
    for name, each in (("calibrated", study.results), ("first_stage", study.results.first_stage)):
        wanted = (name, "overall", "auroc")
        (row,) = (r for r in rows if (r["model"], r["by"], r["metric"]) == wanted)
        figures = [float(row[column]) for column in ("value", "lower", "upper")]
        assert figures == [each.overall.auroc, *each.overall.intervals["auroc"]]
    assert all(row["value"] or row["note"] for row in rows)


def test_a_coefficients_name_is_that_of_its_design_column(study):
    model = load_model(study.folder / "model")
    modalities, design = model.schema.modalities, model.first_stage.design
    cells = [np.zeros((2, len(each.columns))) for each in modalities]
    labs = model.schema.names.index("labs")
    cells[labs][:, modalities[labs].columns.index("urea")] = [9, np.nan]
    rows = Rows.of(tuple(cells), np.zeros(2), np.arange(2))
    first, second = design.matrix(rows)
    moved = {t for t, a, b in zip(terms(design), first, second, strict=True) if a != b}
    assert {term[2:] for term in moved if term[0] != "core"} == {
        ("urea", term) for term in ("scaled value", "missing", "rank", "absolute rank")
    }


@pytest.mark.parametrize(
    ("outcome", "settings", "shown"),
    [
        (pl.col("y"), ["preset=paper"], "typical error"),
        (pl.col("y").abs().round(), ["family=poisson"], "mean deviance"),
        ((pl.col("y").round().clip(-1, 1) + 1), ["family=multiclass"], "By class"),
        ((-pl.col("y")).exp(), ["event=died"], "Survival by predicted risk"),
    ],
)
def test_each_kind_of_study_has_a_page(tmp_path, outcome, settings, shown):
    done = run(cohort(rows=600, sites=1).with_columns(y=outcome), tmp_path, QUICK, *settings)
    text = words(done.folder)
    assert shown in text and HEADINGS[PRIMARY[done.results.family]] in text
    coefficients = table(done.folder, "penalised_coefficients")
    stored = load_model(done.folder / "model").first_stage.coef
    assert [float(row["penalised_coefficient"]) for row in coefficients] == stored.ravel().tolist()


def test_a_study_without_test_rows_says_so(tmp_path):
    done = run(cohort(sites=2).drop("split"), tmp_path, QUICK, "test_fraction=0")
    assert "The model was not evaluated: no test rows" in words(done.folder)


def test_report_false_keeps_the_tables(tmp_path):
    done = run(cohort(sites=1), tmp_path, QUICK, "report=false")
    assert table(done.folder, "metrics") and not (done.folder / "report.html").exists()


def test_small_counts_and_silent_sites(study, tmp_path):
    found = study.results
    rare = 2 / (found.training_rows * found.presence["labs"])
    column = Characteristic("labs", "=cmd()", 0.0, levels={"@rare": rare, "usual": 1 - rare})
    results = replace(found, table_one=[column], sites=7, ineligible={"age >= 18": 3})
    write_report(load_model(study.folder / "model"), results, tmp_path)
    text = words(tmp_path)
    assert "@rare: <5 usual" in text and "<5 did not meet" in text and "3 of 7 sites" in text
    (row,) = (row for row in table(tmp_path, "table_one") if row["level"] == "'@rare")
    assert (row["column"], row["value"], row["share"]) == ("'=cmd()", "<5", "")


def test_a_validation_has_no_training(study, tmp_path):
    write_report(
        load_model(study.folder / "model"), replace(study.results, validation=True), tmp_path
    )
    text = words(tmp_path)
    assert "frozen model" in text and "Convergence" not in text and "training rows" not in text


def test_neural_training_has_a_loss_curve(study, tmp_path):
    losses = Losses(0.0, 0.0, 0.0, 0.0, 1.0)
    curve = [TrainingStep(4, losses, None), TrainingStep(5, losses, losses, kept=True)]
    results = replace(study.results, loss_curve=curve)
    write_report(load_model(study.folder / "model"), results, tmp_path)
    assert "The weights of round 5 were kept" in words(tmp_path)


def test_only_formulas_are_guarded():
    cells = ["=1+1", "\t=1", "-3", -0.5, "a=b", None]
    assert list(map(inert, cells)) == ["'=1+1", "'\t=1", *cells[2:]]


@pytest.mark.parametrize("values", [[], [0], [3, 3], [-1e-9, 2e-9], [0.31, 0.97], [-5e9, 4e12]])
def test_an_axis_holds_its_values_with_a_few_ticks(values):
    axis = Axis.over(values)
    assert all(axis.low <= value <= axis.high for value in values)
    assert 3 <= len(set(axis.ticks().values())) <= 7
