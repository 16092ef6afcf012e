"""The study from first round to last. It reads like Algorithm 1."""

import time

import numpy as np

from mosaic_server.federation import Federation
from mosaic_server.first_stage import fit_first_stage
from mosaic_server.privacy import width_notes
from mosaic_server.representation import learn_design
from mosaic_server.results import CodeRanks, Results
from mosaic_server.survey import Survey, survey
from mosaic_shared.method.metrics import Metrics
from mosaic_shared.model.model import Model
from mosaic_shared.protocol.queries import Calibrate, Evaluate
from mosaic_shared.study.patterns import pattern_name

EVALUATED_PATTERNS = 30


def run_study(federation: Federation) -> tuple[Model, Results]:
    started = time.perf_counter()
    found = survey(federation)
    design, loss_curve = learn_design(federation, found)
    fit = fit_first_stage(federation, found, design)
    presence = np.array([features.presence for features in found.features])
    model = Model(
        federation.settings, found.outcome, fit.first_stage, presence, None, found.projections
    )
    by_site = federation.declarations(Calibrate(model))
    overall, by_pattern = _evaluate(federation, found, model)

    layout = design.representation.layout
    ranks = map(CodeRanks, layout.shared, layout.specific)
    return model, Results(
        run=federation.study.run,
        rounds=federation.rounds,
        bytes_sent=federation.bytes_sent,
        seconds=round(time.perf_counter() - started, 3),
        outcome=model.settings.outcome,
        family=model.outcome.family_name,
        event_level=model.outcome.event_level,
        classes=model.outcome.classes,
        horizon=model.outcome.horizon,
        ineligible=found.ineligible,
        training_rows=found.rows,
        labelled_rows=found.labelled_rows,
        overall=overall,
        by_site=by_site,
        by_pattern=by_pattern,
        ranks=dict(zip(model.schema.names, ranks, strict=True)),
        loss_curve=loss_curve,
        penalties=fit.penalties,
        deviance_by_step=fit.deviances,
        notes=[
            *found.notes,
            *width_notes(design, found.labelled_rows, found.min_count),
            *fit.notes,
        ],
    )


def _evaluate(
    federation: Federation, found: Survey, model: Model
) -> tuple[Metrics, dict[str, Metrics]]:
    patterns, outcome = found.patterns[:EVALUATED_PATTERNS], model.outcome
    *tallies, overall = federation.total(Evaluate(outcome, patterns))
    names = [*(pattern_name(pattern, model.schema.names) for pattern in patterns), "other patterns"]
    least = found.min_count
    by_pattern = {name: t.metrics(outcome, least) for name, t in zip(names, tallies, strict=True)}
    return overall.metrics(outcome, least), by_pattern
