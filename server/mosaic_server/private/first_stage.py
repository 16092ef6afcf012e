"""The first stage from one noisy Gram matrix and a few noisy gradients.

Each direction's ridge follows from the known noise, as in a Wiener filter. Later gradients correct
both the Gram matrix's noise and the curvature that it leaves out.
"""

import numpy as np

from mosaic_server.private.spending import Purse
from mosaic_server.private.survey import NoisySurvey
from mosaic_shared.arrays import Array
from mosaic_shared.method.design import Core, Design, Presence
from mosaic_shared.method.first_stage import GroupedRidge
from mosaic_shared.method.representation import Representation
from mosaic_shared.method.symmetric import Symmetric, spectrum
from mosaic_shared.privacy.clipping import entry_weights
from mosaic_shared.protocol.private_queries import PrivateGradient, PrivateGram

GRAM_SHARE = 0.1  # of what is left
# Each gradient's share of the rest, and how much of its step is taken.
STEPS = ((0.25, 1.0), (0.35, 0.85), (0.4, 0.55))
# The variance of the score that the prior expects, before any data.
SIGNAL = {"binomial": 2.0, "multiclass": 4.0, "gaussian": 0.5, "poisson": 0.25}
# Of a typical row's length. With most rows clipped, none uses less of the sensitivity than it may.
RADIUS_SHARE = 0.8


def private_first_stage(
    purse: Purse, survey: NoisySurvey, representation: Representation, squares: Array
) -> GroupedRidge:
    """`squares` has the mean squared length of each modality's code."""
    design, outcome = Design(representation, (Core(), Presence())), survey.outcome
    radius, width = RADIUS_SHARE * _typical_length(survey, squares), 1 + sum(design.widths())
    rho = purse.take(GRAM_SHARE * purse.left, PrivateGram.purpose)
    total, noise = purse.total(PrivateGram(rho, design, outcome, radius))
    gram = Symmetric(total.triangle / entry_weights([width])).full()
    rows, axes = spectrum(gram)
    rows = np.hypot(rows.clip(0), noise * np.sqrt(width / 2))

    coef = np.zeros((*outcome.score_shape, width))
    mean = survey.mean_target
    coef[..., 0] = (
        np.log(mean) - np.log(mean).mean() if outcome.classes else outcome.family.link(float(mean))
    )
    start, left = coef.copy(), purse.left
    bounds = _bounds(survey)
    bend = first_bend = float(outcome.family.curvature(coef[..., :1].T).mean())
    for share, pace in STEPS:
        rho = purse.take(share * left, PrivateGradient.purpose)
        query = PrivateGradient(rho, design, outcome, coef, radius, *bounds)
        slope, noise = purse.total(query)
        measured = slope.curvature / query.curvature_gain / max(gram[0, 0], survey.labelled / 4)
        bend = (bend + float(np.clip(measured, first_bend / 2, 2 * first_bend))) / 2
        curvature = bend * rows
        ridge = (1 + share * noise**2 / curvature) * (width - 1) / SIGNAL[outcome.family_name]
        away = coef - start
        away[..., 0] = 0
        step = (slope.gradient @ axes - ridge * (away @ axes)) / (curvature + ridge) @ axes.T
        moved = np.sqrt(((step @ axes) ** 2 @ rows).max() / survey.labelled)
        coef = coef + pace * step * min(1, outcome.family.greatest_step / max(moved, 1e-9))
    inverse = _covariance(axes, curvature, ridge, (width - 1) / SIGNAL[outcome.family_name])
    return GroupedRidge(
        design, coef, Symmetric.of(np.broadcast_to(inverse, (*outcome.score_shape, width, width)))
    )


def _typical_length(survey: NoisySurvey, squares: Array) -> float:
    presence = np.array([features.presence for features in survey.features])
    return float(np.sqrt(1 + presence @ squares + 4 * presence @ (1 - presence)))


def _bounds(survey: NoisySurvey) -> tuple[float, float]:
    """On a row's residual, and on its curvature."""
    match survey.outcome.family_name:
        case "gaussian":
            return 2.0, 1.0
        case "poisson":
            return survey.outcome.high / 2, 4 * float(survey.mean_target)
        case "multiclass":
            return np.sqrt(2).item(), 0.25
    return 0.7, 0.25


def _covariance(axes: Array, curvature: Array, ridge: Array, prior: float) -> Array:
    """Of the coefficients, with the noise's part in it."""
    return axes / (prior + curvature * prior / ridge) @ axes.T
