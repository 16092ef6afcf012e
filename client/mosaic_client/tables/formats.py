"""Which files are tables, and the reader for each."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mosaic_client.tables import limits
from mosaic_client.tables.delimited import Delimited
from mosaic_client.tables.parquet import Parquet
from mosaic_client.tables.source import Source
from mosaic_shared.errors import DataError
from mosaic_shared.study.settings import Reading

WORKBOOKS = (".xlsx", ".xls", ".ods")
SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", *WORKBOOKS)


def table_name(path: Path) -> str | None:
    """Give a table's stem in lower case; None for a folder, or another, hidden or lock file."""
    name = path.name.lower()
    if name.startswith((".", "~$")) or path.is_dir():
        return None
    return next((name.removesuffix(end) for end in SUFFIXES if name.endswith(end)), None)


@contextmanager
def opened(path: Path, reading: Reading) -> Iterator[Source]:
    """Find the header of a file, and report a failure to read it as a `DataError`."""
    suffix = path.suffix.lower()
    try:
        limits.check_bytes(path, path.stat().st_size)
        if suffix == ".parquet":
            yield Parquet(path, reading)
        elif suffix in WORKBOOKS:
            from mosaic_client.tables.workbook import Workbook  # few sites need fastexcel

            yield Workbook(path, reading)
        else:
            yield Delimited(path, reading)
    except OSError as error:
        raise DataError(
            f"{path}: cannot be read ({error.strerror}). Check its path and permissions."
        ) from None
