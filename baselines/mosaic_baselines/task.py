"""What every method is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from mosaic_shared.arrays import Array, Indices, Mask

TaskFamily = Literal["gaussian", "binomial", "poisson", "multiclass"]


@dataclass(frozen=True)
class Task:
    """Labelled rows. A continuous outcome is in its own units, and a class is its index."""

    x: tuple[Array, ...]  # one standardised matrix a modality; absent blocks must never be read
    observed: Mask
    y: Array
    site: Indices
    family: TaskFamily
    classes: int = 0

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Mask | Indices) -> "Task":
        x = tuple(block[rows] for block in self.x)
        return replace(
            self, x=x, observed=self.observed[rows], y=self.y[rows], site=self.site[rows]
        )


# The outcome's mean for each row, or one probability a class. It never reads `y`.
Predictor = Callable[[Task], Array]


@dataclass(frozen=True)
class Method:
    fit: Callable[[Task, Task, int], Predictor]  # from training rows, validation rows and a seed
    sees: Literal["pooled rows", "averaged weights", "one site's rows"]
    neural: bool
