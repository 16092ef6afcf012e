"""`mosaic init` proposes a study that runs as it is."""

import json

import numpy as np
import polars as pl
import pytest

from mosaic.config import resolve_settings
from mosaic.inspection.draft import Draft
from mosaic.inspection.grouping import group_columns
from mosaic.inspection.naming import renamings
from mosaic.inspection.study_file import study_text
from mosaic_shared.study.settings import Reading, Settings
from tests import support


def write_wide(frame, folder, edit=lambda site, rows: rows):
    for (site,), rows in frame.group_by("site"):
        (folder / site).mkdir(parents=True)
        edit(site, rows.drop("site")).write_csv(folder / site / f"export_{site}.csv")
    return folder


@pytest.fixture
def init(cli, tmp_path):
    def call(*extra):
        finished = cli("init", tmp_path / "data", "--out", tmp_path / "study.yaml", *extra)
        finished.succeeded()
        text = (tmp_path / "study.yaml").read_text("utf-8")
        return resolve_settings(tmp_path / "study.yaml"), text, finished

    return call


def hospital_export():
    frame, rng = support.cohort(rows=600).drop("y"), np.random.default_rng(0)
    words = ["pain", "fever", "stable", "cough", "rash", "tired", "improving", "wheeze"]
    return frame.rename({"id": "MRN", "volume": "ct_volume", "density": "ct_density"}).with_columns(
        full_name=pl.format("Person {}", pl.int_range(600)),
        consent=pl.lit("yes"),
        los_days=rng.integers(1, 30, 600),
        destination=pl.when(pl.col("died") == 1).then(pl.lit("morgue")).otherwise(pl.lit("home")),
        note=pl.Series([" ".join(rng.choice(words, 7)) for _ in range(600)]),
    )


def test_a_wide_export_becomes_a_study_that_runs(init, cli, tmp_path):
    def misspelt(site, rows):
        return rows.rename({"albumin": "Albumine"}) if site == "site01" else rows

    data = write_wide(hospital_export(), tmp_path / "data", misspelt)
    settings, text, finished = init()
    assert settings.outcome == "died"
    assert settings.reading.id == ("MRN",)
    assert settings.reading.rename == {"Albumine": "albumin"}
    assert settings.modalities == {
        "age": ("age", "smoker", "ward"),
        "crp": ("crp", "sodium", "urea", "albumin"),
        "ct": ("ct_volume", "ct_density", "grade"),
        "note": ("note",),
    }
    assert settings.kinds == {"note": "text"}
    assert set(settings.exclude) == {"full_name", "consent", "los_days", "destination"}
    assert "destination  # nearly determines 'died'" in text
    assert "Problem" not in finished.err
    study, run = tmp_path / "study.yaml", tmp_path / "run"
    cli("simulate", data, "--study", study, "--out", run, "calibration.boosting=false").succeeded()
    assert 0.65 < json.loads((run / "metrics.json").read_text())["overall"]["auroc"] < 0.95


def test_folders_of_files_get_their_kinds_in_comments_and_keep_given_settings(init, tmp_path):
    support.write_sites(support.cohort(), tmp_path / "data")
    settings, text, _ = init("--outcome", "died", "seed=3", "privacy.min_count=2")
    assert settings == resolve_settings(None, ["outcome=died", "seed=3", "privacy.min_count=2"])
    assert "#   history: table of 3 columns, for 100% of subjects, at 3 of 3 sites" in text


def test_an_unclear_outcome_is_left_open_with_its_candidates(init, tmp_path):
    write_wide(support.cohort().drop("y").rename({"died": "flag"}), tmp_path / "data")
    settings, text, _ = init()
    assert settings.outcome == ""
    assert "Candidates: flag, grade, smoker." in text


def test_a_time_and_an_event_are_proposed_as_survival(init, tmp_path):
    frame = support.cohort().with_columns(time=pl.col("y").abs()).drop("y")
    write_wide(frame.rename({"died": "event"}), tmp_path / "data")
    settings = init()[0]
    assert (settings.outcome, settings.event, settings.exclude) == ("time", "event", ())


def test_the_patient_beside_a_stay_is_kept_for_the_split(init, tmp_path):
    frame = support.cohort().drop("y", "split").rename({"id": "Fallnummer"})
    write_wide(frame.with_columns(patient_id=pl.int_range(400) // 4), tmp_path / "data")
    reading = init()[0].reading
    assert (reading.id, reading.rename) == (("Fallnummer",), {"patient_id": "patient"})


def test_nothing_is_proposed_where_nothing_can_be_read(cli, tmp_path):
    (tmp_path / "data" / "north").mkdir(parents=True)
    cli("init", tmp_path / "data", "--out", tmp_path / "study.yaml").refused("no modality file")
    assert not (tmp_path / "study.yaml").exists()


def test_a_file_is_replaced_only_when_asked(init, cli, tmp_path):
    data = support.write_sites(support.cohort(rows=100), tmp_path / "data")
    (study := tmp_path / "study.yaml").write_text("mine")
    cli("init", data, "--out", study).refused("--overwrite")
    cli("init", data, "--out", study, "--overwrite", "--outcome", "dead").refused("'dead'", "died")
    assert study.read_text() == "mine"
    assert init("--overwrite", "--outcome", "died")[0].outcome == "died"


@pytest.mark.parametrize(
    "name", ["yes", "null", "010", "1e3", "a: b # c", 'it\'s "x"', "a\nseed: 9", "é\u2028\x85\x1b"]
)
def test_names_stay_text(name, tmp_path):
    settings = Settings(
        outcome=name,
        modalities={name: (name, "b")},
        kinds={name: "text"},
        exclude=(name,),
        reading=Reading(id=(name,), rename={name: name}),
    )
    draft = Draft(tmp_path / name, settings, True, [name], {name: name}, {name: name}, [name])
    (tmp_path / "study.yaml").write_text(study_text(draft), "utf-8")
    assert resolve_settings(tmp_path / "study.yaml") == settings


@pytest.mark.parametrize(
    ("usual", "other", "same"),
    [
        ("heart_rate", "Heart Rate", True),
        ("haemoglobin", "hemoglobin", True),
        ("creatinine", "creatniine", True),
        ("TroponinT", "TroponinI", False),
        ("weight", "height", False),
        ("pressure_1", "pressure_11", False),
    ],
)
def test_only_another_spelling_is_renamed(usual, other, same):
    found = renamings([["age", other], ["age", usual], ["age", usual]], ())
    assert found == ({other: usual} if same else {})


def test_a_panel_is_a_modality_even_if_everybody_has_it():
    genes = [f"gene_{index}" for index in range(20_000)]
    filled = np.ones((200, 20_003), dtype=bool)
    filled[::3, 1:3] = False
    assert group_columns(["age", "a", "b", *genes], filled) == [["age"], genes, ["a", "b"]]
