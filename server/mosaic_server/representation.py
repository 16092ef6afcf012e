"""Algorithm 1, line 2: the encoders, and what is needed to complete an unobserved code."""

import numpy as np

from mosaic_server.federation import Federation
from mosaic_server.survey import Survey
from mosaic_shared.method.code_covariance import code_covariance
from mosaic_shared.method.linear_encoders import solve_linear_encoders
from mosaic_shared.method.moments import PairMoments
from mosaic_shared.method.ranks import choose_ranks
from mosaic_shared.method.representation import Completion, Representation
from mosaic_shared.protocol.queries import FeatureMoments


def learn_representation(federation: Federation, survey: Survey) -> Representation:
    settings = federation.settings
    moments = PairMoments.from_sums(federation.total(FeatureMoments(survey.features)))
    layout = choose_ranks(moments, settings.ranks)
    encoders = solve_linear_encoders(moments, layout, settings.loss.reconstruction)
    if settings.preset == "paper":
        return Representation(survey.features, layout, encoders)
    codes = moments.through([encoder.weights for encoder in encoders])
    completion = Completion(code_covariance(codes, layout), np.ones(len(encoders), dtype=bool))
    return Representation(survey.features, layout, encoders, completion)
