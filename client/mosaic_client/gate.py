"""The one way out of a site."""

from typing import Any

import numpy as np

from mosaic_shared.errors import FitError, ProtocolError
from mosaic_shared.protocol.messages import Declaration, Request, Sum, octets
from mosaic_shared.protocol.queries import SumQuery
from mosaic_shared.protocol.statistics import flatten, leaves
from mosaic_shared.records import to_bytes


def release(request: Request, answer: Any) -> Sum | Declaration:
    query = request.query
    if not isinstance(query, SumQuery):
        return Declaration(octets(to_bytes(answer)))
    if [leaf.shape for leaf in leaves(answer)] != [leaf.shape for leaf in leaves(query.zeros())]:
        raise ProtocolError(f"The answer to {type(query).__name__} has the wrong shape.")
    values = flatten(answer)
    if not np.isfinite(values.astype(float, copy=False)).all():
        raise FitError(
            f"A value became infinite or undefined while {query.purpose}, so nothing was sent. "
            "Look for values far out of range in this site's files."
        )
    fixed_point = request.fixed_point(query)
    return Sum(octets(fixed_point.to_bytes(fixed_point.encode(values))))
