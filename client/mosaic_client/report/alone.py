"""The model that a site could have fitted by itself: one ridge GLM on its own training rows."""

import numpy as np
from msgspec.structs import replace

from mosaic_client.curvature import curvature
from mosaic_client.report.figures import UnavailableError
from mosaic_shared.arrays import Array
from mosaic_shared.errors import FitError
from mosaic_shared.method.design import Design, Presence, Tail
from mosaic_shared.method.first_stage import GroupedRidge
from mosaic_shared.method.newton import NewtonFit
from mosaic_shared.model.model import Model
from mosaic_shared.study.rows import Rows

WIDEST = 250
LEAST_ROWS = 10
WITHIN_PATIENT = 0.5  # the correlation assumed between one patient's rows, as in the first stage


def site_alone(model: Model, rows: Rows) -> Model:
    """`rows` are labelled. Of `model`, only the coding and scaling of the columns are used."""
    outcome = model.outcome
    if len(rows) < LEAST_ROWS:
        raise UnavailableError(f"this site has under {LEAST_ROWS} labelled training rows")
    if outcome.family_name == "survival" and not rows.outcome.any():
        raise UnavailableError("this site's training rows have no events")
    if outcome.family_name != "survival" and not np.ptp(outcome.target(rows.outcome), axis=0).any():
        raise UnavailableError("this site's training rows all have the same outcome")
    tails = map(Tail, range(len(model.features)))
    design = Design(model.first_stage.design.representation, (Presence(), *tails))
    columns = np.vstack([design.matrix(chunk)[:, 1:] for chunk in rows.chunks()])
    centre = columns.mean(axis=0)
    columns -= centre
    # Each class has a Hessian, whose cost is cubic in the width.
    axes = _principal_axes(columns, int(WIDEST / max(len(outcome.classes), 1) ** (1 / 3)))
    if not axes.size:
        raise UnavailableError("no column varies among this site's training rows")
    coef = _ridge(model, rows, np.hstack([np.ones((len(rows), 1)), columns @ axes]))
    slopes = coef[..., 1:] @ axes.T
    coef = np.concatenate([coef[..., :1] - slopes @ centre[:, None], slopes], axis=-1)
    return replace(model, first_stage=GroupedRidge(design, coef), calibration=None)


def _principal_axes(centred: Array, most: int) -> Array:
    """Shape (columns, axes). One ridge penalty is the same on all the axes as on the columns."""
    wide = centred.shape[1] > len(centred)
    values, vectors = np.linalg.eigh(centred @ centred.T if wide else centred.T @ centred)
    kept = np.flatnonzero(values > 1e-9 * max(values.max(initial=0), 1))[-most:]
    return centred.T @ vectors[:, kept] / np.sqrt(values[kept]) if wide else vectors[:, kept]


def _ridge(model: Model, rows: Rows, matrix: Array) -> Array:
    outcome, settings = model.outcome, model.settings.first_stage
    start = np.zeros((*outcome.score_shape, matrix.shape[1]))
    start[..., 0] = outcome.family.link(float(outcome.target(rows.outcome).mean()))
    effect = 1 + WITHIN_PATIENT * (len(rows) / len(np.unique(rows.patient)) - 1)
    fit = NewtonFit(outcome.family, start, [slice(1, None)], None, settings.tolerance, effect)
    try:
        for _ in range(settings.max_steps):
            fit.step(curvature(outcome, rows, matrix, fit.coef, hessian=fit.wants_hessian))
            if fit.converged:
                return fit.coef
    except FitError as error:
        raise UnavailableError("the fit on this site's rows has no unique solution") from error
    raise UnavailableError("the fit on this site's rows did not converge")
