"""The first stage's columns: an intercept, then groups that each have one ridge penalty."""

from collections.abc import Iterable
from itertools import compress
from typing import ClassVar

import numpy as np
from msgspec.structs import replace

from mosaic_shared.arrays import Array, Indices, Mask, spans
from mosaic_shared.method.features import INDICATOR_GAIN, schema_of
from mosaic_shared.method.linear_encoders import LinearEncoder
from mosaic_shared.method.representation import Completion, Representation, Scaled
from mosaic_shared.records import Record
from mosaic_shared.study.rows import Rows


class Core(Record, frozen=True, tag=True):
    """The fused code."""

    name: ClassVar[str] = "core"

    def columns(self, representation: Representation, rows: Scaled) -> Array:
        return representation.fused(rows)


class LinearCore(Record, frozen=True, tag=True):
    """Beside a neural core, the linear code that it started from.

    Eq. (2.7) leaves a neural code free to bend, which a linear first stage cannot undo.
    """

    name: ClassVar[str] = "linear core"
    encoders: tuple[LinearEncoder, ...]
    completion: Completion

    def columns(self, representation: Representation, rows: Scaled) -> Array:
        linear = replace(representation, encoders=self.encoders, completion=self.completion)
        return linear.fused(rows)


class Presence(Record, frozen=True, tag=True):
    """An indicator for each modality that some subjects lack."""

    name: ClassVar[str] = "presence"

    def columns(self, representation: Representation, rows: Scaled) -> Array:
        shares = np.array([features.presence for features in representation.features])
        return INDICATOR_GAIN * (rows.observed - shares)[:, (shares > 0) & (shares < 1)]


class Tail(Record, frozen=True, tag=True):
    """A modality's own scaled features and missing cells: what the code left out."""

    name: ClassVar[str] = "tail"
    modality: int
    axes: Array | None = None  # where the whole would be too wide: the components to keep

    def columns(self, representation: Representation, rows: Scaled) -> Array:
        if self.axes is not None:
            return rows.values[self.modality] @ self.axes
        missing = representation.features[self.modality].missing(rows.cells[self.modality])
        return np.hstack([rows.values[self.modality], missing])


class Shape(Record, frozen=True, tag=True):
    """A modality's ranks and their absolute values, for skewed and U-shaped risk."""

    name: ClassVar[str] = "shape"
    modality: int

    def columns(self, representation: Representation, rows: Scaled) -> Array:
        return representation.features[self.modality].shape(rows.cells[self.modality])


Group = Core | LinearCore | Presence | Tail | Shape


class Design(Record, frozen=True):
    """The core comes first. With the core alone, this is the paper's design."""

    representation: Representation
    groups: tuple[Group, ...] = (Core(),)

    def matrix(self, rows: Rows) -> Array:
        """A modality's own groups give only the rows that have it, and are zero in the rest."""
        scaled = Scaled.of(self.representation.features, rows)
        blocks = [group.columns(self.representation, scaled) for group in self.groups]
        _, *places = spans([1, *(block.shape[1] for block in blocks)])
        matrix = np.empty((len(rows), places[-1].stop))
        matrix[:, 0] = 1
        for group, block, place in zip(self.groups, blocks, places, strict=True):
            if isinstance(group, Tail | Shape) and len(block) < len(rows):
                matrix[:, place] = 0
                matrix[rows.observed[:, group.modality], place] = block
            else:
                matrix[:, place] = block
        return matrix

    def names(self) -> list[str]:
        names = schema_of(self.representation.features).names
        return [
            f"{group.name} {names[group.modality]}"
            if isinstance(group, Tail | Shape)
            else group.name
            for group in self.groups
        ]

    def widths(self) -> list[int]:
        features = self.representation.features
        nobody = Scaled.of(features, Rows.none(schema_of(features).modalities))
        return [group.columns(self.representation, nobody).shape[1] for group in self.groups]

    def spans(self) -> list[slice]:
        """The columns of each group."""
        return spans([1, *self.widths()])[1:]

    def with_groups(self, kept: Iterable[bool]) -> "Design":
        return Design(self.representation, tuple(compress(self.groups, kept)))

    def restricted(self, modalities: Mask) -> tuple["Design", Indices]:
        """Without the own groups of any other modality, and the columns that remain."""
        kept = [not isinstance(g, Tail | Shape) or modalities[g.modality] for g in self.groups]
        return self.with_groups(kept), np.flatnonzero(np.repeat([True, *kept], [1, *self.widths()]))

    def overlap(self, pattern: Mask) -> Mask:
        """The columns of the paper's design that Eq. (2.8) keeps for a target pattern."""
        return np.append(True, self.representation.layout.overlap(pattern))


def default_design(representation: Representation, *cores: LinearCore) -> Design:
    modalities = range(len(representation.features))
    groups: tuple[Group, ...] = (
        Core(),
        *cores,
        Presence(),
        *map(Tail, modalities),
        *map(Shape, modalities),
    )
    return Design(representation, groups)
