"""CSV and TSV files, plain or compressed."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np
import polars as pl

from mosaic_client.tables import header, limits
from mosaic_client.tables.block import ESCAPE, packed
from mosaic_client.tables.grid import Grid, rectangle
from mosaic_shared.errors import DataError, SettingsError
from mosaic_shared.study.settings import Reading

SEPARATORS = ",;\t|"
SEPARATOR_HINT = re.compile(r'"?sep=([,;\t|])"?[,;\s]*', re.IGNORECASE)
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
SAVE_AS_CSV = "save it as 'CSV UTF-8'"
# With smaller blocks, or very few rows in each, threads mostly hand work to one another.
BLOCK_CHARACTERS = 3_000_000
CHARACTERS_A_COLUMN = 100

csv.field_size_limit(2**31 - 1)  # a clinical note may be longer than the default of 131,072


class Delimited:
    def __init__(self, path: Path, reading: Reading) -> None:
        self.path, self.encoding = path, reading.encoding
        self.compressed = path.suffix.lower() == ".gz"
        with self._open() as file:
            lines, separators = self._top(file)
        if not any(map(str.strip, lines)):
            raise DataError(f"{path}: the file is empty. Give it a header with an 'id' column.")
        found = []
        for separator in separators:
            if separator == separators[0] or any(separator in line for line in lines):
                records = csv.reader(lines, delimiter=separator, skipinitialspace=True)
                if row := header.find_row(records, reading):
                    found.append((row, separator))
                if row == 1:
                    break
        if not found:
            raise header.no_id(path)
        row, self.separator = min(found, key=lambda pair: pair[0])
        # Titles are prose, so their quotes need not be in order.
        rest = iter(lines)
        list(islice(csv.reader(rest, delimiter=self.separator, skipinitialspace=True), row - 1))
        try:
            cells = next(_strict(rest, self.separator))
        except csv.Error:
            raise self._unbalanced(row) from None
        self.top_lines = len(lines) - len(list(rest))
        self.header = header.name_columns(path, row, cells, reading)

    def body(self, wanted: Collection[int]) -> Grid:
        if self.compressed:
            # The size that gzip records wraps at 4 GiB, so unpack without keeping anything.
            with self._decoding(), gzip.open(self.path) as stream:
                limits.check_bytes(self.path, stream.seek(limits.MAX_BYTES + 1), " once unpacked")
        with self._open() as file:
            return rectangle(self.path, self._blocks(file), self.header, self.separator)

    def _blocks(self, file: TextIO) -> Iterator[tuple[bytes, bytes]]:
        """Polars' own CSV reader pads a short row silently, so rows are kept whole and counted."""
        row, text = self.header.row + 1, "".join(self._top(file)[0][self.top_lines :])
        size = max(BLOCK_CHARACTERS, CHARACTERS_A_COLUMN * len(self.header.names))
        while text := _not_binary("".join([text, file.read(size), file.readline()])):
            if not text.endswith("\n"):
                text += "\n"
            if '"' in text:
                data, end = packed(self._unquoted(text, file, row))
            else:
                data, end = text.encode(), b"\n"
            text = ""
            row += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(end)))
            yield data, end

    def _unquoted(self, text: str, file: TextIO, row: int) -> pl.Series:
        """Take the quotes off a block of lines, reading on if it ends inside a cell."""
        separator, lines = self.separator, text.split("\n")[:-1]
        records = pl.Series(lines, dtype=pl.String)
        cell = f'(?: *"[^"{separator}]*" *|[^"{separator}]*)'
        starts = (~records.str.contains(f"^{cell}(?:[{separator}]{cell})*$")).arg_true()
        records = records.str.replace_all('"', "", literal=True)
        at = 0

        def feed() -> Iterator[str]:
            nonlocal at
            while line := f"{lines[at]}\n" if at < len(lines) else _not_binary(file.readline()):
                at += 1
                yield line

        # What is left are rows with a separator, a quote or a line break inside a cell.
        reader = _strict(feed(), separator)
        mended: dict[int, str] = {}
        continued: list[int] = []
        swap = str.maketrans(separator + ESCAPE, ESCAPE + separator)
        for start in starts:
            if start >= at:
                at = start
                try:
                    mended[start] = ESCAPE.join(next(reader)).translate(swap)
                except csv.Error:
                    raise self._unbalanced(row + start - len(continued)) from None
                continued += range(start + 1, min(at, len(lines)))
        if mended:
            records = records.scatter(list(mended), list(mended.values()))
        return records.scatter(continued, None).drop_nulls() if continued else records

    def _top(self, file: TextIO) -> tuple[list[str], str]:
        """Read the lines that may hold the header, and list the separators to try."""
        lines = [file.readline().removeprefix("\ufeff"), *islice(file, header.MAX_HEADER_ROW)]
        _not_binary("".join(lines))
        if hint := SEPARATOR_HINT.fullmatch(lines[0]):
            return lines[1:], hint[1]  # Excel hides this line, so it is not a row
        return lines, SEPARATORS

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        with self.path.open("rb") as raw, self._decoding():
            if raw.peek(4).startswith(WORKBOOK_SIGNATURES):
                raise DataError(
                    f"{self.path}: this is an Excel or zip file, not CSV. "
                    f"Give it its own suffix, such as .xlsx, or open and {SAVE_AS_CSV}."
                )
            stream = gzip.GzipFile(fileobj=raw) if self.compressed else raw
            try:
                file = io.TextIOWrapper(stream, self.encoding)
            except LookupError:
                raise SettingsError(
                    f"reading.encoding={self.encoding} is not a text encoding. "
                    "Try utf-8, cp1252 or utf-16."
                ) from None
            with file:
                yield file

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise DataError(
                f"{self.path}: this is not {self.encoding} text; it is in another encoding, or "
                f"binary. Either {SAVE_AS_CSV}, or name its encoding, such as "
                "reading.encoding=cp1252 (Western Windows) or reading.encoding=utf-16 "
                "(Excel's 'Unicode text')."
            ) from None
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise DataError(
                f"{self.path}: this is not a whole gzip file. Copy or compress it again."
            ) from None

    def _unbalanced(self, row: int) -> DataError:
        return DataError(
            f"{self.path}, row {row}: a quote is unbalanced. End a quoted cell with a quote right "
            'before the separator, and write a quote inside it twice ("").'
        )


def _not_binary(text: str) -> str:
    if "\0" in text:
        raise UnicodeError
    return text


def _strict(lines: Iterator[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
