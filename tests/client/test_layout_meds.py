"""A MEDS folder as a site."""

import shutil
from datetime import datetime

import polars as pl
import pytest

from mosaic.run_folder import site_folders
from mosaic_client.labels import labels_of
from mosaic_client.layout import read_site
from mosaic_shared.errors import DataError
from mosaic_shared.study.settings import Settings
from tests.client.test_layout import read, rows

EVENTS = [
    (1, datetime(2020, 3, 1), "LAB//na", 140.0),
    (1, datetime(1980, 1, 1), "MEDS_BIRTH", None),
    (1, None, "GENDER//F", None),
    (1, datetime(2020, 1, 1), "LAB//k", 4.0),
    (1, datetime(2022, 1, 1), "PROCEDURE//late", None),
    (2, datetime(2019, 1, 1), "DIAGNOSIS//ICD//10//I10", None),
    (2, datetime(2020, 1, 2), "LAB//late", 1.0),
]
FIRST, SECOND, OTHER = "1@2020-01-01T00:00:00", "1@2021-01-01T00:00:00", "2@2020-01-01T00:00:00"


def write(path, records, *columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pl.DataFrame(records, columns, orient="row").write_parquet(path)


def write_labels(folder, records):
    write(folder / "labels/y.parquet", records, "subject_id", "prediction_time", "boolean_value")


@pytest.fixture
def meds(tmp_path):
    columns = ("subject_id", "time", "code", "numeric_value")
    write(tmp_path / "data/train/0.parquet", EVENTS[:5], *columns)
    write(tmp_path / "data/held_out/0.parquet", EVENTS[5:], *columns)
    splits = [(1, "tuning"), (2, "held_out")]
    write(tmp_path / "metadata/subject_splits.parquet", splits, "subject_id", "split")
    early, late = datetime(2020, 1, 1), datetime(2021, 1, 1)
    write_labels(tmp_path, [(1, early, False), (1, late, True), (2, early, True)])
    return tmp_path


def test_a_row_is_a_subject_up_to_a_prediction_time(meds):
    files = read(meds)
    assert list(files.sources) == ["demographics", "diagnoses", "labs", "other"]
    labs = [(FIRST, "LAB//k", 4), (SECOND, "LAB//k", 4), (SECOND, "LAB//na", 140)]
    assert rows(files, "labs") == labs
    assert rows(files, "diagnoses") == [(OTHER, "DIAGNOSIS//ICD//10//I10", None)]
    assert rows(files, "other") == [(FIRST, "GENDER//F", None), (SECOND, "GENDER//F", None)]
    assert dict(rows(files, "demographics")) == pytest.approx({FIRST: 40, SECOND: 41}, abs=0.01)
    labels = labels_of(files.labels, Settings(outcome="y"))
    assert labels.outcomes.values.tolist() == [0, 1, 1]
    assert labels.test.tolist() == [False, False, True]
    assert labels.patient[0] == labels.patient[1] != labels.patient[2]
    assert site_folders(meds) == {meds.name: meds}


def test_rules_and_exclusions(meds):
    rules = ("age >= 18", "last prediction_time")
    files = read(meds, eligibility=rules, exclude=("demographics", "other", "labs/value"))
    assert (files.labels.ids.to_list(), files.ineligible) == ([SECOND], ((1, 1), (1, 1)))
    assert rows(files, "labs") == [(SECOND, "LAB//k", None), (SECOND, "LAB//na", None)]
    assert not files.sources.keys() & {"demographics", "other"}


def test_without_labels_each_subject_is_scored_at_their_last_event(meds):
    assert set(read(meds, scoring=True).sources["labs"].table.ids) == {FIRST, SECOND}
    shutil.rmtree(meds / "labels")
    last = ["1@2022-01-01T00:00:00"] * 2
    assert read(meds).sources["labs"].table.ids.to_list() == last  # held_out trains nothing
    scored = read(meds, scoring=True).sources["labs"].table.ids
    assert scored.to_list() == [*last, "2@2020-01-02T00:00:00"]


def test_refusals(meds, monkeypatch):
    with pytest.raises(DataError, match=r"no file for 'death'.*one of y"):
        read_site(meds, Settings(outcome="death"))
    monkeypatch.setattr("mosaic_client.layout.meds.GREATEST_EVENTS", 5)
    with pytest.raises(DataError, match="more than 5 events"):
        read(meds)
    write_labels(meds, [(1, datetime(2020, 1, 1), False)] * 2)
    (meds / "data/train/0.parquet").write_text("cut")
    with pytest.raises(DataError, match=r"0.parquet: this cannot be read.*\n.*row 2.*two rows"):
        read(meds)
