"""Tables with one row a subject."""

import numpy as np
import polars as pl

from mosaic_client.kinds.kind import Coded, Kind
from mosaic_shared.study.schema import Modality


class NarrowTable(Kind):
    """Numbers and levels, each column of which the model reads on its own."""

    kind = "table"

    def coded(self) -> Coded:
        table, types = self.table.cells, self.table.cells.schema
        columns = sorted(table.columns, key=str.casefold)
        text = {c: table[c].str.to_lowercase() for c in columns if types[c] == pl.String}
        numeric = tuple(column for column in columns if column not in text)
        levels = {c: tuple(sorted(cells.drop_nulls().unique())) for c, cells in text.items()}
        coded = [table[column] for column in numeric] + [
            cells.cast(pl.Enum(levels[column])).to_physical().cast(pl.Float64)
            for column, cells in text.items()
        ]
        cells = np.full((self.subjects, len(coded)), np.nan)
        if coded:
            cells[self.subject] = pl.DataFrame(coded).to_numpy()
        return Coded(Modality(self.name, numeric, levels), cells)


class WideTable(Kind):
    """Thousands of numbers, such as gene expression or an embedding."""

    kind = "wide"

    def coded(self) -> Coded:
        columns = sorted(self.table.cells.columns, key=str.casefold)
        return self.measured(self.table.cells[columns].to_numpy(order="c"), columns)
