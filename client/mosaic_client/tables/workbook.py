"""Excel and OpenDocument workbooks with one table, spelled as text like a CSV file."""

import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import fastexcel
import polars as pl
from msgspec.structs import replace

from mosaic_client.tables import header, limits
from mosaic_client.tables.block import BLOCK_CELLS, ESCAPE, packed
from mosaic_client.tables.grid import Grid, rectangle
from mosaic_shared.errors import DataError
from mosaic_shared.study.settings import Reading

ERRORS = "cells with a formula error, such as #DIV/0!, were read as missing"
ERROR_MARKS = {"xl/worksheets/sheet": b' t="e"', "content.xml": b'value-type="error"'}


class Workbook:
    def __init__(self, path: Path, reading: Reading) -> None:
        self.path = path
        with self._reading():
            if zipfile.is_zipfile(path):
                with zipfile.ZipFile(path) as archive:
                    size = sum(member.file_size for member in archive.infolist())
                limits.check_bytes(path, size, " once unpacked")
            self.book = fastexcel.read_excel(path.read_bytes())
            sheets = [self._load(name, "string") for name in self.book.sheet_names]
            self.sheet = self._only(sheets)
            limits.check_shape(path, self.sheet.width, self.sheet.height)
            self.text = self.sheet.to_polars()
        top = [[cell or "" for cell in row] for row in self.text.head(header.MAX_HEADER_ROW).rows()]
        row = header.find_row(top, reading)
        if row is None:
            raise header.no_id(path)
        self.header = header.name_columns(path, row, top[row - 1], reading)

    def body(self, wanted: Collection[int]) -> Grid:
        with self._reading():
            numbers = self._load(self.sheet.name, "float").to_polars()
        cells = pl.DataFrame([_exact(*pair) for pair in zip(self.text, numbers, strict=True)])
        safe = pl.all().fill_null("").str.replace_all("\t", ESCAPE, literal=True)
        records = cells.slice(self.header.row).select(pl.concat_str(safe, separator="\t"))
        parts = records.iter_slices(1 + BLOCK_CELLS // cells.width)
        grid = rectangle(self.path, (packed(part.to_series()) for part in parts), self.header, "\t")
        with self._reading():
            return replace(grid, notes=(ERRORS,)) if _has_errors(self.path) else grid

    def _load(self, name: str, dtype: Literal["string", "float"]) -> fastexcel.ExcelSheet:
        return self.book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)

    def _only(self, sheets: list[fastexcel.ExcelSheet]) -> fastexcel.ExcelSheet:
        filled = [sheet for sheet in sheets if sheet.width and sheet.height]
        if not filled:
            raise DataError(
                f"{self.path}: the workbook is empty. Give it a header with an 'id' column."
            )
        if len(filled) > 1:
            names = ", ".join(repr(sheet.name) for sheet in filled)
            raise DataError(
                f"{self.path}: several sheets have cells ({names}), so the table is ambiguous. "
                "Save each table as a file of its own."
            )
        return filled[0]

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (fastexcel.FastExcelError, zipfile.BadZipFile):
            raise DataError(
                f"{self.path}: this is not a whole workbook, or it has a password. "
                "Open it and save it again as .xlsx, with no password."
            ) from None


def _has_errors(path: Path) -> bool:
    """Look for error cells, which fastexcel gives as empty ones."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(
            name.startswith(start) and mark in archive.read(name)
            for name in archive.namelist()
            for start, mark in ERROR_MARKS.items()
        )


def _exact(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """Restore the digits that fastexcel drops when it spells a number: it keeps nine decimals."""
    rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(rounded, text).alias(text.name)
