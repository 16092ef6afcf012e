"""Tables with one row a subject."""

import numpy as np
import polars as pl

from mosaic_client.kinds.kind import Coded, Kind
from mosaic_client.threads import in_batches
from mosaic_shared.study.schema import Modality


class NarrowTable(Kind):
    """Numbers and levels, each column of which the model reads on its own."""

    kind = "table"

    def coded(self) -> Coded:
        table = self.table.cells
        columns = sorted(table.get_columns(), key=lambda column: column.name.casefold())
        text = {c.name: c.str.to_lowercase() for c in columns if c.dtype == pl.String}
        numeric = tuple(column.name for column in columns if column.name not in text)
        levels = {
            c: tuple(cells.drop_nulls().unique().sort().to_list()) for c, cells in text.items()
        }
        coded = pl.DataFrame(
            [column for column in columns if column.name not in text]
            + [
                cells.cast(pl.Enum(levels[column])).to_physical().cast(pl.Float64)
                for column, cells in text.items()
            ]
        )
        cells = np.empty((self.subjects, coded.width))
        in_batches(lambda rows: cells[rows].fill(np.nan), self.subjects)

        def place(rows: slice) -> None:
            cells[self.subject[rows]] = coded[rows].to_numpy()

        in_batches(place, coded.height)
        return Coded(Modality(self.name, numeric, levels), cells)


class WideTable(Kind):
    """Thousands of numbers, such as gene expression or an embedding."""

    kind = "wide"

    def coded(self) -> Coded:
        columns = sorted(self.table.cells.columns, key=str.casefold)
        return self.measured(self.table.cells[columns].to_numpy(order="c"), columns)
