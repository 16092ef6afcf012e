"""From the bytes of a CSV file to a rectangle of text cells."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from mosaic_shared.errors import DataError, SettingsError

SEPARATORS = ",;\t|"
MAX_HEADER_ROW = 20
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
SAVE_AS_CSV = "save it as 'CSV UTF-8'"


@dataclass(frozen=True)
class Grid:
    """`cells` holds one column after another, so that one call covers any number of columns."""

    names: list[str]
    ids: pl.Series
    cells: pl.Series
    rows: pl.Series
    separator: str


def read_grid(path: Path, encoding: str) -> Grid:
    """Read the rows below the header that are not blank, with every cell stripped."""
    lines = io.StringIO(_decode(path, encoding), newline="").readlines()
    separators = SEPARATORS
    if lines and (hint := re.fullmatch(r'"?sep=([,;\t|])"?[,;\s]*', lines[0], re.IGNORECASE)):
        separators, lines = hint[1], lines[1:]  # Excel hides this line, so it is not a row
    separator, header_row, header = _find_header(path, lines, separators)
    names = _names(path, header_row, header)
    records = islice(_records(path, lines, separator), header_row, None)
    rows, packed = _rectangle(path, records, names, len(header))

    cells = pl.Series(packed, dtype=pl.String).str.split("\0").explode(empty_as_null=False)
    cells = cells.str.strip_chars()
    key = [name.lower() for name in names].index("id")
    kept = [column for column, name in enumerate(names) if name and column != key]
    positions = np.arange(len(cells), dtype=np.uint32).reshape(len(rows), len(names)).T
    return Grid(
        names=[names[column] for column in kept],
        ids=cells.gather(positions[key]).alias("id"),
        cells=cells.gather(positions[kept].ravel()),
        rows=pl.Series("row", rows, dtype=pl.Int64),
        separator=separator,
    )


def _decode(path: Path, encoding: str) -> str:
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise DataError(
            f"{path}: cannot be read ({error.strerror}). Check its path and permissions."
        ) from None
    if raw.startswith(WORKBOOK_SIGNATURES):
        raise DataError(f"{path}: this is an Excel or zip file, not CSV. Open and {SAVE_AS_CSV}.")
    try:
        text = raw.decode(encoding)
    except LookupError:
        raise SettingsError(
            f"reading.encoding={encoding} is not a text encoding. Try utf-8, cp1252 or utf-16."
        ) from None
    except UnicodeError:
        text = None
    if text is None or "\0" in text:
        raise DataError(
            f"{path}: this is not {encoding} text; it is in another encoding, or binary. "
            f"Either {SAVE_AS_CSV}, or name its encoding, such as reading.encoding=cp1252 "
            "(Western Windows) or reading.encoding=utf-16 (Excel's 'Unicode text')."
        )
    if not text.removeprefix("\ufeff").strip():
        raise DataError(f"{path}: the file is empty. Give it a header with an 'id' column.")
    return text.removeprefix("\ufeff")


def _records(path: Path, lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    # Polars pads a short row silently and cannot say in which row a quote went wrong.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    row = 0
    try:
        for row, record in enumerate(reader, start=1):
            yield row, record
    except csv.Error:
        raise DataError(
            f"{path}, row {row + 1}: a quote is unbalanced. End a quoted cell with a quote right "
            'before the separator, and write a quote inside it twice ("").'
        ) from None


def _find_header(path: Path, lines: list[str], separators: str) -> tuple[str, int, list[str]]:
    """Find the separator under which the first row below any titles has an `id` cell."""
    for separator in separators:
        reader = csv.reader(lines[:MAX_HEADER_ROW], delimiter=separator, skipinitialspace=True)
        try:
            for row, record in enumerate(reader, start=1):
                filled = [cell.strip().lower() for cell in record if cell.strip()]
                if "id" in filled:
                    *_, (_, header) = islice(_records(path, lines, separator), row)
                    return separator, row, header
                if len(filled) > 1:
                    break
        except csv.Error:  # under the wrong separator, a wide header is one overlong cell
            continue
    raise DataError(
        f"{path}: the header has no 'id' column. Put the column names in the first row, "
        "separated by commas, semicolons or tabs, and name the subjects' column 'id'."
    )


def _names(path: Path, row: int, header: list[str]) -> list[str]:
    """List the column names up to the last one that is not empty."""
    names = [name.strip() for name in header]
    while not names[-1]:
        names.pop()
    seen: dict[str, int] = {}
    for position, name in enumerate(names, start=1):
        if name and (first := seen.setdefault(name.casefold(), position)) != position:
            raise DataError(
                f"{path}, row {row}: columns {first} and {position} are both named {name!r}, "
                "ignoring case. Rename or remove one."
            )
    return names


def _rectangle(
    path: Path, records: Iterator[tuple[int, list[str]]], names: list[str], width: int
) -> tuple[list[int], list[str]]:
    """Check each row's length, and pack its cells with NULs, which no decoded file holds."""

    def ragged(row: int, length: int) -> DataError:
        return DataError(
            f"{path}, row {row}: the header has {width} cells, but this row has {length}. "
            "Give it one cell for each column, and quote any cell that holds the separator."
        )

    unnamed = [column for column, name in enumerate(names) if not name]
    named = len(names)
    rows, packed = [], []
    first_row_of_length: dict[int, int] = {}
    for row, record in records:
        if not any(map(str.strip, record)):
            continue
        if len(record) < named or any(map(str.strip, record[width:])):
            raise ragged(row, len(record))
        for column in (*unnamed, *range(named, len(record))):
            if record[column].strip():
                raise DataError(
                    f"{path}, row {row}: column {column + 1} has a value but no name. "
                    "Name the column in the header, or remove it."
                )
        first_row_of_length.setdefault(len(record), row)
        rows.append(row)
        packed.append("\0".join(record[:named]))
    # Empty extra cells on every row are padding; on some rows, they may be shifted values.
    if len(first_row_of_length) > 1 and (longest := max(first_row_of_length)) > width:
        raise ragged(first_row_of_length[longest], longest)
    return rows, packed
