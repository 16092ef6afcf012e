"""Rows with a rare pattern give up modalities until k patients share their pattern."""

from collections import Counter

import numpy as np

from mosaic_shared.arrays import Indices, Mask
from mosaic_shared.privacy.limits import enough
from mosaic_shared.study.patterns import by_pattern

Pattern = frozenset[int]


def common_subpatterns(observed: Mask, patient: Indices, least: int) -> Mask:
    """What each row keeps: at least its largest common sub-pattern, and perhaps nothing.

    Rare patterns step down one modality at a time, towards one another, so that a few of them
    can form a common pattern between them. That saves much at a small site.
    """
    groups = {frozenset(np.flatnonzero(p).tolist()): rows for p, rows in by_pattern(observed)}
    common = [pattern for pattern, rows in groups.items() if enough(patient[rows], least)]
    frequency, kept = observed.sum(axis=0).tolist(), observed.copy()
    for size in range(observed.shape[1], 0, -1):
        rare = [p for p in groups if len(p) == size and not enough(patient[groups[p]], least)]
        options = {pattern: _droppable(pattern, common) for pattern in rare}
        support = Counter({pattern: len(rows) for pattern, rows in groups.items()})
        for pattern in rare:
            support.update({pattern - {m}: len(groups[pattern]) for m in options[pattern]})
        for pattern in rare:
            *_, dropped = max(
                (min(support[pattern - {m}], least), -frequency[m], m) for m in options[pattern]
            )
            rows, smaller = groups.pop(pattern), pattern - {dropped}
            kept[rows, dropped] = False
            groups[smaller] = np.append(groups.get(smaller, rows[:0]), rows)
    return kept


def _droppable(pattern: Pattern, common: list[Pattern]) -> Pattern:
    return pattern - max((other for other in common if other < pattern), key=len, default=Pattern())
