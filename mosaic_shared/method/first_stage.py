"""The fitted first stage: a rule for every pattern, seen in training or not."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mosaic_shared.arrays import Array, Mask
from mosaic_shared.method.design import Core, Design, LinearCore
from mosaic_shared.method.symmetric import Symmetric
from mosaic_shared.method.weighting import Weighting
from mosaic_shared.records import Record
from mosaic_shared.study.patterns import by_pattern, pattern_key
from mosaic_shared.study.rows import Rows

PANEL_COLUMNS = 96
KEPT_RESTRICTIONS = 16


class GroupedRidge(Record, frozen=True, tag=True, dict=True):
    """The default. A pattern's rule follows from how the design completes its code."""

    design: Design
    coef: Array
    inverse: Symmetric | None = None  # of the penalised Hessian, once the fit has ended
    dispersion: float = 1.0
    weighting: Weighting | None = None

    @property
    def core_coef(self) -> Array:
        """The slopes on the fused code. A linear core measures the same coordinates."""
        groups = zip(self.design.groups, self.design.spans(), strict=True)
        cores = [self.coef[span] for group, span in groups if isinstance(group, Core | LinearCore)]
        return np.sum(cores, axis=0)

    def restricted(self, modalities: Mask) -> "GroupedRidge":
        """The same rule for rows with no other modality, less the columns that are zero there."""
        if modalities.all():
            return self
        if (stage := self._restrictions.get(key := modalities.tobytes())) is None:
            design, kept = self.design.restricted(modalities)
            inverse = self.inverse and Symmetric.of(self.inverse.full()[..., kept[:, None], kept])
            stage = GroupedRidge(design, self.coef[..., kept], inverse)
            if len(self._restrictions) < KEPT_RESTRICTIONS:
                self._restrictions[key] = stage
        return stage

    @cached_property
    def _restrictions(self) -> dict[bytes, "GroupedRidge"]:
        return {}

    def score(self, matrix: Array, observed: Mask) -> Array:
        return matrix @ self.coef.T

    def leverage(self, matrix: Array, observed: Mask) -> Array:
        """xᵀ H⁻¹ x: the score's variance, over the dispersion."""
        single = matrix.astype(np.float32)  # ample for a variance, and twice as quick
        squares = np.zeros((*self.coef.shape[:-1], len(matrix)))
        for first, panel in self._panels:
            part = single[:, first:] @ panel
            squares += np.vecdot(part, part)
        return squares.T

    @cached_property
    def _panels(self) -> list[tuple[int, NDArray[np.float32]]]:
        """The Cholesky factor of H⁻¹ in strips of columns, each less the zeros above it."""
        if self.inverse is None:
            return []
        factor = np.linalg.cholesky(self.inverse.full())
        return [
            (first, factor[..., first:, first : first + PANEL_COLUMNS].astype(np.float32))
            for first in range(0, factor.shape[-1], PANEL_COLUMNS)
        ]

    def weights(self, rows: Rows) -> Array | float:
        if self.weighting is None:
            return 1.0
        return self.weighting.weights(self.design.representation, rows.observed)


class OverlapRules(Record, frozen=True, tag=True):
    """Eq. (2.8): for each target pattern, a regression of all rows on its own coordinates."""

    design: Design
    coef: Array  # of the pattern with every modality
    hessian: Symmetric  # at `coef`
    fitted: dict[str, Array]  # patterns that took Newton steps of their own
    dispersion: float = 1.0

    def restricted(self, modalities: Mask) -> "OverlapRules":
        return self

    def rule(self, pattern: Mask) -> Array:
        """One Newton step from the full pattern's fit, which is exact for squared loss."""
        if (fitted := self.fitted.get(pattern_key(pattern))) is not None:
            return fitted
        kept = self.design.overlap(pattern)
        hessian = self.hessian.full()[kept]
        return np.linalg.solve(hessian[:, kept], hessian @ self.coef).astype(float)

    def score(self, matrix: Array, observed: Mask) -> Array:
        score = np.empty(len(matrix))
        for pattern, members in by_pattern(observed):
            score[members] = matrix[members][:, self.design.overlap(pattern)] @ self.rule(pattern)
        return score

    def leverage(self, matrix: Array, observed: Mask) -> Array:
        leverage, hessian = np.empty(len(matrix)), self.hessian.full()
        for pattern, members in by_pattern(observed):
            kept = self.design.overlap(pattern)
            own = matrix[members][:, kept]
            leverage[members] = (own * np.linalg.solve(hessian[kept][:, kept], own.T).T).sum(axis=1)
        return leverage

    def weights(self, rows: Rows) -> Array | float:
        return 1.0


FirstStage = GroupedRidge | OverlapRules
