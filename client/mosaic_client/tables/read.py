"""From a file to checked ids and typed columns."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path

import numpy as np
import polars as pl

from mosaic_client.tables import spelling
from mosaic_client.tables.columns import DATES, SPACES, stacks, tidy_levels, type_columns
from mosaic_client.tables.formats import opened
from mosaic_client.tables.header import Header, fold
from mosaic_client.tables.source import Body
from mosaic_client.tables.table import Table
from mosaic_shared.errors import DataError
from mosaic_shared.study.settings import Reading

SUMMARY_IDS = ("total", "totals", "grand total", "sum", "mean", "average")
ROUNDED_ID = r"^\d(?:[.,]\d+)?[eE]\+\d\d$"
WHOLE_ID = r"^(?:0|[1-9]\d*)[.,]0+$"
VERBATIM = ("text", "path")
MAX_FAULTS = 20
MAX_NAMED = 3


def read_header(path: Path, reading: Reading) -> list[str]:
    """List the columns other than the id, as the study names them."""
    with opened(path, reading) as source:
        return list(source.header.columns.values())


def read_table(
    path: Path,
    reading: Reading,
    *,
    text: Collection[str] = (),
    numbers: Collection[str] = (),
    all_text: bool = False,
    repeated_ids: bool = False,
    columns: Callable[[str], bool] | None = None,
) -> Table:
    """Read one file, or raise a `DataError` that says where it is wrong and what to do.

    Columns in `numbers` must be numeric. Of the rest, those in `text` or `reading.categorical`,
    or all with `all_text`, stay String, and the others take the type of their cells. These
    lists match names in any letter case. With `repeated_ids`, an id may have many rows and the
    inside of a cell is left as it is. Columns that fail `columns` are left out unchecked.
    """
    with opened(path, reading) as source:
        header = source.header
        wanted = {at: name for at, name in header.columns.items() if not columns or columns(name)}
        body = source.body([header.key, *wanted])
    body, ids = _subjects(body, header, wanted, reading)
    remarks = list(body.notes)
    if len(ids) and re.match(WHOLE_ID, ids[0]) and ids.str.contains(WHOLE_ID).all():
        ids = ids.str.replace(r"[.,]0+$", "")
        remarks.append("every id ends in .0, and was read as a whole number")

    names = list(wanted.values())
    required = _among(names, numbers)
    categorical = _among(names, reading.categorical) - required
    kept_text = (set(names) if all_text else _among(names, text) | categorical) - required
    plain, strings, mark = _cut(body, wanted, kept_text, categorical, reading)
    doubtful = {name: cells for name, cells in strings.items() if name not in kept_text}
    typed = type_columns(doubtful, required, mark, reading.dates)
    levels = {
        name: cells
        for name, cells in strings.items()
        if not (repeated_ids or name in typed.numbers or name.lower() in VERBATIM)
    }
    tidied = tidy_levels(levels)
    found = plain | strings | tidied | typed.numbers

    cells = pl.DataFrame([found[name].alias(name) for name in names] or None, height=len(ids))
    remarks += _notes(header, typed.converted | {SPACES: list(tidied)})
    notes = tuple(f"{path}: {remark}." for remark in remarks)
    dated = frozenset(typed.converted.get(DATES, ()))
    table = Table(path, ids, cells, body.rows, mark, notes, reading.dates, dated)
    faults = [("id", fault) for fault in _id_faults(table, header, repeated_ids)]
    _refuse(table, [*faults, *typed.faults.items()])
    return table


def _subjects(
    body: Body, header: Header, wanted: Collection[int], reading: Reading
) -> tuple[Body, pl.Series]:
    """Give the ids, less the rows that have neither an id nor a value."""
    ids = body.text([header.key])[0].alias("id")
    keep = (ids != "").to_numpy(writable=True)
    if keep.all():
        return body, ids
    nameless = body.filter(~keep).text(list(wanted))
    if nameless:
        filled = spelling.blank_missing(pl.concat(nameless), reading.missing).is_not_null()
        keep[np.flatnonzero(~keep)] = filled.to_numpy().reshape(len(nameless), -1).any(axis=0)
    return body.filter(keep), ids.filter(keep)


def _cut(
    body: Body,
    wanted: Mapping[int, str],
    kept_text: Collection[str],
    categorical: Collection[str],
    reading: Reading,
) -> tuple[dict[str, pl.Series], dict[str, pl.Series], spelling.DecimalMark]:
    """Give the columns of plain numbers, the other columns as text, and the decimal mark."""

    def as_text(positions: list[int]) -> dict[str, pl.Series]:
        raw = dict(zip((wanted[at] for at in positions), body.text(positions), strict=True))
        blanked: dict[str, pl.Series] = {}
        for stack in stacks(raw):
            blanked |= stack.split(spelling.blank_missing(stack.cells, reading.missing))
        return blanked

    def proven(mark: str) -> bool:
        # Codes such as 250.1 or 1,2 say nothing of how the file writes its numbers.
        measures = {name: cells for name, cells in strings.items() if name not in categorical}
        return any(spelling.proves(stack.cells, mark) for stack in stacks(measures))

    # Spreadsheets write semicolons where a point groups thousands.
    semicolons = body.separator == ";"
    candidates = [at for at, name in wanted.items() if not semicolons and name not in kept_text]
    plain = body.plain(candidates, reading.missing)
    strings = as_text([at for at in wanted if at not in plain])
    comma = proven(",")
    if not comma and not semicolons:
        return {wanted[at]: values for at, values in plain.items()}, strings, "."
    strings |= as_text(list(plain))  # here 1.234 may mean a thousand and more
    return {}, strings, "." if proven(".") else "," if comma else None


def _among(names: list[str], chosen: Collection[str]) -> set[str]:
    folded = set(map(fold, chosen))
    return {name for name in names if name.casefold() in folded}


def _notes(header: Header, converted: Mapping[str, list[str]]) -> Iterator[str]:
    if header.row > 1:
        yield f"the header is in row {header.row}, and what is above it was skipped"
    if not header.names[0]:
        yield "the first column was skipped, as it has no name and at most numbers the rows"
    for conversion, names in converted.items():
        if names:
            more = f" and {len(names) - MAX_NAMED:,} more" if len(names) > MAX_NAMED else ""
            yield f"{conversion} in {', '.join(map(repr, names[:MAX_NAMED]))}{more}"


def _id_faults(table: Table, header: Header, repeated_ids: bool) -> Iterator[tuple[int, str]]:
    ids = table.ids
    for index in spelling.first(ids == ""):
        yield index, "the id is empty. Fill it in, or remove the row."
    for index in spelling.first(
        ids.str.contains(f"(?i)^(?:id|{pl.escape_regex(header.key_name)})$")
    ):
        yield index, "this row repeats the header. Remove it."
    if len(ids) and ids[-1].lower().rstrip(":") in SUMMARY_IDS:
        yield -1, "this row is a summary, not a subject. Remove it."
    for index in spelling.first(ids.str.contains(ROUNDED_ID)):
        yield index, "a spreadsheet has rounded this id. Export the ids again, as text."
    if not repeated_ids and ids.n_unique() < len(ids):
        for index in spelling.first(~ids.is_first_distinct() & (ids != "")):
            first = table.rows.filter(ids == ids[index])[0]
            yield index, f"this id is also in row {first}. Keep one row for each id."


def _refuse(table: Table, faults: list[tuple[str, tuple[int, str]]]) -> None:
    lines = [str(table.error(name, *fault)) for name, fault in faults[:MAX_FAULTS]]
    if len(faults) > MAX_FAULTS:
        lines.append(f"{table.path}: {len(faults) - MAX_FAULTS:,} more columns have a bad cell.")
    if lines:
        raise DataError("\n".join(lines))
