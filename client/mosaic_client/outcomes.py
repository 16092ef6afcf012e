"""The outcome's columns of labels.csv, as numbers."""

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from mosaic_client.tables import Table
from mosaic_shared.arrays import Array, Mask
from mosaic_shared.errors import DataError, SettingsError
from mosaic_shared.method.outcome import class_code
from mosaic_shared.study.settings import Settings

EVENT_WORDS = {"yes": "no", "true": "false", "y": "n"}
RESERVED = ("split", "patient")
GREATEST_CLASSES = 50
GREATEST_DURATION = 1e12


class Outcomes(Struct, frozen=True):
    """For survival, `values` is the event and `durations` the time to it or to censoring."""

    values: Array
    event_level: str | None = None  # the word that stands for 1, where the file has words
    classes: tuple[str, ...] = ()
    durations: Array | None = None  # follow-up, or a count's exposure


def read_outcomes(table: Table, settings: Settings) -> Outcomes:
    column = _column(table, settings.outcome, "--outcome")
    if len({name.casefold() for name in settings.label_columns}) < len(settings.label_columns):
        raise SettingsError(
            f"{column!r} is the outcome. Name another column for the event or the exposure."
        )
    if settings.event is not None:
        time = _durations(table, column)
        refuse_any(table, column, time < 0, "a time cannot be negative. Correct or empty the cell.")
        event = _coded(table, _column(table, settings.event, "--event"), settings)
        return replace(event, values=np.where(np.isnan(time), np.nan, event.values), durations=time)
    outcomes = _coded(table, column, settings)
    if settings.given_family != "poisson":
        return outcomes
    wrong = (outcomes.values < 0) | (outcomes.values % 1 > 0)
    refuse_any(table, column, wrong, "a count is a whole number from 0. Correct or empty the cell.")
    if settings.exposure is None:
        return outcomes
    column = _column(table, settings.exposure, "exposure=")
    exposure = _durations(table, column)
    wrong = ~(exposure > 0) & ~np.isnan(outcomes.values)
    refuse_any(
        table, column, wrong, "a count needs an exposure above 0. Give one, or empty the count."
    )
    return replace(outcomes, durations=exposure)


def refuse_any(table: Table, column: str, wrong: Mask, problem: str) -> None:
    if wrong.any():
        raise table.error(column, int(wrong.argmax()), problem)


def _durations(table: Table, column: str) -> Array:
    durations = table.numbers(column).to_numpy().astype(float)
    problem = f"the number is beyond {GREATEST_DURATION:g}. Correct the cell, or use larger units."
    refuse_any(table, column, durations > GREATEST_DURATION, problem)
    return durations


def _column(table: Table, name: str, option: str) -> str:
    columns = {c.casefold(): c for c in table.cells.columns if c.casefold() not in RESERVED}
    if name.casefold() not in columns:
        raise DataError(
            f"{table.path} has no outcome column {name!r}. Give {option} one of its "
            f"columns ({', '.join(columns.values()) or 'it has none'}), or add the column, "
            "empty if this site has no labels."
        )
    return columns[name.casefold()]


def _coded(table: Table, column: str, settings: Settings) -> Outcomes:
    words = table.cells[column].str.to_lowercase()
    commonest_first = (
        words.alias("word").drop_nulls().sort().value_counts(sort=True)[:, 0].to_list()
    )
    if not commonest_first:
        return Outcomes(np.full(len(words), np.nan))
    if settings.given_family == "multiclass":
        return _classes(table, column, words)
    if settings.event_level is not None:
        event = settings.event_level.lower()
        if event not in commonest_first and len(commonest_first) > 1:
            raise DataError(
                f"{table.path}, column {column!r}: no cell is {settings.event_level!r}. "
                "Set event_level to the event as this column spells it."
            )
        other = next((word for word in commonest_first if word != event), event)
        return _two_levels(table, column, words, event, other)
    for event, other in EVENT_WORDS.items():
        if commonest_first[0] in (event, other):
            return _two_levels(table, column, words, event, other)
    if not any(character.isalpha() for character in commonest_first[0].replace("e", "")):
        numbers = table.numbers(column).to_numpy().astype(float)
        _check_binary(table, column, numbers, settings)
        return Outcomes(numbers)
    if settings.given_family is None:
        return _classes(table, column, words)
    raise DataError(
        f"{table.path}, column {column!r}: the outcome is text. It must be numbers, 0/1, "
        "true/false or yes/no; for two other levels, name the event with event_level=LEVEL."
    )


def _classes(table: Table, column: str, words: pl.Series) -> Outcomes:
    words = words.str.replace(r"^(\d+)\.0*$", "${1}")  # as a spreadsheet may write a class 3
    classes = tuple(sorted(words.drop_nulls().unique()))
    if len(classes) > GREATEST_CLASSES:
        raise DataError(
            f"{table.path}, column {column!r}: the outcome has over {GREATEST_CLASSES} classes. "
            "Group them, or give numbers alone for a continuous outcome."
        )
    codes = words.replace_strict(classes, [*map(class_code, classes)], return_dtype=pl.Float64)
    return Outcomes(codes.to_numpy(), classes=classes)


def _two_levels(table: Table, column: str, words: pl.Series, event: str, other: str) -> Outcomes:
    coded = words.replace_strict({other: 0.0, event: 1.0}, default=None, return_dtype=pl.Float64)
    refuse_any(
        table,
        column,
        (coded.is_null() & words.is_not_null()).to_numpy(),
        f"the outcome is binary, with the event {event!r}, but this cell is a third level. "
        "Correct or empty the cell, check event_level, or set family=multiclass.",
    )
    return Outcomes(coded.to_numpy(), event)


def _check_binary(table: Table, column: str, numbers: Array, settings: Settings) -> None:
    """A stray 2 or 9 must not quietly turn a 0/1 outcome into a continuous one."""
    binary, family = np.isin(numbers, (0, 1)), settings.given_family
    stray = ~binary & ~np.isnan(numbers)
    looks_binary = stray.sum() < 0.05 * binary.sum() and len(np.unique(numbers[stray])) <= 2
    if family == "survival":
        refuse_any(
            table,
            column,
            stray,
            "an event is 1, or 0 for censoring, and this cell is neither. Correct or empty the "
            "cell, or set event_level=VALUE for another coding of the two.",
        )
    if family == "binomial" or (family is None and looks_binary):
        refuse_any(
            table,
            column,
            stray,
            "a binary outcome is 0 or 1, and this cell is neither. Correct or empty the cell; set "
            "event_level=VALUE for another coding, or family=gaussian if it is continuous.",
        )
