"""Signs that new patients' values are not what a model was trained on."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import numpy as np
import polars as pl
from msgspec import Struct

from mosaic_client.threads import in_batches
from mosaic_shared.arrays import Array, Indices, Mask
from mosaic_shared.method.features import Features
from mosaic_shared.method.projection import GREATEST_SCORE, ColumnScales, WideCells
from mosaic_shared.study.rows import UNKNOWN_LEVEL

# Fewer values than these say nothing about a column's units.
LEAST_FOR_LOCATION = 5
LEAST_FOR_SPREAD = 20
AMPLE_ROWS = 10_000
# Case mix seldom moves a positive measure by this factor; most changes of unit do.
UNIT_FACTOR = 6


class Flag(Struct, frozen=True):
    path: Path
    problem: str
    rows: Mask
    column: str | None = None

    @property
    def text(self) -> str:
        return f"{self.problem} in {self.column}" if self.column else self.problem


def flag_warnings(flags: list[Flag], ids: pl.Series) -> Iterator[str]:
    """One line for each problem of each file, however many columns have it."""
    for (path, problem), group in groupby(flags, lambda flag: (flag.path, flag.problem)):
        first, *others = group
        rows = np.any([flag.rows for flag in (first, *others)], axis=0)
        where = f"{problem} in {1 + len(others)} columns" if others else first.text
        example = ids[int(rows.argmax())]
        yield f"{path}: {where} for {rows.sum():,} of {len(ids):,} rows, such as id {example}."


def cell_flags(path: Path, features: Features, cells: Array) -> list[Flag]:
    """New levels, and numbers beyond the training range by half its width, or a sliver of it."""
    modality, (low, high) = features.modality, features.numeric.seen
    floor = np.array([features.numeric.quantiles(index, [0.005])[0] for index in range(len(low))])
    reach = np.where(features.numeric.gain > 0, high - low, np.inf)
    least, greatest = (low + high) / 2 - reach, (low + high) / 2 + reach
    sliver = np.where(features.numeric.gain > 0, floor / UNIT_FACTOR, 0)

    def check(rows: slice) -> Mask:
        numbers = features.numbers(cells[rows])
        beyond = (numbers < least) | (numbers > greatest)
        if (sliver > 0).any():
            beyond |= (numbers > 0) & (numbers < sliver)
        return np.hstack([beyond, cells[rows, len(modality.numeric) :] == UNKNOWN_LEVEL])

    found = np.concatenate(in_batches(check, len(cells)))
    problems = ["value out of range"] * len(low) + ["new level"] * len(modality.categorical)
    return [
        Flag(path, problems[at], found[:, at].copy(), modality.columns[at])
        for at in np.flatnonzero(found.any(axis=0))
    ]


def unknown_terms(
    path: Path, name: str, scales: ColumnScales, cells: WideCells, present: Mask, subjects: Indices
) -> Flag:
    """Histories or notes with nothing that the model knows, as under another coding system."""
    known = [np.diff(rows.indptr) for rows in cells.chunks(subjects, scales.vocabulary)]
    return Flag(path, "nothing known", present & (np.concatenate(known) == 0), name)


def other_units(path: Path, features: Features, cells: Array) -> list[str]:
    """Columns whose values lie to one side of all training values, or on another scale."""
    scaling, suspects = features.numeric, []
    cells = cells[:: 1 + len(cells) // AMPLE_ROWS].copy()  # each column is then read from cache
    for index, column in enumerate(features.modality.numeric):
        values = cells[~np.isnan(cells[:, index]), index]
        if len(values) < LEAST_FOR_LOCATION or scaling.gain[index] == 0:
            continue
        low, high = scaling.seen[:, index]
        first, middle, last = np.quantile(values, [0.1, 0.5, 0.9])
        usual_first, usual_middle, usual_last = scaling.quantiles(index, [0.1, 0.5, 0.9])
        ratio = (last - first) / (usual_last - usual_first)
        varied = len(values) >= LEAST_FOR_SPREAD and len(np.unique(values)) >= LEAST_FOR_SPREAD / 2
        stretched = ratio > 8 and last > high
        squeezed = 0 < ratio < 1 / 15 and last < np.mean([usual_first, usual_last])
        multiplied = first > usual_last and middle > UNIT_FACTOR * usual_middle
        divided = last < usual_first and middle < usual_middle / UNIT_FACTOR
        rescaled = first > 0 and usual_first > 0 and (multiplied or divided)
        if first > high or last < low or rescaled or (varied and (stretched or squeezed)):
            suspects.append(
                f"{path}, column {column!r}: the values look to be in other units. Most training "
                f"values lay between {usual_first:.3g} and {usual_last:.3g}."
            )
    return suspects


def other_scale(path: Path, scales: ColumnScales, cells: WideCells) -> list[str]:
    """A wide table most of whose values lie far out, as when counts stand for their logarithms."""
    some = next(cells.chunks(np.arange(cells.matrix.shape[0]), scales.vocabulary))
    spread = scales.spread[some.indices]
    far = np.abs(some.data - scales.centre[some.indices]) > GREATEST_SCORE * spread
    if 2 * far[spread > 0].sum() <= (spread > 0).sum():
        return []
    return [f"{path}: the values look to be in other units. Most lie far from all training values."]
