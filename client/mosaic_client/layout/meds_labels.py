"""A MEDS folder's rows, each a subject at a prediction time, with their labels and split."""

from pathlib import Path

import polars as pl
from msgspec import Struct

from mosaic_client.layout.findings import Findings, listed
from mosaic_client.layout.folder import parquet_files
from mosaic_client.tables import Table
from mosaic_shared.errors import DataError
from mosaic_shared.study.settings import Settings

SUBJECT, TIME = "subject_id", "prediction_time"
VALUES = ("boolean_value", "integer_value", "float_value", "categorical_value")
WRITTEN = pl.col(TIME).dt.to_string("%Y-%m-%dT%H:%M:%S%.f")
ID = pl.concat_str(SUBJECT, WRITTEN, separator="@", ignore_nulls=True).alias("id")


class MedsRows(Struct, frozen=True):
    times: pl.DataFrame  # id, subject_id, prediction_time
    labels: Table | None = None


def scan(path: Path, *columns: str) -> pl.LazyFrame:
    """A file that has `columns`, with subjects as text and times in microseconds of UTC."""
    try:
        frame = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        schema = frame.collect_schema()
    except (OSError, pl.exceptions.PolarsError):
        raise DataError(f"{path}: this cannot be read as Parquet. Export it again.") from None
    if absent := [column for column in columns if column not in schema]:
        raise DataError(f"{path} lacks the MEDS columns {listed(absent)}. Rename or add them.")
    for column in {"time", TIME}.intersection(columns):
        if schema[column] not in (pl.Datetime, pl.Date, pl.Null):
            raise DataError(f"{path}, column {column!r}: MEDS needs timestamps. Convert it.")
        frame = frame.with_columns(pl.col(column).cast(pl.Datetime("us")))
    return frame.with_columns(pl.col(SUBJECT).cast(pl.String))


def labelled_rows(
    folder: Path, settings: Settings, findings: Findings, *, scoring: bool
) -> MedsRows | None:
    """None where the folder has no labels to use."""
    tasks: dict[str, list[Path]] = {}
    for path in parquet_files(folder / "labels"):
        name = path.relative_to(folder / "labels").parts[0].removesuffix(".parquet")
        tasks.setdefault(name.casefold(), []).append(path)
    if not tasks or (scoring and settings.outcome.casefold() not in tasks):
        return None
    names = [settings.outcome] if scoring else [settings.outcome, *settings.label_columns[1:]]
    if absent := [name for name in names if name.casefold() not in tasks]:
        raise DataError(
            f"{folder / 'labels'} has no file for {listed(absent)}. Give --outcome one of "
            f"{', '.join(tasks)}, or add the file."
        )
    rows, *others = (_task(tasks[name.casefold()], name, scoring=scoring) for name in names)
    if scoring:
        return MedsRows(rows)
    for other in others:
        rows = rows.join(other.drop(SUBJECT, TIME), on="id", how="left", maintain_order="left")
    cells = rows.select(*dict.fromkeys(names), WRITTEN, patient=SUBJECT)
    if (held_out := _held_out(folder)) is not None:
        is_test = pl.col("patient").is_in(held_out.implode())
        cells = cells.with_columns(
            split=pl.when(is_test).then(pl.lit("test")).otherwise(pl.lit("train"))
        )
    else:
        findings.notes.append(
            f"{folder} has no metadata/subject_splits.parquet, so test_fraction decides the split."
        )
    numbers = pl.int_range(1, rows.height + 1, eager=True)
    labels = Table(tasks[settings.outcome.casefold()][0], rows["id"], cells, numbers)
    return MedsRows(rows.select("id", SUBJECT, TIME), labels)


def unlabelled_rows(
    folder: Path, events: pl.LazyFrame, findings: Findings, *, scoring: bool
) -> MedsRows:
    findings.notes.append(
        f"{folder} has no labels for the outcome, so each subject is taken at their last event."
    )
    rows = events.drop_nulls(SUBJECT).group_by(SUBJECT).agg(pl.max("time").alias(TIME)).collect()
    if not scoring and (held_out := _held_out(folder)) is not None:
        rows = rows.filter(~pl.col(SUBJECT).is_in(held_out.implode()))
    return MedsRows(rows.select(ID, SUBJECT, TIME).sort("id"))


def _task(paths: list[Path], name: str, *, scoring: bool) -> pl.DataFrame:
    frames = []
    for path in paths:
        frame = _collected(path, SUBJECT, TIME)
        for column in (SUBJECT, TIME):
            for row in frame[column].is_null().arg_true().head(1):
                raise DataError(
                    f"{path}, row {row + 1}, column {column!r}: it is empty. "
                    "Fill it in, or remove the row."
                )
        label = [] if scoring else [_label(path, frame).alias(name)]
        frames.append(frame.select(ID, SUBJECT, TIME, *label))
    rows = pl.concat(frames)
    if (row := rows["id"].is_first_distinct().index_of(False)) is not None:
        where = f"{paths[0].parent}" if paths[1:] else f"{paths[0]}, row {row + 1}"
        raise DataError(f"{where}: a subject has two rows for one prediction time. Keep one.")
    return rows


def _label(path: Path, frame: pl.DataFrame) -> pl.Series:
    """Writers often give all four value columns, and fill one."""
    present = [column for column in VALUES if column in frame.columns]
    filled = [column for column in present if frame[column].count()] or present[:1]
    if len(filled) != 1:
        raise DataError(f"{path}: the label must be in just one of {listed(VALUES)}. Fill one.")
    label = frame[filled[0]]
    if label.dtype.is_float():
        label = label.fill_nan(None)
    return (label.cast(pl.Int8) if label.dtype == pl.Boolean else label).cast(pl.String)


def _held_out(folder: Path) -> pl.Series | None:
    path = folder / "metadata" / "subject_splits.parquet"
    if not path.exists():
        return None
    splits = _collected(path, SUBJECT, "split")
    return splits.filter(pl.col("split").cast(pl.String) == "held_out")[SUBJECT]


def _collected(path: Path, *columns: str) -> pl.DataFrame:
    try:
        return scan(path, *columns).collect()
    except pl.exceptions.PolarsError:
        raise DataError(f"{path}: this cannot be read as Parquet. Export it again.") from None
