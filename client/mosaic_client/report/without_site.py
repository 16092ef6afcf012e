"""The first stage as the other sites would have fitted it, with no round and no new total.

At the fit, the penalised gradient is zero. So without this site it is −g, and the Hessian is
H − Hₛ, where g and Hₛ are the site's own. One Newton step, β − (H − Hₛ)⁻¹ g, is exact for squared
loss. The scaling, the representation, the row weights and the penalties stay the consortium's.
"""

import numpy as np
from msgspec.structs import replace

from mosaic_client.curvature import curvature
from mosaic_client.report.figures import UnavailableError
from mosaic_shared.arrays import Array
from mosaic_shared.errors import FitError
from mosaic_shared.method.first_stage import GroupedRidge, OverlapRules
from mosaic_shared.method.symmetric import Symmetric, invert
from mosaic_shared.model.model import Model
from mosaic_shared.study.rows import Rows


def without_site(model: Model, rows: Rows) -> Model:
    """`rows` are the labelled rows that this site added to the fit."""
    stage, outcome = model.first_stage, model.outcome
    matrix = np.vstack([stage.design.matrix(chunk) for chunk in rows.chunks()])
    own = curvature(outcome, rows, matrix, stage.coef, stage.weights(rows))
    try:
        others = _penalised_hessian(stage) - own.hessian.full()
        step = (_inverse(others) @ own.gradient[..., None])[..., 0]
    except FitError as error:
        raise UnavailableError(
            "nearly all that the model knows of some columns comes from this site, and one "
            "Newton step cannot take that out"
        ) from error
    if outcome.classes:  # as in `NewtonFit`: one block a class overshoots
        step = (step - step.mean(axis=0)) * (1 - 1 / len(step))
    if isinstance(stage, GroupedRidge):
        stage = replace(stage, coef=stage.coef - step, inverse=None)
    else:
        fitted = {}
        for key, coef in stage.fitted.items():  # each borrows the full pattern's Hessian
            kept = stage.design.overlap(np.array([flag == "1" for flag in key]))
            gradient = curvature(outcome, rows, matrix[:, kept], coef, hessian=False).gradient
            fitted[key] = coef - np.linalg.solve(others[kept][:, kept], gradient)
        stage = replace(stage, coef=stage.coef - step, hessian=Symmetric.of(others), fitted=fitted)
    return replace(model, first_stage=stage, calibration=None)


def _penalised_hessian(stage: GroupedRidge | OverlapRules) -> Array:
    if isinstance(stage, OverlapRules):
        return stage.hessian.full()
    if stage.inverse is None:
        raise UnavailableError("the model does not hold its Hessian")
    return _inverse(stage.inverse.full())


def _inverse(matrices: Array) -> Array:
    blocks = matrices.reshape(-1, *matrices.shape[-2:])
    return np.reshape([invert(block)[0] for block in blocks], matrices.shape)
