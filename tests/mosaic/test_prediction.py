"""`mosaic predict`: what it writes, what it flags and what it refuses."""

import polars as pl
import pytest
from numpy.testing import assert_allclose

from tests.support import MODALITIES, blank, cohort, write_site

NEW = cohort(seed=1, rows=200).drop_nulls(["crp", "urea", "volume"]).head(60)


@pytest.fixture
def score(predict_cli, trained_model, tmp_path_factory):
    def call(frame, *extra, modalities=MODALITIES):
        folder = write_site(frame, tmp_path_factory.mktemp("new"), modalities, labels=False)
        return predict_cli(trained_model, folder, *extra)

    return call


def risks(table):
    return table["prediction"].cast(float).to_numpy()


def with_first(column, value):
    return NEW.with_columns(NEW[column].clone().scatter(0, value))


def test_ordinary_patients_are_scored_without_remark(score):
    finished, table = score(NEW)
    assert finished.succeeded().err == ""
    assert table.columns[:3] == ["id", "pattern", "prediction"]
    assert table["id"].equals(NEW["id"])
    assert set(table["pattern"]) == {"history+labs+scan"}
    assert table["flags"].is_null().all()


def test_order_and_extra_columns_change_nothing(score):
    modalities = {name: [*reversed(columns), "seen"] for name, columns in MODALITIES.items()}
    frame = NEW.reverse().with_columns(seen=pl.lit("2024-01-31"))
    assert score(frame, modalities=modalities)[1].equals(score(NEW)[1])


def test_a_patient_alone_scores_as_in_a_batch(score):
    batch = cohort(seed=2, rows=8)
    alone = [risks(score(patient)[1])[0] for patient in batch.iter_slices(1)]
    assert_allclose(alone, risks(score(batch)[1]), atol=1e-12)


def test_ids_are_written_back_unchanged(score):
    ids = ["007", "7", "7.0", "1234567890" * 4, "1e5", "-12", "NA", "Zoë, 1", "[red]x"]
    frame = NEW.head(len(ids))
    table = score(frame.with_columns(id=pl.Series(ids)))[1]
    found = dict(zip(table["id"], risks(table), strict=True))
    assert_allclose([found[name] for name in ids], risks(score(frame)[1]))


def test_formulas_and_markup_stay_text(score):
    frame = with_first("ward", "burns").head(3)
    finished, table = score(frame.with_columns(id=pl.Series(["[/red]", "=1+1", "@SUM(A1)"])))
    assert set(table["id"]) == {"[/red]", "'=1+1", "'@SUM(A1)"}
    assert "id [/red]" in finished.err


@pytest.mark.parametrize(
    ("encoding", "extra"), [("utf-8-sig", []), ("cp1252", ["reading.encoding=cp1252"])]
)
def test_windows_files(score, predict_cli, trained_model, tmp_path, encoding, extra):
    frame = NEW.with_columns(id="é" + pl.col("id"))
    folder = write_site(frame, tmp_path / "Hôpital Nord", labels=False)
    for path in folder.iterdir():
        path.write_bytes(path.read_bytes().decode().replace("\n", "\r\n").encode(encoding))
    assert predict_cli(trained_model, folder, *extra)[1].equals(score(frame)[1])


@pytest.mark.parametrize(
    ("column", "value", "flag"),
    [
        ("ward", "burns", "new level in ward"),
        ("age", 650, "value out of range in age"),
        ("albumin", 3.5, "value out of range in albumin"),
    ],
)
def test_an_odd_cell_is_flagged(score, column, value, flag):
    finished, table = score(with_first(column, value))
    assert f"{flag} for 1 of" in finished.succeeded().err
    assert table["flags"].to_list() == [flag] + [None] * (len(NEW) - 1)


def test_a_batch_without_a_usual_modality_is_flagged(score):
    finished, _ = score(blank(NEW, MODALITIES["labs"], pl.lit(True)))
    assert "no patient here has the modality 'labs'" in finished.succeeded().err


def test_a_pattern_never_seen_is_scored(score):
    table = score(NEW, modalities={"labs": MODALITIES["labs"]})[1]
    assert set(table["pattern"]) == {"labs"}
    assert risks(table).std() > 0.05


@pytest.mark.parametrize("rows", [8, 60])
@pytest.mark.parametrize(
    ("column", "factor", "shift"),
    [
        ("crp", 18, 0),
        ("crp", 1 / 18, 0),
        ("urea", 1000, 0),
        ("volume", 1e-3, 0),
        ("sodium", 1.8, 32),
    ],
)
def test_other_units_are_refused_unless_accepted(score, column, factor, shift, rows):
    frame = NEW.head(rows).with_columns(pl.col(column) * factor + shift)
    finished, table = score(frame)
    finished.refused(repr(column), "other units", "--accept-units")
    assert table is None
    assert "other units" in score(frame, "--accept-units")[0].succeeded().err


def test_every_column_in_other_units_is_named_at_once(score):
    score(NEW.with_columns(pl.col("age", "volume") * 365))[0].refused("'age'", "'volume'")


def test_only_earlier_predictions_are_replaced(cli, trained_model, tmp_path):
    site = write_site(NEW, tmp_path / "site")
    command = ("predict", trained_model, "--data", site, "--out")
    for _ in range(2):
        cli(*command, tmp_path / "risks.csv").succeeded()
    (kept := tmp_path / "kept.csv").write_text("id")
    cli(*command, kept).refused(kept, "another --out")
    assert kept.read_text() == "id"
    cli(*command, tmp_path).refused("is a folder")
    cli(*command, site / "risks.csv").refused("pass for a modality")
