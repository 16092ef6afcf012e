"""A pattern is the set of modalities observed for a subject: one flag a modality."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from mosaic_shared.arrays import Indices, Mask


def by_pattern(observed: Mask) -> Iterator[tuple[Mask, Indices]]:
    """Each distinct row of `observed`, with the indices of the subjects who have it."""
    if not len(observed):
        return
    order = np.lexsort(observed.T)
    changes = np.flatnonzero((observed[order[1:]] != observed[order[:-1]]).any(axis=1))
    for members in np.split(order, changes + 1):
        yield observed[members[0]], members


def alike_chunks(observed: Mask, size: int) -> Iterator[Indices]:
    """The subjects, up to `size` at a time. A common pattern has chunks of its own."""
    groups = [members for _, members in by_pattern(observed)]
    common = [members for members in groups if 4 * len(members) >= size]
    rare = [members for members in groups if 4 * len(members) < size]
    for members in common + ([np.concatenate(rare)] if rare else []):
        yield from np.array_split(members, -(-len(members) // size))


def pattern_key(pattern: Mask) -> str:
    """A pattern as a dictionary key, such as "101"."""
    return "".join("1" if flag else "0" for flag in pattern)


def pattern_name(pattern: Mask, modalities: Sequence[str]) -> str:
    """A pattern as users read it, such as "labs+notes"."""
    return "+".join(compress(modalities, pattern)) or "none"


def pattern_indices(observed: Mask, listed: Mask) -> Indices:
    """Each subject's place among the `listed` patterns; one past the last if it has none."""
    places = {pattern.tobytes(): place for place, pattern in enumerate(listed)}
    indices = np.empty(len(observed), dtype=np.int64)
    for pattern, members in by_pattern(observed):
        indices[members] = places.get(pattern.tobytes(), len(listed))
    return indices


def pattern_counts(observed: Mask, modalities: Sequence[str]) -> dict[str, int]:
    """The rows with each pattern, commonest first."""
    groups = sorted(by_pattern(observed), key=lambda group: -len(group[1]))
    return {pattern_name(pattern, modalities): len(members) for pattern, members in groups}
