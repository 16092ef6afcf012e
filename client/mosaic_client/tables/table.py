"""The ids and typed columns of one file."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from mosaic_client.tables import dates, spelling
from mosaic_shared.errors import DataError


class Table(Struct, frozen=True):
    """The rows of one file, in file order."""

    path: Path
    ids: pl.Series  # String, never null; unique unless read with `repeated_ids`
    cells: pl.DataFrame  # the other columns, each Float64 or String; null is missing
    rows: pl.Series  # each id's row number as a spreadsheet shows it
    decimal_mark: spelling.DecimalMark = "."
    notes: tuple[str, ...] = ()  # what was converted or skipped, quoting no value
    date_order: dates.Order = None
    dated: frozenset[str] = frozenset()  # the Float64 columns that were dates

    def error(self, column: str, index: int, problem: str) -> DataError:
        """Build the error for the cell of `column` that belongs to `ids[index]`."""
        return DataError(f"{self.path}, row {self.rows[index]}, column {column!r}: {problem}")

    def numbers(self, column: str) -> pl.Series:
        """Give a column as Float64, or raise the error for its first cell that is no number."""
        cells = self.cells[column]
        if cells.dtype == pl.Float64:
            return cells
        values = spelling.parse(cells, self.decimal_mark)
        if np.isfinite(values.to_numpy()).sum() == cells.count():
            return values
        cells = spelling.ungroup(spelling.narrow(cells), self.decimal_mark)
        values = spelling.parse(cells, self.decimal_mark)
        for index in spelling.first(spelling.is_bad(cells, values)):
            raise self.error(column, index, f"{spelling.explain(cells[index])}.")
        return values

    def times(self, column: str) -> tuple[pl.Series, bool]:
        """Give a column as Float64, and whether it was dates, now days since 1970 in UTC."""
        cells = self.cells[column]
        if cells.dtype == pl.Float64 or not spelling.has_dates(cells):
            return self.numbers(column), column in self.dated
        values, fault = dates.parse(cells, self.date_order)
        if fault:
            raise self.error(column, fault[0], f"{fault[1]}.")
        return values, True

    def take(self, which: pl.Series | np.ndarray | Sequence[int]) -> "Table":
        """Keep the rows of a boolean mask, where null is false, or those at some indices."""
        chosen = pl.Series(which)
        indices = chosen.arg_true() if chosen.dtype == pl.Boolean else chosen.cast(pl.Int64)
        cells = self.cells[indices] if self.cells.width else pl.DataFrame(height=len(indices))
        return replace(
            self, ids=self.ids.gather(indices), cells=cells, rows=self.rows.gather(indices)
        )

    def select(self, columns: Iterable[str]) -> "Table":
        """Keep some columns, in the order given."""
        chosen = [self.cells.get_column(name) for name in columns]
        return replace(self, cells=pl.DataFrame(chosen or None, height=len(self.ids)))
