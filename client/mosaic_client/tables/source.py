"""What the reader of each format provides."""

from collections.abc import Collection, Sequence
from typing import Protocol

import numpy as np
import polars as pl

from mosaic_client.tables.header import Header


class Body(Protocol):
    """The rows below a header. Columns go by their position in it."""

    @property
    def rows(self) -> pl.Series: ...

    @property
    def separator(self) -> str: ...

    @property
    def notes(self) -> tuple[str, ...]: ...

    def text(self, columns: Sequence[int]) -> list[pl.Series]:
        """Give some columns as a CSV file would spell them, stripped and never null."""

    def plain(self, columns: Sequence[int], missing: Collection[str]) -> dict[int, pl.Series]:
        """Give as Float64 any of `columns` that are known to hold only numbers or nothing."""

    def filter(self, keep: np.ndarray) -> "Body": ...


class Source(Protocol):
    """A file whose header has been found."""

    header: Header

    def body(self, wanted: Collection[int]) -> Body:
        """Read the rows. Only the `wanted` columns will be asked for."""
