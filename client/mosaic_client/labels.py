"""labels.csv: the outcome, the split, and which rows belong to one patient."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from mosaic_client.tables import Table, read_table
from mosaic_shared.arrays import Array, Indices, Mask
from mosaic_shared.errors import DataError
from mosaic_shared.study.settings import Settings

EVENT_WORDS = {"yes": "no", "true": "false", "y": "n"}
RESERVED = ("split", "patient")


@dataclass(frozen=True)
class Labels:
    """Each array has one entry a row of the file."""

    table: Table
    outcome: Array
    event_level: str | None  # the word that stands for 1, where the file has words
    patient: Indices
    test: Mask


def read_labels(path: Path, settings: Settings) -> Labels:
    table = read_table(path, settings.reading, all_text=True)
    columns = {column.casefold(): column for column in table.cells.columns}
    outcomes = {key: column for key, column in columns.items() if key not in RESERVED}
    if (outcome_column := outcomes.get(settings.outcome.casefold())) is None:
        raise DataError(
            f"{path} has no outcome column {settings.outcome!r}. Give --outcome one of its "
            f"columns ({', '.join(outcomes.values()) or 'it has none'}), or add the column, "
            "empty if this site has no labels."
        )
    outcome, event_level = _outcome(table, outcome_column, settings)
    names = table.ids
    if "patient" in columns:
        names = table.cells[columns["patient"]].fill_null(table.ids)
    patient = patient_hashes(names)
    if "split" in columns:
        test = _given_split(table, columns["split"], outcome, patient)
    else:
        test = patient_hashes(names, settings.seed) < settings.test_fraction * 2**63
    return Labels(table, outcome, event_level, patient, test)


def patient_hashes(names: Iterable[str], seed: int = 0) -> Indices:
    """Uniform on [0, 2⁶³), and the same wherever the patient's row stands."""
    digests = (hashlib.blake2b(f"{seed}:{name}".encode(), digest_size=8).digest() for name in names)
    return (np.frombuffer(b"".join(digests), "<u8") >> 1).astype(np.int64)


def _refuse_any(table: Table, column: str, wrong: Mask, problem: str) -> None:
    if wrong.any():
        raise table.error(column, int(wrong.argmax()), problem)


def _outcome(table: Table, column: str, settings: Settings) -> tuple[Array, str | None]:
    words = table.cells[column].str.to_lowercase()
    commonest_first = words.drop_nulls().sort().value_counts(sort=True)[:, 0].to_list()
    if not commonest_first:
        return np.full(len(words), np.nan), None
    if settings.event_level is not None:
        event = settings.event_level.lower()
        if event not in commonest_first and len(commonest_first) > 1:
            raise DataError(
                f"{table.path}, column {column!r}: no cell is {settings.event_level!r}. "
                "Set event_level to the event as this column spells it."
            )
        other = next((word for word in commonest_first if word != event), event)
        return _two_levels(table, column, words, event, other), event
    for event, other in EVENT_WORDS.items():
        if commonest_first[0] in (event, other):
            return _two_levels(table, column, words, event, other), event
    if not any(character.isdigit() for character in commonest_first[0]):
        raise DataError(
            f"{table.path}, column {column!r}: the outcome is text. It must be numbers, 0/1, "
            "true/false or yes/no; for two other levels, name the event with event_level=LEVEL."
        )
    numbers = table.numbers(column).to_numpy().astype(float)
    _check_binary(table, column, numbers, settings)
    return numbers, None


def _two_levels(table: Table, column: str, words: pl.Series, event: str, other: str) -> Array:
    coded = words.replace_strict({other: 0.0, event: 1.0}, default=None, return_dtype=pl.Float64)
    _refuse_any(
        table,
        column,
        (coded.is_null() & words.is_not_null()).to_numpy(),
        f"the outcome is binary, with the event {event!r}, but this cell is a third level. "
        "Correct or empty the cell, or check event_level.",
    )
    return coded.to_numpy()


def _check_binary(table: Table, column: str, numbers: Array, settings: Settings) -> None:
    """A stray 2 or 9 must not quietly turn a 0/1 outcome into a continuous one."""
    binary = np.isin(numbers, (0, 1))
    stray = ~binary & ~np.isnan(numbers)
    looks_binary = stray.sum() < 0.05 * binary.sum() and len(np.unique(numbers[stray])) <= 2
    if settings.family == "binomial" or (settings.family is None and looks_binary):
        _refuse_any(
            table,
            column,
            stray,
            "a binary outcome is 0 or 1, and this cell is neither. Correct or empty the cell; set "
            "event_level=VALUE for another coding, or family=gaussian if it is continuous.",
        )


def _given_split(table: Table, column: str, outcome: Array, patient: Indices) -> Mask:
    split = table.cells[column].str.to_lowercase().fill_null("").to_numpy()
    test = split == "test"
    unlabelled = (split == "") & np.isnan(outcome)
    _refuse_any(
        table,
        column,
        ~(test | (split == "train") | unlabelled),
        "the split must be train or test. Correct the cell, or remove the column.",
    )
    tested = np.isin(patient, patient[test])
    _refuse_any(
        table,
        column,
        tested & (split == "train"),
        "this patient has both train and test rows. Put all of a patient's rows on one side.",
    )
    return tested
