"""The curvature of a site's labelled rows, for any family."""

from mosaic_shared.arrays import Array
from mosaic_shared.method.cox import cox_curvature
from mosaic_shared.method.curvature import Curvature
from mosaic_shared.method.outcome import Outcome
from mosaic_shared.study.rows import Rows


def curvature(
    outcome: Outcome,
    rows: Rows,
    matrix: Array,
    coef: Array,
    weight: Array | float = 1.0,
    *,
    hessian: bool = True,
) -> Curvature:
    target = outcome.target(rows.outcome)
    if outcome.family_name == "survival":
        time = rows.durations / outcome.mean_duration
        return cox_curvature(matrix, time, target, coef, hessian=hessian)
    offset = outcome.offset(rows)
    return Curvature.of(outcome.family, matrix, target, coef, weight, offset, hessian=hessian)
