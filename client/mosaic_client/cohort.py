"""One site's subjects, read from its folder and parted into training and test rows."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mosaic_client.coding import (
    LABELS,
    all_ids,
    code_table,
    csv_files,
    positions,
    read_known_modalities,
    unread_tables,
)
from mosaic_client.labels import patient_hashes, read_labels
from mosaic_client.outcomes import RESERVED
from mosaic_client.tables import Table, read_table
from mosaic_shared.arrays import Array, Indices, Mask
from mosaic_shared.errors import DataError
from mosaic_shared.method.outcome import class_code
from mosaic_shared.protocol.declarations import DeclaredModality, Description
from mosaic_shared.study.patterns import by_pattern
from mosaic_shared.study.rows import Rows
from mosaic_shared.study.schema import Modality, Schema
from mosaic_shared.study.settings import Privacy, Settings

GREATEST_LEVELS = 200
GREATEST_COLUMNS = 2000
GREATEST_MAGNITUDE = 1e30


@dataclass(frozen=True)
class Cohort:
    """Coded by the site's own schema. `notes` are for the site's eyes only."""

    schema: Schema
    training: Rows
    test: Rows
    event_level: str | None
    notes: tuple[str, ...]
    classes: tuple[str, ...] = ()


def read_cohort(folder: Path, settings: Settings, known: Schema | None = None) -> Cohort:
    """With a model's `known` schema, only its files are read, and its columns keep their kind."""
    files = csv_files(folder)
    labels = read_labels(files.pop(LABELS), settings) if LABELS in files else None
    if known:
        tables = read_known_modalities(files, known, settings.reading)
    else:
        tables = {name: read_table(path, settings.reading) for name, path in files.items()}
        _check_columns(folder, list(tables.values()), settings)
    ids = all_ids([*tables.values(), *([labels.table] if labels else [])])
    modalities, cells = zip(*(code_table(*entry, ids) for entry in tables.items()), strict=True)

    outcome: Array = np.full(len(ids), np.nan)
    test: Mask = np.zeros(len(ids), dtype=bool)
    patient: Indices = patient_hashes(ids)
    notes = unread_tables(folder)
    rows = Rows.of(cells, outcome, patient, np.ones(len(ids)))
    has_data = rows.observed.sum(axis=1) > 0
    if labels:
        where = positions(labels.table, ids)
        outcome[where], test[where], patient[where] = (
            labels.outcomes.values,
            labels.test,
            labels.patient,
        )
        if labels.outcomes.durations is not None:
            rows.durations[where] = labels.outcomes.durations
        notes += _unmatched_ids(labels.table, has_data[where], int(has_data.sum()))
        notes += (
            [] if labels.outcomes.classes else _doubts_of_kind(labels.outcomes.values, settings)
        )
    else:
        notes.append("There is no labels.csv; this site's rows train the representation only.")
    return Cohort(
        Schema(modalities),
        rows.take(has_data & ~test),
        rows.take(has_data & test).labelled(),
        labels.outcomes.event_level if labels else None,
        tuple(notes),
        labels.outcomes.classes if labels else (),
    )


def _check_columns(folder: Path, tables: list[Table], settings: Settings) -> None:
    if sum(table.cells.width for table in tables) > GREATEST_COLUMNS:
        raise DataError(
            f"{folder}: the modality files have more than {GREATEST_COLUMNS:,} columns in all. "
            "Keep fewer, or reduce the widest file first."
        )
    for table in tables:
        for cells in table.cells.iter_columns():
            where = f"{table.path}, column {cells.name!r}"
            if cells.name.casefold() in (*map(str.casefold, settings.label_columns), *RESERVED):
                raise DataError(f"{where}: this is never a feature. Keep it in labels.csv only.")
            if not cells.dtype.is_float():
                if cells.n_unique() > GREATEST_LEVELS:
                    raise DataError(
                        f"{where}: it has more than {GREATEST_LEVELS} different texts, as free "
                        "text or an identifier would. Remove the column, or group its levels."
                    )
            elif (huge := cells.abs() > GREATEST_MAGNITUDE).any():
                problem = f"the number is beyond {GREATEST_MAGNITUDE:g}. Correct or empty the cell."
                raise table.error(cells.name, huge.arg_true()[0], problem)


def _unmatched_ids(labels: Table, matched: Mask, subjects: int) -> list[str]:
    if len(matched) and subjects and not matched.any():
        raise DataError(
            f"{labels.path}, column 'id': no id occurs in a modality file. Ids are text and must "
            "match exactly, with any leading zeros."
        )
    notes = []
    if unmatched := int((~matched).sum()):
        row = labels.rows[int(matched.argmin())]
        notes.append(
            f"Left out {unmatched} of the ids in labels.csv, which have no value in any modality "
            f"file (the first is in row {row})."
        )
    if unlisted := subjects - int(matched.sum()):
        notes.append(f"{unlisted} ids are not in labels.csv; they train the representation only.")
    return notes


def _doubts_of_kind(outcome: Array, settings: Settings) -> list[str]:
    values = set(outcome[~np.isnan(outcome)])
    if settings.given_family or values <= {0, 1}:
        return []
    if 2 < len(values) <= 20 and all(value >= 0 and value % 1 == 0 for value in values):
        return [
            "The outcome is a few whole numbers, and was taken as continuous. For classes set "
            "family=multiclass, and for counts family=poisson."
        ]
    if len(values) != 2:
        return []
    return [
        "The outcome has two values, but not 0 and 1, so it was taken as continuous. "
        "If it is binary, name the event with event_level=VALUE."
    ]


def describe(cohort: Cohort, training: Rows, limits: Privacy) -> Description:
    """The columns, levels and patterns of the training rows."""
    schema, outcome = cohort.schema, training.labelled().outcome
    classes = tuple(name for name in cohort.classes if class_code(name) in outcome)
    binary = bool(np.isin(outcome, (0, 1)).all())
    return Description(
        tuple(map(_declare, schema.modalities, training.cells)),
        tuple(
            tuple(name for name, seen in zip(schema.names, pattern, strict=True) if seen)
            for pattern, _ in by_pattern(training.observed)
        ),
        None
        if not len(outcome)
        else "multiclass"
        if classes
        else "binomial"
        if binary
        else "gaussian",
        cohort.event_level if len(outcome) else None,
        limits.min_count,
        limits.min_sites,
        classes,
    )


def _declare(modality: Modality, cells: Array) -> DeclaredModality:
    values = dict(zip(modality.columns, cells.T, strict=True))
    empty = tuple(column for column in values if np.isnan(values[column]).all())
    categorical = {
        column: tuple(level for code, level in enumerate(levels) if code in values[column])
        for column, levels in modality.categorical.items()
        if column not in empty
    }
    numeric = tuple(column for column in modality.numeric if column not in empty)
    return DeclaredModality(modality.name, numeric, categorical, empty)
