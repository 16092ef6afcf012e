"""Parquet files, spelled as text so that they follow the same rules as CSV."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import polars.selectors as cs

from mosaic_client.tables import header, limits
from mosaic_client.tables.grid import Grid, pack
from mosaic_shared.errors import DataError
from mosaic_shared.study.settings import Reading

PANDAS_INDEX = "__index_level_0__"


class Parquet:
    def __init__(self, path: Path, reading: Reading) -> None:
        self.path = path
        with self._reading():
            self.scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
            self.schema = self.scan.collect_schema()
        names = ["" if name == PANDAS_INDEX else name for name in self.schema]
        self.header = header.name_columns(path, 1, names, reading)

    def grid(self, wanted: Collection[int]) -> Grid:
        names = self.schema.names()
        chosen = [names[at] for at in wanted]
        for name in chosen:
            dtype = self.schema[name]
            if dtype.is_nested() or dtype in (pl.Binary, pl.Duration):
                raise DataError(
                    f"{self.path}, column {name!r}: cells of type {dtype.base_type()} cannot be "
                    "read. Save one number or text in each cell, or exclude the column."
                )
        with self._reading():
            limits.check_shape(self.path, len(chosen), self.scan.select(pl.len()).collect().item())
            cells = self.scan.select(cs.by_name(chosen)).collect()
        blank = pl.repeat("", cells.height, eager=True)
        text = {column.name: _spell(column) for column in cells}
        whole = pl.DataFrame({str(at): text.get(name, blank) for at, name in enumerate(names)})
        return pack(whole, self.header, self.path, first_row=2)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
            raise DataError(
                f"{self.path}: this is not a whole Parquet file. Copy or export it again."
            ) from None


def _spell(column: pl.Series) -> pl.Series:
    """Write cells as a CSV file would hold them: a whole number is 7, not 7.0."""
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if column.dtype.is_decimal():
        return column.cast(pl.String).str.replace(r"\.0+$|(\.\d*[1-9])0+$", "${1}")
    return column.cast(pl.String)
