"""Table 1 for rows on this machine. No figure rests on fewer than `least` patients."""

from collections.abc import Sequence

import numpy as np

from mosaic_shared.arrays import Array, Indices
from mosaic_shared.evaluation.characteristics import Characteristic
from mosaic_shared.privacy.limits import enough, merge_small_cells
from mosaic_shared.study.rows import UNKNOWN_LEVEL, Rows
from mosaic_shared.study.schema import Modality, Schema

OTHER = "(other)"


def characteristics(schema: Schema, rows: Rows, least: int) -> list[Characteristic]:
    return [
        _described(modality, column, cells, rows.patient[present], least)
        for modality, block, present in zip(
            schema.modalities, rows.cells, rows.observed.T, strict=True
        )
        if not modality.projected and present.any() and enough(rows.patient[present], least)
        for column, cells in zip(modality.columns, block[present].T, strict=True)
    ]


def _described(
    modality: Modality, column: str, cells: Array, patient: Indices, least: int
) -> Characteristic:
    filled = ~np.isnan(cells)
    values, patient, missing = cells[filled], patient[filled], float(1 - filled.mean())
    if not len(values) or not enough(patient, least):
        return Characteristic(modality.name, column, missing)
    distinct, places = np.unique(values, return_inverse=True)
    if column in modality.categorical:
        names: Sequence[str] = modality.categorical[column]
        places = np.where(values == UNKNOWN_LEVEL, len(names), values).astype(np.int64)
    elif len(distinct) <= 2:
        names = [f"{value:g}" for value in distinct]
    else:
        quartiles = np.quantile(values, [0.25, 0.5, 0.75])
        digits = 1 - int(np.floor(np.log10(np.ptp(quartiles) or values.std())))
        low, middle, high = quartiles.round(digits).tolist()
        return Characteristic(modality.name, column, missing, (low, middle, high))
    counts = np.bincount(merge_small_cells(places, len(names), patient, least)).tolist()
    levels = {
        name: count / len(values)
        for name, count in zip([*names, OTHER], counts, strict=False)
        if count
    }
    return Characteristic(modality.name, column, missing, levels=levels)
