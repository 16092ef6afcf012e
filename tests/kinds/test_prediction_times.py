"""What happens after the prediction time reaches neither a model nor a prediction."""

from datetime import datetime, timedelta

import polars as pl
from numpy.testing import assert_array_equal

from tests.kinds.sites import fit, write
from tests.support import predictions

ORIGIN = datetime(2020, 1, 1)


def with_verdicts(files, time):
    """Codes and notes at `time` that give the outcome away."""
    ill = files["labels"].filter(pl.col("y") > 0).select("id", time=pl.lit(float(time)))
    added = {
        "codes": pl.concat([ill.with_columns(code=pl.lit(c), value=9.0) for c in ("R99", "I50.9")]),
        "notes": ill.with_columns(text=pl.lit("fever sepsis autopsy")),
    }
    return files | {name: pl.concat([files[name], rows]) for name, rows in added.items()}


def write_meds(files, folder):
    def moment(column):
        return ORIGIN + timedelta(days=1) * pl.col(column)

    subject = pl.col("id").str.slice(1).cast(int).alias("subject_id")
    events = files["codes"].select(
        subject, time=moment("time"), code="DIAGNOSIS//" + pl.col("code"), numeric_value="value"
    )
    labels = files["labels"].select(
        subject, prediction_time=moment("prediction_time"), float_value="y"
    )
    events.write_parquet(folder / "data" / "0.parquet", mkdir=True)
    labels.write_parquet(folder / "labels" / "y.parquet", mkdir=True)
    return folder


def test_later_codes_and_notes_change_no_prediction(files, study, tmp_path):
    model, folder = study
    later = write(with_verdicts(files, 10.001), tmp_path / "later")
    on_time = write(with_verdicts(files, 10), tmp_path / "on_time")
    expected = predictions(model, folder)
    assert_array_equal(predictions(model, later), expected)
    assert_array_equal(predictions(fit(later.parent) / "sites/site0/model", folder), expected)
    assert (predictions(model, on_time) != expected).any()


def test_later_meds_events_change_no_prediction(files, tmp_path):
    folder = write_meds(files, tmp_path / "plain" / "site")
    later = write_meds(with_verdicts(files, 10.001), tmp_path / "later" / "site")
    on_time = write_meds(with_verdicts(files, 10), tmp_path / "on_time" / "site")
    model = fit(folder.parent) / "model"
    expected = predictions(model, folder)
    assert_array_equal(predictions(model, later), expected)
    assert_array_equal(predictions(fit(later.parent) / "model", folder), expected)
    assert (predictions(model, on_time) != expected).any()
