"""The sizes beyond which a file is refused before it is parsed."""

from pathlib import Path

from mosaic_shared.errors import DataError

MAX_BYTES = 4 * 10**9
MAX_COLUMNS = 100_000
MAX_CELLS = 10**9


def check_bytes(path: Path, size: int, state: str = "") -> None:
    if size > MAX_BYTES:
        raise DataError(
            f"{path}: the file is over the limit of {MAX_BYTES / 1e9:g} GB{state}. "
            "Export only the subjects and columns that the study needs."
        )


def check_shape(path: Path, width: int, height: int = 0) -> None:
    if width > MAX_COLUMNS:
        raise DataError(
            f"{path}: {width:,} columns are over the limit of {MAX_COLUMNS:,}. "
            "Export only the columns that the study needs."
        )
    if width * height > MAX_CELLS:
        raise DataError(
            f"{path}: {height:,} rows of {width:,} columns are over the limit of {MAX_CELLS:,} "
            "cells. Export only the subjects and columns that the study needs."
        )
