"""Columns that nearly determine the outcome, as one recorded after it would."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from mosaic.inspection.cells import Cells
from mosaic_shared.arrays import Array, Mask

LEAST_ROWS = 20
LEAST_IN_CLASS = 5
CHUNK_CELLS = 2_000_000
# AUROC 0.95 is a Somers' D of 0.9. Many classes are easier to order than to tell apart.
THRESHOLDS = {"binary": 0.9, "continuous": 0.95, "classes": 0.98}


@dataclass(frozen=True)
class Target:
    name: str
    kind: Literal["binary", "continuous", "classes"]
    values: Array  # none is missing

    def take(self, which: Mask) -> "Target":
        return Target(self.name, self.kind, self.values[which])

    def figure(self, strength: float) -> str:
        if self.kind == "binary":
            return f"AUROC {(1 + strength) / 2:.2f}"
        measure = "rank correlation" if self.kind == "continuous" else "class separation"
        return f"{measure} {strength:.2f}"


@dataclass(frozen=True)
class Leak:
    modality: str
    column: str | None  # None: the modality's presence
    by_presence: bool
    evidence: str

    def __str__(self) -> str:
        if self.column is None:
            return (
                f"{self.modality}: merely having this modality {self.evidence}. If it is recorded "
                f"after the time of prediction, add {self.modality!r} to `exclude`."
            )
        subject = "whether it is filled in" if self.by_presence else "its value alone"
        return (
            f"{self.modality}, column {self.column!r}: {subject} {self.evidence}. If it is not "
            "known at the time of prediction, add it to `exclude`."
        )


def find_leaks(
    modality: str, cells: Cells, observed: Mask, targets: Sequence[Target], where: str = ""
) -> list[Leak]:
    """`cells` has a row for each of the targets' values, and no column for a text or an image."""
    names: list[str | None] = [*cells.names]
    found: dict[str | None, Leak] = {}
    for target in targets:
        scores = [_level_scores(column, target) for column in cells.levels.iter_columns()]
        values = np.column_stack([cells.numbers, *scores]) if scores else cells.numbers
        filled = ~np.isnan(values)
        own = np.flatnonzero((filled != observed[:, None]).any(axis=0))
        presence = np.column_stack([observed, filled[:, own]]).astype(float)
        for matrix, columns, by_presence in (
            (values, names, False),
            (presence, [None, *(names[index] for index in own)], True),
        ):
            for index, strength in _strong(matrix, target):
                evidence = (
                    f"nearly determines {target.name!r}{where} "
                    f"({target.figure(strength)} on training rows)"
                )
                column = columns[index]
                found.setdefault(column, Leak(modality, column, by_presence, evidence))
    # A modality's presence would be blamed again on each of its columns.
    return [
        leak for leak in found.values() if not (None in found and leak.by_presence and leak.column)
    ]


def _level_scores(cells: pl.Series, target: Target) -> Array:
    """Each level's usual outcome in the other half of the rows, so rare levels gain nothing."""
    outcome = pl.col("outcome")
    usual = outcome.mode().min() if target.kind == "classes" else outcome.mean()
    rows = pl.DataFrame(
        {"level": cells.cast(pl.String).str.to_lowercase(), "outcome": target.values}
    )
    rows = rows.with_columns(half=pl.int_range(pl.len()).over("level") % 2)
    other = rows.group_by("level", half=1 - pl.col("half")).agg(score=usual)
    rows = rows.join(other, on=["level", "half"], how="left", maintain_order="left")
    scores = rows.select(
        pl.when(pl.col("level").is_not_null()).then(pl.col("score").fill_null(usual))
    )
    return scores.to_series().to_numpy()


def _strong(matrix: Array, target: Target) -> Iterator[tuple[int, float]]:
    """The columns over the threshold, by more than the best of so many would be by chance."""
    if len(matrix) < LEAST_ROWS:
        return
    by_chance = 2 * np.log(matrix.shape[1] + 1) + 16
    step = max(CHUNK_CELLS // len(matrix), 1)
    for start in range(0, matrix.shape[1], step):
        with np.errstate(divide="ignore", invalid="ignore"):
            strength, chi_squared = _association(matrix[:, start : start + step], target)
        strong = (strength >= THRESHOLDS[target.kind]) & (chi_squared > by_chance)
        yield from ((start + int(i), min(strength[i], 1.0)) for i in np.flatnonzero(strong))


def _association(cells: Array, target: Target) -> tuple[Array, Array]:
    """From 0 to 1 for each column, on its filled rows, and the statistic of a rank test."""
    filled = (~np.isnan(cells)).astype(float)
    count = filled.sum(axis=0)
    ranks = _ranks(np.where(filled, cells, np.inf))
    ranks = (ranks - (count + 1) / 2) * filled
    total = (ranks**2).sum(axis=0)
    if target.kind == "continuous":
        other = _ranks(target.values)[:, 0]
        variance = other**2 @ filled - (other @ filled) ** 2 / count
        between = (other @ ranks) ** 2 / variance
        best, enough = total, variance > 1e-6 * count
    else:
        members = (np.unique(target.values)[:, None] == target.values).astype(float)
        sizes = members @ filled
        between = ((members @ ranks) ** 2 / np.maximum(sizes, 1)).sum(axis=0)
        best = (count**3 - (sizes**3).sum(axis=0)) / 12  # if no two classes overlapped
        enough = count - sizes.max(axis=0) >= LEAST_IN_CLASS
    return np.sqrt(between / best), (count - 1) * between / total * enough


def _ranks(columns: Array) -> Array:
    """From 1, with ties at their mean."""
    return pl.from_numpy(columns, orient="row").select(pl.all().rank()).to_numpy()
