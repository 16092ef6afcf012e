"""CSV files that are safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from mosaic_shared.files import write_atomically

# Text that a spreadsheet would run, unless it is a whole number, gets an apostrophe before it.
FORMULA = r"^[=+\-@\t\r]"
WHOLE_NUMBER = r"^[+-]\d+$"


_is_formula = re.compile(FORMULA).match


def inert(cell: object) -> object:
    runs = isinstance(cell, str) and _is_formula(cell) and not re.fullmatch(WHOLE_NUMBER, cell)
    return f"'{cell}" if runs else cell


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    """The first row is the header. None is an empty cell."""
    text = io.StringIO()
    csv.writer(text).writerows(map(inert, row) for row in rows)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, text.getvalue().encode())
