"""The rows of any kind of file, packed as text and cut into columns a block at a time."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import polars as pl

from mosaic_client.tables import spelling
from mosaic_client.tables.header import Header
from mosaic_shared.errors import DataError

BLOCK_CELLS = 500_000
# Stands for a separator inside a cell. No text file holds it.
ESCAPE = "\0"


@dataclass(frozen=True)
class Grid:
    """One string a row: a cell costs 16 bytes more once cut out, and most end up as numbers."""

    records: pl.Series  # each has exactly `width` cells
    rows: pl.Series
    width: int
    separator: str

    def text(self, columns: Sequence[int]) -> list[pl.Series]:
        """Cut out some columns, with each cell stripped."""
        if not columns or self.records.is_empty():
            return [pl.Series(dtype=pl.String) for _ in columns]
        parts = []
        for block in self._blocks(max(columns) + 1):
            cells = block(columns).str.strip_chars()
            parts.append(cells.str.replace_all(ESCAPE, self.separator, literal=True))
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
        for block in self._blocks(self.width):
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
        return {columns[at]: pl.Series(values[at], nan_to_null=True) for at in live}

    def _blocks(self, width: int) -> Iterator["_Block"]:
        """Cut the first `width` cells out of each row."""
        records = self.records
        if width == 1:
            first = records.str.splitn(self.separator, 2).struct.field("field_0")
            yield _Block(first, 1)
            return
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


class Source(Protocol):
    """A file whose header has been found."""

    header: Header

    def grid(self, wanted: Collection[int]) -> Grid:
        """Read the rows below the header. Columns that are not wanted may be left empty."""


def pack(cells: pl.DataFrame, header: Header, path: Path, first_row: int) -> Grid:
    """Make a grid of text columns, one for each cell of the header."""
    safe = pl.all().fill_null("").str.replace_all("\t", ESCAPE, literal=True)
    records = cells.select(pl.concat_str(safe, separator="\t")).to_series()
    return rectangle(path, records, header, "\t", first_row)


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
