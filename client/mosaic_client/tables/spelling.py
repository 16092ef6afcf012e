"""Which cells are missing, which are numbers, and which only look like numbers."""

import re
from collections.abc import Collection
from typing import Literal

import polars as pl

# None: the file does not show whether 1,234 or 1.234 is about one or about a thousand.
DecimalMark = Literal[".", ","] | None

MANY_NUMBERS = 10
GROUPED = r"^[+−-]?[1-9]\d{0,2}(?:[.,'’\s]\d{3})+(?:[.,]\d+)?$"
DECIMAL = r"^[+−-]?\d*[.,]\d+(?:[eE][+-]?\d+)?$"
DATE = (
    r"(?i)^(?:\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|(?:19|20)\d\d-[01]\d$|\d{1,2}:\d\d"
    r"|(?:\d{1,2}[-/. ]*)?(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/., ]*\d\d)"
)
# A number with a bound, a currency or a unit. Grades and bands (2+, 3a, 40-49) are not.
MEASURE = (
    r"^[<>≤≥=~≈(\p{Sc}'\s+−–-]*[.,]?\d[\d.,'’\s]*(?:[eE][+-]?\d+|/\d+)?"
    r"(?:[%‰°)*\p{Sc}/].*|\s\pL.*|\pL[\pL/].*|[gmhLs]|[.,]\d+\pL)?$"
)
ORDINAL = r"(?i)^\d+(?:st|nd|rd|th)\b"
PLACEHOLDER = r"^(?:[?.–—-]+|#.*[!?])$"


def blank_missing(cells: pl.Series, spellings: Collection[str]) -> pl.Series:
    """Set empty and missing cells to null. A code such as -999 also covers -999.0."""
    words = pl.Series(["", *spellings]).str.strip_chars().str.to_lowercase()
    missing = cells.str.to_lowercase().is_in(words.implode())
    codes = _floats(words).drop_nulls().drop_nans()
    if len(codes):
        values = _floats(cells.str.replace(",", ".", literal=True))
        missing |= values.is_in(codes.implode()).fill_null(False)
    return cells.set(missing, None)


def decimal_mark(cells: pl.Series, separator: str) -> DecimalMark:
    """Decide once for a file, from the cells whose mark cannot be a thousands separator."""

    def proven(mark: str) -> bool:
        marked = cells.filter(cells.str.contains(mark, literal=True))
        return (marked.str.contains(DECIMAL) & ~marked.str.contains(GROUPED)).any()

    comma = proven(",")
    # Spreadsheets write semicolons where a point groups thousands.
    if (not comma and separator != ";") or proven("."):
        return "."
    return "," if comma else None


def parse(cells: pl.Series, mark: DecimalMark) -> pl.Series:
    """Parse as Float64, with null for every cell that is not a number."""
    cells = cells.str.replace("−", "-", literal=True)
    if mark != ".":
        cells = cells.str.replace(".", "?", literal=True)
    if mark == ",":
        cells = cells.str.replace(",", ".", literal=True)
    return _floats(cells)


def is_bad(cells: pl.Series, values: pl.Series) -> pl.Series:
    """Mark the filled cells that gave no finite number."""
    return cells.is_not_null() & ~values.is_finite().fill_null(False)


def meant_as_numbers(long: pl.DataFrame) -> list[int]:
    """List the columns that are not categories, from one (column, cell, value) row a cell."""
    cell, value, count = pl.col("cell"), pl.col("value"), pl.col("len")
    # "Inf" is a number only among numbers: it is also short for inferior.
    numeric = (
        value.is_finite().fill_null(False)
        | cell.str.contains(DATE)
        | (cell.str.contains(MEASURE) & ~cell.str.contains(ORDINAL))
    )
    levels = long.drop_nulls("cell").group_by("column", "cell").agg(value.first(), pl.len())
    levels = levels.with_columns(numeric=numeric, word=~numeric & ~cell.str.contains(PLACEHOLDER))
    verdicts = levels.group_by("column").agg(
        meant=value.is_not_null().all()
        | ((count * pl.col("numeric")).sum() > (count * pl.col("word")).sum())
        | (pl.col("numeric").sum() > MANY_NUMBERS)
    )
    return verdicts.filter("meant")["column"].to_list()


def explain(cell: str, *, may_be_categorical: bool) -> str:
    """Say why a cell is not a number and how to mend it, without quoting it."""
    if re.match(GROUPED, cell):
        problem = (
            "this number is ambiguous, as a comma or point may mark thousands or decimals. "
            "Write numbers without thousands separators, with decimal points, in a "
            "comma-separated file"
        )
    elif _floats(pl.Series([cell])).is_infinite().any():
        problem = "this number is infinite. Correct or empty the cell"
    elif re.match(DECIMAL, cell):
        problem = "the file mixes decimal commas and decimal points. Use one mark throughout"
    elif re.match(DATE, cell):
        problem = "this cell is a date or a time. Turn it into a number, such as an age or days"
    elif re.search("[0-9]", cell) and not re.match(PLACEHOLDER, cell):
        problem = (
            "this cell has text beside its number, such as a unit, % or <. "
            "Keep only the number, empty the cell, or list its spelling in reading.missing"
        )
    else:
        problem = (
            "this cell is text among numbers. "
            "Correct or empty the cell, or list its spelling in reading.missing"
        )
    if may_be_categorical:
        problem += ". If the column holds categories, name it in reading.categorical"
    return f"{problem}."


def _floats(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.Float64, strict=False)
