"""The rows of a CSV file or a sheet, packed as text and cut into columns a block at a time."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from mosaic_client.tables import spelling
from mosaic_client.tables.block import Block
from mosaic_client.tables.header import Header
from mosaic_client.threads import in_threads
from mosaic_shared.arrays import Array
from mosaic_shared.errors import DataError


class Grid(Struct, frozen=True):
    """A cell costs 16 bytes more once cut out as text, and most are only needed as numbers."""

    blocks: list[Block]
    rows: pl.Series
    separator: str
    notes: tuple[str, ...] = ()

    def text(self, columns: Sequence[int]) -> list[pl.Series]:
        """Cut out some columns, with each cell stripped."""
        if not columns or self.rows.is_empty():
            return [pl.Series(dtype=pl.String) for _ in columns]
        chosen = np.array(columns)

        def cut(block: Block) -> tuple[pl.Series, int]:
            present = chosen[:, None] < block.lengths
            return block.text(block.cells(chosen).ravel(), present.ravel()), len(block.first)

        parts = in_threads(cut, [block for block in self.blocks if len(block.first)])
        return [
            pl.concat([part.slice(at * height, height) for part, height in parts], rechunk=True)
            for at in range(len(columns))
        ]

    def plain(self, columns: Sequence[int], missing: Collection[str]) -> dict[int, pl.Series]:
        """Give as Float64 those of `columns` that hold only plain numbers and missing cells."""
        values = np.empty((len(columns), len(self.rows)))
        chosen, is_plain = np.array(columns), np.ones(len(columns), bool)

        def fill(part: tuple[Block, Array]) -> None:
            block, out = part
            # A column only ever drops out, so the order of the blocks does not matter.
            if not len(live := np.flatnonzero(is_plain)):
                return
            cells = block.cells(chosen[live])
            numbers = block.numbers().take(cells)
            odd = np.flatnonzero(~np.isfinite(numbers))
            if len(odd := odd[~block.is_empty(cells.take(odd))]):
                text = block.text(cells.take(odd))
                words = spelling.blank_missing(text.unique(), missing).drop_nulls()
                if len(words):
                    others = odd[text.is_in(words.implode()).to_numpy()]
                    is_plain[live[others // len(block.first)]] = False
                numbers.put(odd, np.nan)
            for code in spelling.missing_codes(tuple(missing)):
                numbers[numbers == code] = np.nan
            out[live] = numbers

        in_threads(fill, self._beside(values))
        return {
            columns[at]: pl.Series(values[at], nan_to_null=True)
            for at in np.flatnonzero(is_plain).tolist()
        }

    def filter(self, keep: np.ndarray) -> "Grid":
        blocks = [block.filter(own) for block, own in self._beside(keep)]
        return replace(self, blocks=blocks, rows=self.rows.filter(keep))

    def _beside(self, array: np.ndarray) -> Iterable[tuple[Block, np.ndarray]]:
        """Pair each block with its part of an array whose last axis is the rows."""
        stops = np.cumsum([len(block.first) for block in self.blocks], dtype=int)
        return zip(self.blocks, np.split(array, stops, axis=-1), strict=False)


def rectangle(
    path: Path, texts: Iterable[tuple[bytes, bytes]], header: Header, separator: str
) -> Grid:
    """Drop blank rows, and refuse any other that does not line up with the header.

    `texts` gives the `text` and the `end` of each `Block.of`.
    """
    parts = in_threads(lambda text: Block.of(*text, separator), texts)
    blocks, filled = zip(*parts or [Block.of(b"", b"\n", separator)], strict=True)
    rows = pl.Series("row", np.flatnonzero(np.concatenate(filled)) + header.row + 1)
    lengths = np.concatenate([block.lengths for block in blocks])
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
    grid = Grid(list(blocks), rows, separator)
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
