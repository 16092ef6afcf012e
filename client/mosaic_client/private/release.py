"""The gate's step under differential privacy: noise, and what it costs."""

import json
import secrets
from collections import Counter
from typing import Any

import numpy as np

from mosaic_client.ledger import Spend
from mosaic_shared.arrays import Array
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
    name, draw = study.digest().hex(), secrets.token_hex(16)
    if isinstance(query, PrivateSum):
        return Spend(name, query.side, query.rho, 0.0, draw)
    failure = noise.NAMING_SHARE * study.settings.privacy.delta
    return Spend(name, "training", query.rho, failure, draw)


def noised_words(study: Study, query: PrivateSum[Any], values: Array, ring: FixedPoint) -> Words:
    if not 0 < query.sensitivity < np.inf:
        raise ProtocolError("A private query must clip to a positive length.")
    # Refusing a sum that overflows would tell of it. Clipping brings no two sums further apart.
    greatest = 2.0 ** (61 - ring.fraction_bits) / ring.sites
    words = ring.encode(values.clip(-greatest, greatest))
    share = noise.own_share(study.settings.privacy, len(study.roster))
    sensitivity = query.sensitivity * 2.0**ring.fraction_bits
    return noise.noised(words.view(np.int64), sensitivity, query.rho, share).view(np.uint64)


def common_levels(counts: Counter[tuple[str, str, str]], spend: Spend) -> NamedLevels:
    keyed = {json.dumps(name): count for name, count in counts.items()}
    common = noise.common_names(keyed, NAMES_A_PATIENT, spend.rho, spend.delta)
    return NamedLevels(tuple(tuple(json.loads(name)) for name in common))
