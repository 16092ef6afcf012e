"""Codes, notes and images, up to each id's prediction time."""

import polars as pl
from msgspec.structs import replace

from mosaic_client.layout.findings import Findings
from mosaic_client.layout.parts import Part
from mosaic_client.tables import Table
from mosaic_client.tables.columns import type_columns
from mosaic_shared.errors import DataError


class PredictionTimes:
    def __init__(self, labels: Table, column: str) -> None:
        self.place = f"{labels.path}, column {column!r}"
        self.ids = labels.ids
        self.times, self.are_dates = labels.times(column)

    def of(self, ids: pl.Series) -> pl.Series:
        known = pl.DataFrame({"id": self.ids, "until": self.times})
        return ids.to_frame("id").join(known, on="id", how="left", maintain_order="left")["until"]


def events_of(part: Part, table: Table, until: PredictionTimes | None, findings: Findings) -> Table:
    """Later rows go before any cell is checked, so that they cannot even cause a refusal."""
    content, *values = part.columns
    table = table.take(table.cells[content].is_not_null().arg_true())
    if part.time:
        table = _in_time(table, part.time, until, findings)
    if part.kind == "image":
        cells = {"path": _existing_paths(table, content)}
    elif part.kind == "text":
        cells = {"text": table.cells[content].cast(pl.String)}
    else:
        none = pl.repeat(None, len(table.ids), dtype=pl.Float64, eager=True)
        value = _values(part, table, values[0], findings) if values else none
        cells = {"code": table.cells[content].cast(pl.String), "value": value}
    return replace(table, cells=pl.DataFrame(cells))


def _in_time(table: Table, column: str, until: PredictionTimes | None, findings: Findings) -> Table:
    """Earliest first, after the rows with no time, which hold at any time."""
    times, are_dates = table.times(column)
    rows = pl.DataFrame({"time": times}).with_row_index()
    if until and times.count():
        if until.times.count() and are_dates != until.are_dates:
            own, other = ("dates", "numbers") if are_dates else ("numbers", "dates")
            raise DataError(
                f"{table.path}, column {column!r}: it holds {own}, but {until.place} holds "
                f"{other}. Write both as dates, or both as numbers on one scale."
            )
        limits = until.of(table.ids)
        if untimed := table.ids.filter(times.is_not_null() & limits.is_null()).n_unique():
            findings.notes.append(
                f"{table.path}: {untimed} ids have no prediction time in {until.place}, so their "
                "rows with a time are not used."
            )
        rows = rows.filter(times.is_null() | (times <= limits))
    return table.take(rows.sort("time", maintain_order=True)["index"])


def _values(part: Part, table: Table, column: str, findings: Findings) -> pl.Series:
    """Read as a table's numbers are, with limits such as <0.5."""
    cells = table.cells[column].cast(pl.String)
    typed = type_columns({column: cells}, [column], table.decimal_mark, table.date_order)
    for index, problem in typed.faults.values():
        advice = f"To use the codes alone, set exclude=[{part.name}/{column}]."
        raise table.error(column, index, f"{problem} {advice}")
    findings.notes += [f"{table.path}: {change} in {column!r}." for change in typed.converted]
    return typed.numbers[column]


def _existing_paths(table: Table, column: str) -> pl.Series:
    written = table.cells[column].cast(pl.String).str.replace_all("\\", "/", literal=True)
    paths = [table.path.absolute().parent / each for each in written]
    if absent := [index for index, path in enumerate(paths) if not path.is_file()]:
        more = f", nor for {len(absent) - 1:,} other rows" if absent[1:] else ""
        raise table.error(
            column,
            absent[0],
            f"there is no such file{more}. Give each path from {table.path.parent}, in the "
            "file's own letter case, or empty the cell.",
        )
    return pl.Series(list(map(str, paths)), dtype=pl.String)
