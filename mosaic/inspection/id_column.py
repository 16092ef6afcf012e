"""The column that identifies a file's rows, where it is not called `id`."""

import csv
import gzip
from contextlib import suppress
from itertools import islice
from pathlib import Path

import fastexcel
import polars as pl
from msgspec.structs import replace

from mosaic.inspection import naming
from mosaic_client.layout.names import event_kind
from mosaic_client.tables import read_header, read_table
from mosaic_client.tables.delimited import SEPARATORS
from mosaic_client.tables.formats import WORKBOOKS
from mosaic_client.tables.header import tidy
from mosaic_shared.errors import MosaicError
from mosaic_shared.study.settings import Reading

TOP_ROWS = 10
MOST_TRIED = 5


def find_id(path: Path, reading: Reading) -> str | None:
    """The first column named like an id, or else the very first, that has no value twice."""
    names = _likely_header(path, reading.encoding)
    named = [name for name in names if naming.has_word(name, naming.IDENTIFIERS)]
    for name in dict.fromkeys([*named[:MOST_TRIED], *names[:1]]):
        trial = replace(reading, id=(name,))
        with suppress(MosaicError):
            repeated = name in named and event_kind(read_header(path, trial)) is not None
            ids = read_table(path, trial, repeated_ids=repeated, columns=lambda _: False).ids
            if name in named or not ids.str.contains(r"^-?\d*[.,]\d+$").any():
                return name
    return None


def _likely_header(path: Path, encoding: str) -> list[str]:
    """The first of the fullest rows. The readers cannot say, as they find the header by its id."""
    try:
        rows = _top_rows(path, encoding)
    except (OSError, EOFError, ValueError, LookupError, csv.Error):
        return []
    except (fastexcel.FastExcelError, pl.exceptions.PolarsError):
        return []
    filled = ([name for name in map(tidy, row) if name] for row in rows)
    return max(filled, key=len, default=[])


def _top_rows(path: Path, encoding: str) -> list[list[str]]:
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        return [list(pl.read_parquet_schema(path))]
    if suffix in WORKBOOKS:
        book = fastexcel.read_excel(path.read_bytes())
        sheets = (
            book.load_sheet(name, header_row=None, n_rows=TOP_ROWS, dtypes="string")
            for name in book.sheet_names
        )
        return [[cell or "" for cell in row] for each in sheets for row in each.to_polars().rows()]
    with (gzip.open if suffix == ".gz" else open)(path, "rt", encoding=encoding) as file:
        lines = [str(line).removeprefix("\ufeff") for line in islice(file, TOP_ROWS)]
    # The separator is in the header too, which a decimal comma is not.
    separator = max(SEPARATORS, key=lambda each: (sum(each in line for line in lines), each != ","))
    return list(csv.reader(lines, delimiter=separator))
