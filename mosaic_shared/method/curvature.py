"""What a Newton step needs from the rows: deviance, gradient and Hessian. All three add."""

import numpy as np

from mosaic_shared.arrays import Array
from mosaic_shared.method.families import Family
from mosaic_shared.method.symmetric import Symmetric
from mosaic_shared.records import Record


class Curvature(Record, frozen=True):
    rows: float
    deviance: float
    gradient: Array  # Xᵀ (y − mean)
    hessian: Symmetric  # Xᵀ W X

    @classmethod
    def of(
        cls, family: Family, matrix: Array, target: Array, coef: Array, weight: Array | float = 1.0
    ) -> "Curvature":
        score = matrix @ coef
        scaled = matrix * np.sqrt(weight * family.curvature(score))[:, None]
        return cls(
            len(target),
            float((weight * family.deviance(target, score)).sum()),
            (weight * (target - family.mean(score))) @ matrix,
            Symmetric.of(scaled.T @ scaled),
        )

    @classmethod
    def zeros(cls, width: int) -> "Curvature":
        return cls(0.0, 0.0, np.zeros(width), Symmetric.zeros(width))
