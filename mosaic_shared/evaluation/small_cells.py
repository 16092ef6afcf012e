"""Which rows of a binary cell add no exact sums, so that no search can fit outcomes to them."""

from math import lgamma, log

import numpy as np

from mosaic_shared.arrays import Array, Indices, Mask

SAFE_BITS = 64  # a search on the exact sums starts to fail at about 35
GOLDEN = (5**0.5 - 1) / 2


def outcome_bits(rows: int, events: int) -> float:
    """The binary logarithm of the number of ways to place the events."""
    ways = lgamma(rows + 1) - lgamma(events + 1) - lgamma(rows - events + 1)
    return ways / log(2) if 0 < events < rows else 0.0


def held_shares(bits: Array, shown: Mask) -> Array:
    """For the cells of one way of parting, the share of each one's patients that is held back.

    The overall sums less the cells' are those of the held rows, so these must be safe together.
    """
    held: Array = ((bits < SAFE_BITS) | ~shown).astype(float)
    hidden, largest = bits @ held, (bits * (1 - held)).argmax()
    if 0 < hidden < SAFE_BITS and not held[largest]:
        lent = SAFE_BITS - hidden
        held[largest] = lent / bits[largest] if bits[largest] - lent >= SAFE_BITS else 1
    return held


def held_rows(patient: Indices, share: float) -> Mask:
    """Evenly spread over a site's patients, whatever their outcomes, and at least one."""
    if share == 1:
        return np.ones(len(patient), bool)
    return np.unique(patient, return_inverse=True)[1] * GOLDEN % 1 < share
