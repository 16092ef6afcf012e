"""What a Newton step needs from the rows: deviance, gradient and Hessian. All three add."""

import numpy as np

from mosaic_shared.arrays import Array
from mosaic_shared.method.families import Family
from mosaic_shared.method.symmetric import Symmetric
from mosaic_shared.records import Record


class Curvature(Record, frozen=True):
    """A multiclass outcome has a leading axis in `coef`, and in these: one block a class."""

    rows: float
    deviance: float
    gradient: Array  # Xᵀ (y − mean)
    hessian: Symmetric  # Xᵀ W X; empty where it was not asked for

    @classmethod
    def of(
        cls,
        family: Family,
        matrix: Array,
        target: Array,
        coef: Array,
        weight: Array | float = 1.0,
        offset: Array | float = 0.0,
        *,
        hessian: bool = True,
    ) -> "Curvature":
        score = matrix @ coef.T + offset
        blocks = []
        for root in np.atleast_2d(np.sqrt(weight * family.curvature(score).T)) if hessian else ():
            scaled = matrix * root[:, None]
            blocks.append(Symmetric.of(scaled.T @ scaled).triangle)
        return cls(
            len(target),
            float((weight * family.deviance(target, score)).sum()),
            (weight * (target - family.mean(score)).T) @ matrix,
            Symmetric(np.array(blocks).reshape(*coef.shape[:-1], -1 if hessian else 0)),
        )

    @classmethod
    def zeros(cls, *shape: int, hessian: bool = True) -> "Curvature":
        """For coefficients of this shape."""
        triangle = np.zeros((*shape[:-1], len(Symmetric.zeros(shape[-1] * hessian).triangle)))
        return cls(0.0, 0.0, np.zeros(shape), Symmetric(triangle))
