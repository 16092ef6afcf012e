"""The cached cells as one table, with intervals over replications."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy import stats

from benchmarks.paper.cells import Cell, Outcome
from mosaic_shared.arrays import Array

POINT = ["regime", "unlabelled", "q", "n", "rho", "family", "measure"]


@dataclass(frozen=True)
class Interval:
    """A mean with its 95% t interval, which one replication leaves unbounded."""

    mean: float
    margin: float
    count: int

    @classmethod
    def of(cls, values: Array) -> Self:
        count = len(values)
        margin = stats.sem(values) * stats.t.ppf(0.975, count - 1) if count > 1 else np.inf
        return cls(float(values.mean()), float(margin), count)

    @property
    def low(self) -> float:
        return self.mean - self.margin

    @property
    def high(self) -> float:
        return self.mean + self.margin

    def __str__(self) -> str:
        return f"{self.mean:.3f} [{self.low:.3f}, {self.high:.3f}]".replace("-", "−")


@dataclass(frozen=True)
class Results:
    """One row a cell, method and measure."""

    table: pl.DataFrame

    @classmethod
    def of(cls, outcomes: Mapping[Cell, Outcome]) -> Self:
        rows = [
            {**asdict(cell), "method": method, "measure": measure, "value": value}
            for cell, outcome in outcomes.items()
            for method, measures in outcome.items()
            for measure, value in measures.items()
        ]
        return cls(pl.DataFrame(rows))

    def where(self, **equal: str | float) -> "Results":
        return Results(self.table.filter(**equal))

    def minus(self, other: "Results", *apart: str) -> "Results":
        """Paired differences, by replication and by all of the point but the columns `apart`."""
        keys = [key for key in (*POINT, "seed") if key not in apart]
        pairs = self.table.join(other.table.select(*keys, theirs="value"), on=keys)
        return Results(pairs.with_columns(value=pl.col("value") - pl.col("theirs")).drop("theirs"))

    def along(self, column: str) -> dict[float, Interval]:
        groups = self.table.group_by(column).agg("value").sort(column)
        return {x: Interval.of(np.array(values)) for x, values in groups.iter_rows()}

    def overall(self) -> Interval | None:
        """Averaged within each replication first, as its points are not independent."""
        values = self.table.group_by("seed").agg(pl.mean("value"))["value"].to_numpy()
        return Interval.of(values) if len(values) else None

    def slope(self) -> Interval | None:
        """Of log error on log N, fitted in each replication."""
        groups = self.table.group_by("seed").agg("unlabelled", "value").iter_rows()
        slopes = [np.polyfit(np.log(x), np.log(y), 1)[0] for _, x, y in groups if len(x) > 1]
        return Interval.of(np.array(slopes)) if slopes else None

    def summary(self) -> pl.DataFrame:
        keys = ["experiment", "method", *POINT]
        groups = self.table.group_by(keys).agg("value").sort(keys)
        intervals = [asdict(Interval.of(values.to_numpy())) for values in groups["value"]]
        return groups.drop("value").hstack(pl.DataFrame(intervals))
