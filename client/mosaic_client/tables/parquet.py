"""Parquet files, whose typed columns give what their CSV file would."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
from msgspec import Struct

from mosaic_client.tables import header, limits, spelling
from mosaic_shared.errors import DataError
from mosaic_shared.study.settings import Reading

PANDAS_INDEX = "__index_level_0__"


class Frame(Struct, frozen=True):
    columns: dict[int, pl.Series]
    rows: pl.Series
    separator: str = ","
    notes: tuple[str, ...] = ()

    def text(self, columns: Sequence[int]) -> list[pl.Series]:
        return [_spell(self.columns[at]).fill_null("").str.strip_chars() for at in columns]

    def plain(self, columns: Sequence[int], missing: Collection[str]) -> dict[int, pl.Series]:
        codes = spelling.missing_codes(tuple(missing))
        found = {}
        for at in columns:
            column = self.columns[at]
            if column.dtype == pl.Float32:
                column = column.cast(pl.String)  # 0.1 stays 0.1, as it does in a CSV file
            elif not (column.dtype == pl.Float64 or column.dtype.is_integer()):
                continue
            values = column.cast(pl.Float64).to_numpy(writable=True)
            for code in codes:
                values[values == code] = np.nan
            if not np.isinf(values).any():
                found[at] = pl.Series(values, nan_to_null=True)
        return found

    def filter(self, keep: np.ndarray) -> "Frame":
        columns = {at: column.filter(keep) for at, column in self.columns.items()}
        return Frame(columns, self.rows.filter(keep))


class Parquet:
    def __init__(self, path: Path, reading: Reading) -> None:
        self.path = path
        with self._reading():
            self.scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
            self.schema = self.scan.collect_schema()
        names = ["" if name == PANDAS_INDEX else name for name in self.schema]
        self.header = header.name_columns(path, 1, names, reading)

    def body(self, wanted: Collection[int]) -> Frame:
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
            cells = pl.read_parquet(self.path, columns=list(wanted), glob=False)
        rows = pl.int_range(2, cells.height + 2, eager=True).alias("row")
        return Frame({at: cells.get_column(names[at]) for at in wanted}, rows)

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
