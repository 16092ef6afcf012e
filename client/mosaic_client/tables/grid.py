"""The rows of a CSV file or a sheet, packed as text and cut into columns a block at a time."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from mosaic_client.tables import spelling
from mosaic_client.tables.header import Header
from mosaic_shared.errors import DataError

BLOCK_CELLS = 500_000
LEADING_COLUMNS = 8  # these are cut without splitting the rest of a row
# Stands for a separator inside a cell. No text file holds it.
ESCAPE = "\0"


@dataclass(frozen=True)
class Grid:
    """One string a row: a cell costs 16 bytes more once cut out, and most end up as numbers."""

    records: pl.Series  # each has exactly `width` cells
    rows: pl.Series
    width: int
    separator: str
    notes: tuple[str, ...] = ()

    def text(self, columns: Sequence[int]) -> list[pl.Series]:
        """Cut out some columns, with each cell stripped."""
        if not columns or self.records.is_empty():
            return [pl.Series(dtype=pl.String) for _ in columns]
        if max(columns) < LEADING_COLUMNS:
            leading = f"^(?:[^{self.separator}]*[{self.separator}]?){{{max(columns) + 1}}}"
            starts = self.records.str.extract(leading, 0)
            fields = starts.str.splitn(self.separator, max(columns) + 2).struct
            return [self._restore(fields[at]) for at in columns]
        parts = [self._restore(block(columns)) for block in self._blocks()]
        sizes = [len(part) // len(columns) for part in parts]
        return [
            pl.concat([p.slice(at * n, n) for p, n in zip(parts, sizes, strict=True)], rechunk=True)
            for at in range(len(columns))
        ]

    def plain(self, columns: Sequence[int], missing: Collection[str]) -> dict[int, pl.Series]:
        """Give as Float64 those of `columns` that hold only plain numbers and missing cells."""
        values = np.empty((len(columns), len(self.records)))
        chosen, live, start = np.array(columns), np.arange(len(columns)), 0
        codes = spelling.missing_codes(missing).to_numpy()
        for block in self._blocks():
            if not len(live):
                break
            cells = block(chosen[live].tolist())
            numbers = cells.cast(pl.Float64, strict=False).to_numpy(writable=True)
            odd = np.flatnonzero(~np.isfinite(numbers))
            filled = spelling.blank_missing(cells.gather(odd).str.strip_chars(), missing)
            numbers[odd] = np.nan
            numbers[np.isin(numbers, codes)] = np.nan
            height = len(cells) // len(live)
            values[live, start : start + height] = numbers.reshape(len(live), height)
            live = np.delete(live, odd[filled.is_not_null().to_numpy()] // height)
            start += height
        return {columns[at]: pl.Series(values[at], nan_to_null=True) for at in live.tolist()}

    def filter(self, keep: np.ndarray) -> "Grid":
        return replace(self, records=self.records.filter(keep), rows=self.rows.filter(keep))

    def _restore(self, cells: pl.Series) -> pl.Series:
        cells = cells.str.strip_chars()
        if cells.str.contains(ESCAPE, literal=True).any():
            return cells.str.replace_all(ESCAPE, self.separator, literal=True)
        return cells

    def _blocks(self) -> Iterator["_Block"]:
        records = self.records
        step = max(1, BLOCK_CELLS // self.width)
        for start in range(0, len(records), step):
            lists = records.slice(start, step).str.split(self.separator)
            yield _Block(lists.explode(empty_as_null=False), self.width)


@dataclass(frozen=True)
class _Block:
    cells: pl.Series  # one row after another
    width: int

    def __call__(self, columns: Sequence[int]) -> pl.Series:
        """Lay some columns one after another, so that one call covers any number of them."""
        starts = np.arange(0, len(self.cells), self.width, dtype=np.uint32)
        return self.cells.gather((np.array(columns, dtype=np.uint32)[:, None] + starts).ravel())


def rectangle(
    path: Path, records: pl.Series, header: Header, separator: str, first_row: int
) -> Grid:
    """Drop blank rows, and refuse any other that does not line up with the header."""
    filled = records.str.contains(rf"[^\s{separator}]")
    rows = (filled.arg_true().cast(pl.Int64) + first_row).alias("row")
    records = records.filter(filled)
    lengths = records.str.count_matches(separator, literal=True).to_numpy().astype(np.int64) + 1
    width = len(header.names)
    named = max(at for at, name in enumerate(header.names) if name) + 1
    longest = int(lengths.max(initial=named))

    def refuse_ragged(is_ragged: np.ndarray) -> None:
        for index in np.flatnonzero(is_ragged)[:1].tolist():
            raise DataError(
                f"{path}, row {rows[index]}: the header has {width} cells, but this row has "
                f"{lengths[index]}. Give it one cell for each column, and quote any cell that "
                "holds the separator."
            )

    refuse_ragged(lengths < named)
    if (lengths != longest).any():
        # Empty extra cells on every row are padding; on some rows, they may be shifted values.
        refuse_ragged(lengths > width)
        records += pl.Series([separator * gap for gap in (longest - lengths).tolist()])
    grid = Grid(records, rows, longest, separator)
    unnamed = [at for at in range(longest) if at >= width or not header.names[at]]
    for at, cells in zip(unnamed, grid.text(unnamed), strict=True):
        has_value = cells != ""
        if at >= width:
            refuse_ragged(has_value.to_numpy())
        elif has_value.any() and not (at == 0 and _counts_rows(cells)):
            raise DataError(
                f"{path}, row {rows[has_value.arg_true()[0]]}: column {at + 1} has a value but "
                "no name. Name the column in the header, or remove it."
            )
    return grid


def _counts_rows(cells: pl.Series) -> bool:
    """Tell the row numbers that R and pandas write as a first column with no name."""
    numbers = cells.cast(pl.Int64, strict=False)
    steps = numbers.diff().drop_nulls()
    return not numbers.has_nulls() and numbers[0] in (0, 1) and (steps == 1).all()
