"""From a rectangle of text cells to checked ids and typed columns."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from mosaic_client.tables import spelling
from mosaic_client.tables.grid import read_grid
from mosaic_shared.errors import DataError
from mosaic_shared.study.settings import Reading

SUMMARY_IDS = ("total", "totals", "grand total", "sum", "mean", "average")


@dataclass(frozen=True)
class Table:
    """The subjects of one file, in file order."""

    path: Path
    ids: pl.Series  # String, unique, never null
    cells: pl.DataFrame  # the other columns, each Float64 or String; null is missing
    rows: pl.Series  # each id's row number as a spreadsheet shows it
    decimal_mark: spelling.DecimalMark = "."

    def error(self, column: str, index: int, problem: str) -> DataError:
        """Build the error for the cell of `column` that belongs to `ids[index]`."""
        return DataError(f"{self.path}, row {self.rows[index]}, column {column!r}: {problem}")

    def numbers(self, column: str) -> pl.Series:
        """Give a column as Float64, or raise the error for its first bad cell."""
        return self._numbers(column, may_be_categorical=False)

    def _numbers(self, column: str, *, may_be_categorical: bool) -> pl.Series:
        cells = self.cells[column]
        if cells.dtype == pl.Float64:
            return cells
        values = spelling.parse(cells, self.decimal_mark)
        for index in spelling.is_bad(cells, values).arg_true().head(1):
            problem = spelling.explain(cells[index], may_be_categorical=may_be_categorical)
            raise self.error(column, index, problem)
        return values


def read_table(
    path: Path,
    reading: Reading,
    *,
    text: Collection[str] = (),
    numbers: Collection[str] = (),
    all_text: bool = False,
) -> Table:
    """Read one CSV file, or raise a `DataError` that says where it is wrong and what to do.

    Columns in `numbers` must be numeric. Of the rest, those in `text` or `reading.categorical`,
    or all with `all_text`, stay String, and the others take the type of their cells. These
    lists match names in any letter case.
    """
    grid = read_grid(path, reading.encoding)
    names, shape = grid.names, (len(grid.names), len(grid.ids))
    cells = spelling.blank_missing(grid.cells, reading.missing)
    keep = (grid.ids != "").to_numpy() | cells.is_not_null().to_numpy().reshape(shape).any(axis=0)
    ids, rows = grid.ids.filter(keep), grid.rows.filter(keep)
    cells, height = cells.filter(np.tile(keep, len(names))), len(ids)
    _check_ids(Table(path, ids, pl.DataFrame(), rows))

    def within(columns: np.ndarray) -> pl.Series:
        return pl.Series(np.repeat(columns, height))

    required = _among(names, numbers)
    categorical = _among(names, reading.categorical) & ~required
    # Codes such as 250.1 or 1,2 say nothing of how the file writes its numbers.
    mark = spelling.decimal_mark(cells.filter(within(~categorical)), grid.separator)
    values = spelling.parse(cells, mark)
    has_text = spelling.is_bad(cells, values).to_numpy().reshape(len(names), height).any(axis=1)
    inferred = ~(required | categorical | _among(names, text) | all_text)
    is_numeric = (required | inferred) & ~has_text
    columns = {
        name: (values if is_numeric[column] else cells).slice(column * height, height)
        for column, name in enumerate(names)
    }
    table = Table(path, ids, pl.DataFrame(columns or None, height=height), rows, mark)

    doubtful = inferred & has_text
    long = pl.DataFrame({"cell": cells, "value": values}).filter(within(doubtful))
    long = long.with_columns(column=pl.Series(np.repeat(np.flatnonzero(doubtful), height)))
    for column in sorted([*np.flatnonzero(required & has_text), *spelling.meant_as_numbers(long)]):
        table._numbers(names[column], may_be_categorical=not required[column])
    return table


def _among(names: list[str], chosen: Collection[str]) -> np.ndarray:
    folded = {name.casefold() for name in chosen}
    return np.array([name.casefold() in folded for name in names], dtype=bool)


def _check_ids(table: Table) -> None:
    ids = table.ids
    if (index := ids.index_of("")) is not None:
        raise table.error("id", index, "the id is empty. Fill it in, or remove the row.")
    if (index := ids.str.to_lowercase().index_of("id")) is not None:
        raise table.error("id", index, "this row repeats the header. Remove it.")
    if len(ids) and ids[-1].lower().rstrip(":") in SUMMARY_IDS:
        raise table.error("id", -1, "this row is a summary, not a subject. Remove it.")
    if (index := ids.is_first_distinct().index_of(False)) is not None:
        first = table.rows.filter(ids == ids[index])[0]
        raise table.error("id", index, f"this id is also in row {first}. Keep one row for each id.")
