"""Some rows of a table as UTF-8 text, with the size of each cell in it."""

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from mosaic_shared.arrays import Array, Indices, Mask

BLOCK_CELLS = 500_000
# Stands for a separator inside a cell. No text file holds it.
ESCAPE = "\0"
# Ends a row whose cells may hold line breaks. No UTF-8 text holds it.
ROW_END = b"\xff"
# Keeps Polars from taking a block's first bytes for a byte-order mark or a sign of compression.
LEAD = b"0"


def packed(records: pl.Series) -> tuple[bytes, bytes]:
    """Give the `text` and the `end` for `Block.of`, from one string a row."""
    return ROW_END.join([*records.cast(pl.Binary).to_list(), b""]), ROW_END


class Block(Struct, frozen=True):
    """Cells are numbered row after row, so no step costs more for having more columns."""

    # One Binary value. Polars, unlike malloc, hands a freed file's memory back to the system.
    data: pl.Series  # `LEAD` is cell 0, and a separator follows every cell
    separator: str
    escaped: bool
    sizes: Indices  # each cell's bytes, with its separator
    first: Indices  # each row's first cell
    lengths: Indices  # each row's number of cells

    @classmethod
    def of(cls, text: bytes, end: bytes, separator: str) -> tuple["Block", Mask]:
        """Give the rows of unquoted `text` that are not blank, and mark them. `end` ends a row."""
        text = LEAD + end + text
        raw = np.frombuffer(text, np.uint8)
        marks = np.flatnonzero((raw == ord(separator)) | (raw == ord(end)))
        rows, sizes = np.flatnonzero(raw.take(marks) == ord(end)), np.diff(marks, prepend=-1)
        data = pl.Series([text.replace(end, separator.encode())], dtype=pl.Binary)
        sizes = sizes.astype(np.min_scalar_type(sizes.max()))
        block = cls(data, separator, ESCAPE.encode() in text, sizes, rows[:-1] + 1, np.diff(rows))

        # Most rows show by their first byte that they hold more than spaces and separators.
        starts, stops = marks[rows[:-1]] + 1, marks[rows[1:]]
        filled = (raw[starts] > ord(" ")) & (raw[starts] < 128) & (raw[starts] != ord(separator))
        if not filled.all():
            doubtful = block._cut(starts[~filled], (stops - starts)[~filled])
            filled[~filled] = pl.select(doubtful.str.contains(rf"[^\s{separator}]")).to_series()
        return block.filter(filled), filled

    def filter(self, keep: Mask) -> "Block":
        return replace(self, first=self.first[keep], lengths=self.lengths[keep])

    def cells(self, columns: Indices) -> Indices:
        """Number the cells of some columns, shape (columns, rows)."""
        return columns[:, None] + self.first

    def is_empty(self, cells: Indices) -> Mask:
        return self.sizes.take(cells) <= 1

    def text(self, cells: Indices, present: Mask | bool = True) -> pl.Series:
        """Cut out some cells, stripped. One that is not `present` is empty."""
        cells = cells * present
        sizes = self.sizes.take(cells).astype(np.int64)
        starts = self.sizes.cumsum(dtype=np.int64).take(cells) - sizes
        text = self._cut(starts, (sizes - 1) * present).str.strip_chars()
        if self.escaped:
            text = text.str.replace_all(ESCAPE, self.separator, literal=True)
        return pl.select(text).to_series()

    def numbers(self) -> Array:
        """Parse every cell, with NaN for one that is not a number."""
        # To Polars, the cells are the lines of one column.
        parsed = pl.read_csv(
            self.data.item(),
            has_header=False,
            schema={"cell": pl.Float64},
            separator=self.separator,
            eol_char=self.separator,
            quote_char=None,
            ignore_errors=True,
        )
        return parsed.to_series().to_numpy()

    def _cut(self, starts: Indices, sizes: Indices) -> pl.Expr:
        cut = pl.lit(self.data).bin.slice(pl.lit(pl.Series(starts)), pl.lit(pl.Series(sizes)))
        return cut.cast(pl.String)
