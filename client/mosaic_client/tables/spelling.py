"""Which cells are missing, which are numbers, and which only look like numbers."""

import re
from collections.abc import Collection
from functools import cache
from typing import Literal

import polars as pl

# None: the file does not show whether 1,234 or 1.234 is about one or about a thousand.
DecimalMark = Literal[".", ","] | None

MANY_NUMBERS = 10
GROUPED = r"^[+−-]?[1-9]\d{0,2}(?:[.,'’\s]\d{3})+(?:[.,]\d+)?$"
GAP = r"'’\s"
OTHER_MARK = {".": ",", ",": "."}
FULL_WIDTH = {chr(code + 0xFEE0): chr(code) for code in range(0x21, 0x7F)}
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
BOUND = r"^(?:[<>]=?|=[<>]|[≤≥])\s*"
BAND = r"^\d[\d.,]*\s*(?:[-–]|to)\s*<?\d[\d.,]*$"
ORDINAL = r"(?i)^\d+(?:st|nd|rd|th)\b"
PLACEHOLDER = r"^(?:[?.–—-]+|#.*[!?])$"


@cache
def missing_codes(spellings: tuple[str, ...]) -> tuple[float, ...]:
    """List the spellings of a missing cell that are numbers."""
    words = pl.Series(list(spellings), dtype=pl.String).str.strip_chars()
    return tuple(_floats(words).drop_nulls().drop_nans())


def blank_missing(cells: pl.Series, spellings: Collection[str]) -> pl.Series:
    """Set empty and missing cells to null. A code such as -999 also covers -999.0."""
    words = "|".join(pl.escape_regex(word.strip()) for word in spellings)
    missing = cells.str.contains(f"(?i)^(?:{words})?$")
    if codes := missing_codes(tuple(spellings)):
        values = _floats(cells.str.replace(",", ".", literal=True))
        missing |= values.is_in(codes).fill_null(False)
    return cells.set(missing, None)


def proves(cells: pl.Series, mark: str) -> bool:
    """Tell whether some cell has `mark` where it cannot be a thousands separator."""
    marked = cells.filter(cells.str.contains(mark, literal=True))
    if marked.is_empty():
        return False
    marked = marked.str.replace(BOUND, "")
    after_groups = rf"^[+−-]?\d{{1,3}}(?:[{OTHER_MARK[mark]}{GAP}]\d{{3}})+[{mark}]\d+$"
    alone = marked.str.contains(DECIMAL) & ~marked.str.contains(GROUPED)
    return alone.any() or marked.str.contains(after_groups).any()


def ungroup(cells: pl.Series, mark: DecimalMark) -> pl.Series:
    """Remove a column's thousands separators. 1,234 needs a cell such as 1,234.5 beside it."""
    groups = GAP
    if mark:
        other = OTHER_MARK[mark]
        if cells.str.contains(rf"\d[{other}]\d{{3}}[.,]\d").any():
            groups += other
    grouped = rf"^[+−-]?[1-9]\d{{0,2}}(?:[{groups}]\d{{3}})+(?:[{mark or '.'}]\d+)?$"
    is_grouped = cells.str.contains(grouped).fill_null(False)
    return cells.str.replace_all(f"[{groups}]", "").zip_with(is_grouped, cells)


def narrow(cells: pl.Series) -> pl.Series:
    """Replace the full-width letters and digits that East Asian keyboards type."""
    if not cells.str.contains("[\uff01-\uff5e]").any():
        return cells
    return cells.str.replace_many(FULL_WIDTH)


def has_dates(cells: pl.Series) -> bool:
    """Tell whether most filled cells look like dates."""
    return 2 * cells.str.contains(DATE).sum() > cells.count()


def parse_limits(cells: pl.Series, mark: DecimalMark) -> pl.Series:
    """Parse a value beyond a laboratory's range, such as <0.5, as its limit."""
    return parse(cells.str.replace(BOUND, ""), mark)


def parse(cells: pl.Series, mark: DecimalMark) -> pl.Series:
    """Parse as Float64, with null for every cell that is not a number."""
    swaps = {"−": "-"}
    if mark != ".":
        swaps["."] = "?"
    if mark == ",":
        swaps[","] = "."
    return _floats(cells.str.replace_many(swaps))


def first(mask: pl.Series) -> list[int]:
    """List the first marked index, if there is one."""
    return mask.arg_true().head(1).to_list() if mask.any() else []


def is_bad(cells: pl.Series, values: pl.Series) -> pl.Series:
    """Mark the filled cells that gave no finite number."""
    return cells.is_not_null() & ~values.is_finite().fill_null(False)


def meant_as_numbers(long: pl.DataFrame) -> set[int]:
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
    # Bounds and bands with no number among them, such as <40, 40-65 and >65, name levels.
    band = (cell.str.contains(BOUND) | cell.str.contains(BAND)) & ~cell.str.contains(DATE)
    banded = (band | ~pl.col("numeric")).all() & value.is_null().all()
    verdicts = levels.group_by("column").agg(
        meant=value.is_not_null().all()
        | ((count * pl.col("numeric")).sum() > (count * pl.col("word")).sum())
        | (pl.col("numeric").sum() > MANY_NUMBERS),
        banded=banded & (pl.col("numeric").sum() <= MANY_NUMBERS),
    )
    return set(verdicts.filter("meant", banded=False)["column"])


def explain(cell: str) -> str:
    """Say why a cell is not a number and how to mend it, without quoting it."""
    if re.match(GROUPED, re.sub(BOUND, "", cell)):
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
            "this cell has text beside its number, such as a unit or %. "
            "Keep only the number, empty the cell, or list its spelling in reading.missing"
        )
    else:
        problem = (
            "this cell is text among numbers. "
            "Correct or empty the cell, or list its spelling in reading.missing"
        )
    return problem


def _floats(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.Float64, strict=False)
