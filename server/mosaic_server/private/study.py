"""Algorithm 1 under differential privacy."""

import time

import numpy as np

from mosaic_server.evaluation import Findings
from mosaic_server.federation import Federation
from mosaic_server.private.evaluation import private_performance
from mosaic_server.private.first_stage import private_first_stage
from mosaic_server.private.representation import linear_encoders
from mosaic_server.private.spending import Purse
from mosaic_server.private.survey import private_survey
from mosaic_server.results import Results
from mosaic_server.summary import Training, results_of
from mosaic_shared.model.model import Model
from mosaic_shared.protocol.queries import Calibrate


def run_private_study(federation: Federation) -> tuple[Model, Results]:
    started, purse = time.perf_counter(), Purse(federation)
    if federation.settings.encoder == "neural":
        from mosaic_server.private import neural

        neural.check_trainable(federation.settings)
    found = private_survey(purse)
    linear = linear_encoders(purse, found)
    representation, squares = linear.representation, linear.squares
    if federation.settings.encoder == "neural":
        representation, squares = neural.neural_encoders(purse, found, linear)
    stage = private_first_stage(purse, found, representation, squares)
    presence = np.array([features.presence for features in found.features])
    model = Model(federation.settings, found.outcome, stage, presence)
    patients, labelled = round(max(found.patients, found.labelled)), round(found.labelled)
    declared = federation.declarations(Calibrate(model, patients, labelled))
    tested = private_performance(purse, model, found.mean_target)

    sharing = sum(each.shared for each in declared.values())
    mean = 0.0 if found.outcome.classes else float(found.mean_target)
    training = Training(patients, labelled, labelled, mean, found.notes, spending=purse.spending())
    return model, results_of(
        federation, model, training, Findings(tested, tested, None, {}, {}, sharing), started
    )
