"""From a subject's observed modalities to one fused code."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from msgspec import Struct

from mosaic_shared.arrays import Array, Mask
from mosaic_shared.method.features import Features
from mosaic_shared.method.linear_encoders import LinearEncoder
from mosaic_shared.method.neural.encoder import NeuralEncoder
from mosaic_shared.method.ranks import CodeLayout
from mosaic_shared.records import Record
from mosaic_shared.study.patterns import by_pattern
from mosaic_shared.study.rows import Rows


def where_observed(rows: Rows, modality: int, transform: Callable[[Array], Array]) -> Array:
    """Transform a modality's cells, leaving zeros in the rows that lack it."""
    present = rows.observed[:, modality]
    return _zero_filled(transform(rows.cells[modality][present]), present)


def _zero_filled(block: Array, present: Mask) -> Array:
    if len(block) == len(present):
        return block
    filled = np.zeros((len(present), block.shape[1]))
    filled[present] = block
    return filled


class Scaled(Struct, frozen=True):
    """Each modality's cells and their scaled values, in the rows that have it."""

    observed: Mask
    cells: list[Array]
    values: list[Array]

    @classmethod
    def of(cls, features: tuple[Features, ...], rows: Rows) -> "Scaled":
        blocks = zip(rows.cells, rows.observed.T, strict=True)
        cells = [block if seen.all() else block[seen] for block, seen in blocks]
        return cls(rows.observed, cells, list(map(Features.values, features, cells)))


class Completion(Record, frozen=True):
    covariance: Array  # of all modalities' codes side by side
    completed: Mask  # the modalities whose code is filled in when unobserved


class Representation(Record, frozen=True, dict=True):
    """Without a `completion`, unobserved blocks are zero, as in the paper."""

    features: tuple[Features, ...]
    layout: CodeLayout
    encoders: tuple[LinearEncoder | NeuralEncoder, ...]
    completion: Completion | None = None

    def codes(self, rows: Rows | Scaled) -> list[Array]:
        scaled = rows if isinstance(rows, Scaled) else Scaled.of(self.features, rows)
        parts = zip(self.encoders, scaled.values, scaled.observed.T, strict=True)
        return [_zero_filled(encoder.encode(values), seen) for encoder, values, seen in parts]

    def fused(self, rows: Rows | Scaled, *, complete: bool = True) -> Array:
        codes = np.hstack(self.codes(rows))
        fused = np.empty((len(codes), self.layout.fused_width))
        for pattern, members in by_pattern(rows.observed):
            fusion = self._completed_fusion(pattern) if complete else self.layout.fusion(pattern)
            fused[members] = codes[members] @ fusion.T
        return fused

    def unexplained(self, observed: Mask, coef: Array) -> Array:
        """βᵀ Cov(fused code | what is observed) β for each row."""
        variance = np.zeros(len(observed))
        if self.completion is not None:
            whole = coef @ self.layout.fusion(np.ones(len(self.features), dtype=bool))
            for pattern, members in by_pattern(observed):
                error = whole - coef @ self._completed_fusion(pattern)
                variance[members] = error @ self.completion.covariance @ error
        return variance

    @cached_property
    def _fusions(self) -> dict[bytes, Array]:
        return {}

    def _completed_fusion(self, pattern: Mask) -> Array:
        if (key := pattern.tobytes()) not in self._fusions:
            self._fusions[key] = self._solve_completion(pattern)
        return self._fusions[key]

    def _solve_completion(self, pattern: Mask) -> Array:
        """Fuse, after replacing unobserved codes by their conditional mean given the pattern."""
        if self.completion is None:
            return self.layout.fusion(pattern)
        fusion = self.layout.fusion(pattern | self.completion.completed)
        seen = np.repeat(pattern, self.layout.widths)
        given = self.completion.covariance[seen]
        completed = np.zeros_like(fusion)
        completed[:, seen] = np.linalg.solve(given[:, seen], given @ fusion.T).T
        return completed
