"""The study from first round to last. It reads like Algorithm 1."""

import time

import numpy as np

from mosaic_server.evaluation import evaluate
from mosaic_server.federation import Federation
from mosaic_server.first_stage import fit_first_stage
from mosaic_server.privacy import width_notes
from mosaic_server.representation import learn_design
from mosaic_server.results import Results, versions
from mosaic_server.summary import Training, results_of
from mosaic_server.survey import survey
from mosaic_shared.model.model import Model


def run_study(federation: Federation) -> tuple[Model, Results]:
    federation.settings.check()
    versions()  # looked up now, while the sites are still starting
    if federation.settings.privacy.epsilon:
        from mosaic_server.private.study import run_private_study

        return run_private_study(federation)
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
    training = Training(
        found.rows,
        found.labelled_rows,
        found.labelled_patients,
        found.mean_target,
        [*found.notes, *fit.notes],
        cost,
        found.min_count,
        found.ineligible,
        loss_curve,
        fit.penalties,
        fit.deviances,
    )
    return model, results_of(federation, model, training, tested, started)
