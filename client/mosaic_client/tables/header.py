"""Which row is the header, and what the study calls its columns."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Struct

from mosaic_client.tables import limits
from mosaic_shared.errors import DataError
from mosaic_shared.study.settings import Reading

MAX_HEADER_ROW = 50
NUMBER = re.compile(r"-?\d+(?:[.,]\d+)?")


class Header(Struct, frozen=True):
    row: int
    names: list[str]  # one for each cell; empty where a column has no name
    key: int  # the position of the id
    key_name: str  # as the file spells it

    @property
    def columns(self) -> dict[int, str]:
        """The named columns other than the id, by position."""
        return {at: name for at, name in enumerate(self.names) if name and at != self.key}


def tidy(name: str) -> str:
    """Even out the differences in a name that cannot be seen."""
    visible = name.replace("\u200b", "").replace("\ufeff", "")
    return unicodedata.normalize("NFC", " ".join(visible.split()))


def fold(name: str) -> str:
    return tidy(name).casefold()


def find_row(records: Iterable[Sequence[str]], reading: Reading) -> int | None:
    """Number, from 1, the first row that names the id, unless it looks like a row of data."""
    keys = {"id", *map(fold, reading.id)}
    keys |= {fold(theirs) for theirs, ours in reading.rename.items() if fold(ours) in keys}
    widths: list[int] = []
    for record in records:
        filled = [name for name in map(fold, record) if name]
        if not keys.isdisjoint(filled):
            # A cell may read ID (Idaho) in a table whose real header has no id.
            full = [width >= len(filled) > 1 for width in widths[-3:]]
            numbers = map(NUMBER.fullmatch, filled)
            is_data = full[-1:] == [True] and (any(numbers) or full == [True] * 3)
            return None if is_data else len(widths) + 1
        widths.append(len(filled))
    return None


def no_id(path: Path) -> DataError:
    return DataError(
        f"{path}: the header has no 'id' column. Put the column names in the first row, and "
        "name the subjects' column 'id' or give its name, as in reading.id=[mrn]."
    )


def name_columns(path: Path, row: int, cells: Sequence[str], reading: Reading) -> Header:
    """Apply `reading.rename` and `reading.id`, and refuse two columns of one name."""
    limits.check_shape(path, len(cells))
    renames = {fold(theirs): tidy(ours) for theirs, ours in reading.rename.items()}
    names = [renames.get(name.casefold(), name) for name in map(tidy, cells)]
    seen: dict[str, int] = {}
    for at, name in enumerate(names):
        if name == "*" or (name.startswith("^") and name.endswith("$")):  # polars would expand it
            raise DataError(f"{path}, row {row}: the name {name!r} reads as a pattern. Rename it.")
        if name and (first := seen.setdefault(name.casefold(), at)) != at:
            cause = (
                "ignoring case" if fold(cells[first]) == fold(cells[at]) else "by reading.rename"
            )
            raise DataError(
                f"{path}, row {row}: columns {first + 1} and {at + 1} are both named {name!r}, "
                f"{cause}. Rename or remove one."
            )
    for name in ("id", *map(fold, reading.id)):
        if name in seen:
            return Header(row, names, seen[name], tidy(cells[seen[name]]))
    raise no_id(path)
