"""The sizes beyond which a site's modalities are refused."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from mosaic_client.layout.findings import LISTED
from mosaic_client.layout.sources import Source

WIDE_ABOVE = 1000
GREATEST_LEVELS = 200
GREATEST_COLUMNS = 2000
GREATEST_MAGNITUDE = 1e30


def beyond_limits(sources: dict[str, Source]) -> Iterator[str]:
    widths = {name: s.table.cells.width for name, s in sources.items() if s.kind == "table"}
    if sum(widths.values()) > GREATEST_COLUMNS:
        widest = max(widths, key=widths.__getitem__)
        yield (
            f"{sources[widest].table.path.parent}: the tables have more than "
            f"{GREATEST_COLUMNS:,} columns in all. Keep fewer, or set kinds={{{widest}:wide}} "
            "and exclude any of its columns that are not numbers."
        )
    for name, source in sources.items():
        if source.kind == "table":
            yield from _many_levels(name, source)
        yield from _huge_numbers(source)


def _many_levels(name: str, source: Source) -> Iterator[str]:
    cells = source.table.cells
    for column in cells.iter_columns():
        if column.dtype == pl.String and column.drop_nulls().n_unique() > GREATEST_LEVELS:
            alone = "" if cells.width == 1 else "make it a modality of its own and "
            yield (
                f"{source.table.path}, column {column.name!r}: it has more than {GREATEST_LEVELS} "
                "different texts, as free text or an identifier would. Remove the column, list "
                f"it in exclude, or group its levels. For free text, {alone}set "
                f"kinds={{{'NAME' if alone else name}:text}}."
            )


def _huge_numbers(source: Source) -> Iterator[str]:
    cells = source.table.cells
    names = [name for name, dtype in cells.schema.items() if dtype.is_float()]
    if not names or not cells.height:
        return
    values = (cells if len(names) == cells.width else cells[names]).to_numpy()
    huge = (values > GREATEST_MAGNITUDE) | (values < -GREATEST_MAGNITUDE)
    problem = f"the number is beyond {GREATEST_MAGNITUDE:g}. Correct or empty the cell."
    for column in np.flatnonzero(huge.any(axis=0))[:LISTED]:
        yield str(source.table.error(names[column], int(huge[:, column].argmax()), problem))
