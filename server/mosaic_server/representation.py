"""Algorithm 1, line 2: the encoders, and what is needed to complete an unobserved code."""

import numpy as np
from msgspec.structs import replace

from mosaic_server.federation import Federation
from mosaic_server.privacy import completable, narrowed
from mosaic_server.results import TrainingStep
from mosaic_server.survey import Survey
from mosaic_shared.method.code_covariance import code_covariance
from mosaic_shared.method.design import Design, LinearCore, default_design
from mosaic_shared.method.linear_encoders import solve_linear_encoders
from mosaic_shared.method.moments import PairMoments
from mosaic_shared.method.neural.encoder import NeuralEncoder
from mosaic_shared.method.ranks import choose_ranks
from mosaic_shared.method.representation import Completion, Representation
from mosaic_shared.protocol.queries import CodeMoments, FeatureMoments


def learn_design(federation: Federation, survey: Survey) -> tuple[Design, list[TrainingStep]]:
    """The first stage's columns, and the loss curve of any neural training."""
    settings, loss = federation.settings, federation.settings.loss
    moments = PairMoments.from_sums(federation.total(FeatureMoments(survey.features)))
    layout = choose_ranks(moments, settings.ranks, [f.modality.projected for f in survey.features])
    linear = solve_linear_encoders(moments, layout, loss.reconstruction / max(loss.alignment, 1e-6))
    representation = Representation(survey.features, layout, linear)
    curve: list[TrainingStep] = []
    if settings.encoder == "neural":
        from mosaic_server.neural import train_neural_encoders

        neural, curve = train_neural_encoders(federation, survey, layout, linear, moments)
        representation = replace(representation, encoders=neural)
    if settings.preset == "paper":
        return Design(representation), curve

    limited = survey.min_count > 1
    completed = completable(layout, survey.lacking if limited else np.zeros(len(linear)))
    codes = moments.through([encoder.weights for encoder in linear])
    completion = Completion(code_covariance(codes, layout), completed)
    if settings.encoder == "neural":
        codes = PairMoments.from_sums(federation.total(CodeMoments(representation)))
        representation = replace(
            representation,
            encoders=tuple(map(NeuralEncoder.centred, neural, codes.centres)),
            completion=Completion(code_covariance(codes, layout), completed),
        )
        design = default_design(representation, LinearCore(linear, completion))
    else:
        design = default_design(replace(representation, completion=completion))
    return narrowed(design, moments, survey.labelled_rows) if limited else design, curve
