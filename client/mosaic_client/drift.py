"""Signs that new patients' values are not what a model was trained on."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from mosaic_shared.arrays import Array, Mask
from mosaic_shared.method.features import Features
from mosaic_shared.study.rows import UNKNOWN_LEVEL

# Fewer values than these say nothing about a column's units.
LEAST_FOR_LOCATION = 5
LEAST_FOR_SPREAD = 20


@dataclass(frozen=True)
class Flag:
    path: Path
    text: str
    rows: Mask

    def warning(self, ids: pl.Series) -> str:
        first = ids[int(self.rows.argmax())]
        return f"{self.path}: {self.text} for {self.rows.sum()} of {len(ids)}, such as id {first}."


def cell_flags(path: Path, features: Features, cells: Array) -> list[Flag]:
    """New levels, and numbers beyond the training range by over half its width."""
    modality, (low, high) = features.modality, features.numeric.seen
    numbers = features.numbers(cells)
    beyond = (np.abs(numbers - (low + high) / 2) > high - low) & (features.numeric.gain > 0)
    new = cells[:, len(modality.numeric) :] == UNKNOWN_LEVEL
    return [
        Flag(path, f"{problem} in {column}", rows)
        for problem, columns, found in (
            ("value out of range", modality.numeric, beyond),
            ("new level", modality.categorical, new),
        )
        for column, rows in zip(columns, found.T, strict=True)
    ]


def other_units(path: Path, features: Features, cells: Array) -> list[str]:
    """Columns whose values lie to one side of all training values, or on another scale."""
    scaling, suspects = features.numeric, []
    for index, column in enumerate(features.modality.numeric):
        values = cells[~np.isnan(cells[:, index]), index]
        if len(values) < LEAST_FOR_LOCATION or scaling.gain[index] == 0:
            continue
        (low, high), (first, last) = scaling.seen[:, index], np.quantile(values, [0.1, 0.9])
        usual_first, usual_last = scaling.quantiles(index, [0.1, 0.9])
        ratio = (last - first) / (usual_last - usual_first)
        varied = len(values) >= LEAST_FOR_SPREAD and len(np.unique(values)) >= LEAST_FOR_SPREAD / 2
        stretched = ratio > 8 and last > high
        squeezed = 0 < ratio < 1 / 15 and last < np.mean([usual_first, usual_last])
        if first > high or last < low or (varied and (stretched or squeezed)):
            suspects.append(
                f"{path}, column {column!r}: the values look to be in other units. Most training "
                f"values lay between {usual_first:.3g} and {usual_last:.3g}."
            )
    return suspects
