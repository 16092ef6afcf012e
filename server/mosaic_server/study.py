"""The study from first round to last. It reads like Algorithm 1."""

import time

import numpy as np
from msgspec.structs import asdict

from mosaic_server.evaluation import evaluate
from mosaic_server.federation import Federation
from mosaic_server.first_stage import fit_first_stage
from mosaic_server.privacy import width_notes
from mosaic_server.representation import learn_design
from mosaic_server.results import CodeRanks, Results, versions
from mosaic_server.survey import survey
from mosaic_shared.evaluation.characteristics import table_one
from mosaic_shared.model.model import Model


def run_study(federation: Federation) -> tuple[Model, Results]:
    started = time.perf_counter()
    found = survey(federation)
    design, loss_curve = learn_design(federation, found)
    fit = fit_first_stage(federation, found, design)
    presence = np.array([features.presence for features in found.features])
    model = Model(
        federation.settings, found.outcome, fit.first_stage, presence, None, found.projections
    )
    tested = evaluate(federation, found, model)

    cost = [*found.privacy_notes, *width_notes(design, found.labelled_rows, found.min_count)]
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
        sites=len(federation.study.sites),
        evaluated_sites=tested.evaluated_sites,
        min_count=found.min_count,
        ineligible=found.ineligible,
        training_rows=found.rows,
        labelled_rows=found.labelled_rows,
        labelled_patients=found.labelled_patients,
        outcome_mean=model.outcome.centre + model.outcome.scale * found.mean_target,
        **asdict(tested.calibrated),
        first_stage=tested.first_stage,
        baseline=tested.baseline,
        contributions=tested.contributions,
        presence=dict(zip(model.schema.names, presence.tolist(), strict=True)),
        patterns_by_site=tested.patterns_by_site,
        table_one=table_one(found.features),
        ranks=dict(zip(model.schema.names, ranks, strict=True)),
        loss_curve=loss_curve,
        penalties=fit.penalties,
        deviance_by_step=fit.deviances,
        notes=[*found.notes, *cost, *fit.notes],
        privacy_notes=cost,
        versions=versions(),
    )
