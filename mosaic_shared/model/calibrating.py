"""Algorithm 1, line 12: a site adapts the coordinator's model to its own labelled rows."""

import numpy as np
from msgspec.structs import replace

from mosaic_shared.arrays import Array
from mosaic_shared.method.boosting import fit_trees, tree_inputs
from mosaic_shared.method.calibration import FOLDS, fit_gaps, fit_offset, fit_sharpness, gap_score
from mosaic_shared.method.cox import Baseline
from mosaic_shared.method.families import FAMILIES
from mosaic_shared.method.intervals import Widths
from mosaic_shared.model.model import Calibration, Model
from mosaic_shared.study.rows import Rows

LEAST_EVENTS = 5


def calibrated(model: Model, training: Rows, *, took_part: bool = True) -> Model:
    """`took_part` says whether the first stage was fitted on these very rows."""
    model = replace(model, calibration=None)
    if len(training):
        model = replace(model, presence=training.observed.mean(axis=0))
    rows, settings = model.outcome.labelled(training), model.settings
    survival = model.outcome.family_name == "survival"
    if not settings.calibration.enabled or not len(rows):
        return model
    if survival and rows.outcome.sum() < LEAST_EVENTS:
        return model
    outcome, family, design = model.outcome, model.outcome.family, model.first_stage.design
    target, (score, leverage) = outcome.target(rows.outcome), model.first_stage_scores(rows)
    exposure = outcome.offset(rows)
    if survival:
        exposure = Baseline.fit(rows.durations, target, score).log_hazard(rows.durations)
    optimism = _optimism(model, rows, target, score + exposure, leverage) if took_part else 0.0

    offset, offset_variance, gaps = np.zeros(outcome.score_shape or 1), 0.0, {}
    if settings.preset != "paper" and not survival:
        offset, offset_variance = _offsets(model, target, score + exposure)
    score = score + offset
    if not outcome.classes:
        gaps = fit_gaps(
            family, design, rows, target, score + exposure, settings.calibration.penalty
        )
        score += gap_score(gaps, design, rows)

    # From here on, each row's score is as it would be had the fit never seen the row.
    unseen, trees = score - optimism, None
    if settings.preset != "paper" and settings.calibration.boosting:
        inputs, folds = tree_inputs(model.schema, rows, unseen), rows.folds(FOLDS)
        if boosted := fit_trees(
            outcome.family_name, family, inputs, target, unseen + exposure, folds
        ):
            trees, unseen = boosted[0], unseen + boosted[1]
    sharpness = fit_sharpness(family, target, unseen) if outcome.classes and not trees else 1.0
    own = Calibration(offset, offset_variance, gaps, trees, sharpness=sharpness)
    if survival:
        own = replace(own, baseline=Baseline.fit(rows.durations, target, unseen))
    elif outcome.family_name in ("gaussian", "poisson"):
        errors = np.abs(target - family.mean(unseen + exposure))
        errors /= model.spread(rows, unseen + exposure, leverage)
        own = replace(own, widths=Widths.conformal(errors, rows.observed))
    return replace(model, calibration=own)


def _optimism(model: Model, rows: Rows, target: Array, score: Array, leverage: Array) -> Array:
    """How far each row pulled its own score towards its outcome, by one Newton step."""
    family, pull = model.outcome.family, model.first_stage.weights(rows) * leverage
    return (
        pull * (target - family.mean(score)) / np.maximum(1 - pull * family.curvature(score), 0.2)
    )


def _offsets(model: Model, target: Array, score: Array) -> tuple[Array, float]:
    """The site's intercept and its variance; for several classes, each against the rest."""
    family = model.outcome.family
    variance = 1 / max(float(family.curvature(score).sum(axis=0).mean()), 1.0)
    if not model.outcome.classes:
        return np.array([fit_offset(family, target, score)]), variance
    share = np.clip(family.mean(score), 1e-9, 1 - 1e-9)
    log_odds = np.log(share / (1 - share))
    offsets = [
        fit_offset(FAMILIES["binomial"], *pair) for pair in zip(target.T, log_odds.T, strict=True)
    ]
    return np.array(offsets) * (1 - 1 / len(offsets)), variance
