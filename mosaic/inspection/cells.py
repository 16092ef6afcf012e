"""Sites' tables as matrices. A call for each of 20,000 columns would take seconds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from mosaic_shared.arrays import Array, Indices, Mask


@dataclass(frozen=True)
class Cells:
    numeric: list[str]
    numbers: Array
    levels: pl.DataFrame  # the columns of text

    @classmethod
    def of(cls, frame: pl.DataFrame) -> "Cells":
        columns = frame.get_columns()
        numeric = [column for column in columns if column.dtype != pl.String]
        levels = [column for column in columns if column.dtype == pl.String]
        numbers = pl.DataFrame(numeric).to_numpy() if numeric else np.empty((frame.height, 0))
        text = pl.DataFrame(levels or None, height=frame.height)
        return cls([column.name for column in numeric], numbers, text)

    @property
    def names(self) -> list[str]:
        return [*self.numeric, *self.levels.columns]

    @property
    def filled(self) -> Mask:
        """In the order of `names`."""
        text = (column.is_not_null().to_numpy() for column in self.levels.iter_columns())
        return np.column_stack([~np.isnan(self.numbers), *text])

    def take(self, rows: Indices) -> "Cells":
        """Row -1 is an empty one."""
        numbers = np.full((len(rows), len(self.numeric)), np.nan)
        numbers[rows >= 0] = self.numbers[rows[rows >= 0]]
        places = pl.Series(rows).replace(-1, None)
        levels = [column.gather(places) for column in self.levels.iter_columns()]
        return Cells(self.numeric, numbers, pl.DataFrame(levels or None, height=len(rows)))


def pooled(parts: Sequence[Cells]) -> Cells:
    """Columns match in any letter case, and are empty for a part that lacks them."""
    spellings = {name.casefold(): name for part in reversed(parts) for name in part.numeric}
    place = {key: index for index, key in enumerate(spellings)}
    ends = np.cumsum([len(part.numbers) for part in parts])
    numbers = np.full((ends[-1], len(place)), np.nan)
    for part, rows in zip(parts, np.split(numbers, ends[:-1]), strict=True):
        rows[:, [place[name.casefold()] for name in part.numeric]] = part.numbers
    return Cells(list(spellings.values()), numbers, stacked([part.levels for part in parts]))


def stacked(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Columns match in any letter case. One that is text anywhere becomes text."""
    spellings: dict[str, str] = {}
    parts: dict[str, dict[int, pl.Series]] = {}
    for index, frame in enumerate(frames):
        for column in frame.iter_columns():
            name = spellings.setdefault(column.name.casefold(), column.name)
            parts.setdefault(name, {})[index] = column
    columns = []
    for name, own in parts.items():
        is_text = any(c.dtype == pl.String and c.null_count() < len(c) for c in own.values())
        whole = pl.Series(name, dtype=pl.String if is_text else pl.Float64)
        for index, frame in enumerate(frames):
            part = own[index] if index in own else whole.clear(frame.height)
            whole.append(part if part.dtype == whole.dtype else part.cast(whole.dtype))
        columns.append(whole)
    return pl.DataFrame(columns or None, height=sum(frame.height for frame in frames))
