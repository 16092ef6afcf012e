"""Harrell's pairs, of which AUROC's are a special case, counted in n log² n."""

import numpy as np

from mosaic_shared.arrays import Array, Indices
from mosaic_shared.evaluation.ratio import Parts


def pair_parts(time: Array, event: Array, score: Array) -> Parts:
    """For each row, the concordant and the comparable pairs that it is in. Ties count a half."""
    # A row censored at the time of an event has outlived it.
    order = np.unique(
        2 * np.unique(time, return_inverse=True)[1] + (event == 0), return_inverse=True
    )[1]
    rank, size = np.unique(score, return_inverse=True)[1], len(time)
    concordant, comparable = np.zeros(size), np.zeros(size)
    rows = np.argsort(order * size + rank)
    # Two places in the order first differ in one bit, so each pair is met once.
    for bit in range(int(order.max(initial=0)).bit_length()):
        group = (order >> (bit + 1)) * size
        key = group + rank
        rows = rows[np.argsort(key[rows], kind="stable")]  # merges runs that are sorted already
        is_late = (order[rows] >> bit) & 1 == 1
        late, early = rows[is_late], rows[~is_late & (event[rows] > 0)]
        lower, among = _below(group[early], key[early], key[late], size)
        concordant[early] += lower
        comparable[early] += among
        lower, among = _below(group[late], key[late], key[early], size)
        concordant[late] += among - lower
        comparable[late] += among
    return concordant, comparable


def concordance(time: Array, event: Array, score: Array) -> tuple[float, float]:
    concordant, comparable = pair_parts(time, event, score)
    return float(concordant.sum() / 2), float(comparable.sum() / 2)


def _below(group: Indices, key: Indices, others: Indices, size: int) -> Parts:
    """How many of the sorted `others` in each row's group rank below it, and how many there are."""
    start, under, through, end = (
        np.searchsorted(others, each) for each in (group, key, key + 1, group + size)
    )
    return (under + through) / 2 - start, (end - start).astype(float)
