"""The gate's step under differential privacy: noise, and what it costs."""

import json
from collections import Counter
from typing import Any

import numpy as np

from mosaic_client.ledger import Spend
from mosaic_shared.errors import ProtocolError
from mosaic_shared.privacy import noise
from mosaic_shared.protocol.fixed_point import FixedPoint, Words
from mosaic_shared.protocol.private_queries import NAMES_A_PATIENT, NamedLevels, PrivateLevels
from mosaic_shared.protocol.query import PrivateSum
from mosaic_shared.study.terms import Study


def spend_of(study: Study, query: object) -> Spend | None:
    if not isinstance(query, PrivateSum | PrivateLevels):
        return None
    if not 0 < query.rho < np.inf:
        raise ProtocolError("A private query must spend a positive ρ.")
    if isinstance(query, PrivateSum):
        return Spend(study.digest().hex(), query.side, query.rho)
    failure = noise.NAMING_SHARE * study.settings.privacy.delta
    return Spend(study.digest().hex(), "training", query.rho, failure)


def noised_words(study: Study, query: PrivateSum[Any], words: Words, ring: FixedPoint) -> Words:
    if not 0 < query.sensitivity < np.inf:
        raise ProtocolError("A private query must clip to a positive length.")
    share = noise.own_share(study.settings.privacy, len(study.roster))
    sensitivity = query.sensitivity * 2.0**ring.fraction_bits
    return noise.noised(words.view(np.int64), sensitivity, query.rho, share).view(np.uint64)


def common_levels(counts: Counter[tuple[str, str, str]], spend: Spend) -> NamedLevels:
    keyed = {json.dumps(name): count for name, count in counts.items()}
    common = noise.common_names(keyed, NAMES_A_PATIENT, spend.rho, spend.delta)
    return NamedLevels(tuple(tuple(json.loads(name)) for name in common))
