"""Modalities for one wide table: the columns that go missing together."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from mosaic_shared.arrays import Indices, Mask

GREATEST_GROUPS = 16
LEAST_CORRELATION = 0.6
NEARLY_ALWAYS = 0.9
LARGE_FAMILY = 50


def group_columns(names: Sequence[str], filled: Mask) -> list[list[str]]:
    """`filled` has a row a subject and a column for each name. Groups keep the table's order."""
    groups: dict[int, list[str]] = defaultdict(list)
    for name, leader in zip(names, _leaders(filled), strict=True):
        groups[int(leader)].append(name)
    return [panel for group in groups.values() for panel in _panels(group)]


def _panels(columns: list[str]) -> list[list[str]]:
    """`gene_1` to `gene_500` are a modality even if everybody has them. Gene families are not."""
    stems = [stem_of(name) for name in columns]
    sizes = Counter(stems)
    panels: dict[str, list[str]] = defaultdict(list)
    for name, stem in zip(columns, stems, strict=True):
        panels[stem if sizes[stem] >= LARGE_FAMILY else ""].append(name)
    return list(panels.values()) if len(panels.get("", ())) < 10 * LARGE_FAMILY else [columns]


def _leaders(filled: Mask) -> Indices:
    """For each column, the one whose gaps it follows most closely; -1 if it has few of its own."""
    share = filled.mean(axis=0)
    scores = filled.astype(np.float32) - share.astype(np.float32)
    scores /= np.maximum(np.linalg.norm(scores, axis=0), 1e-9)
    gaps = [column.tobytes() for column in np.packbits(filled, axis=0).T]
    counts = Counter(gaps)
    twins = np.array([counts[each] for each in gaps])
    leaders, closest = np.full(len(share), -1), np.zeros(len(share))
    chosen = 0
    for column in np.lexsort((-share, -twins)):
        stray = share[column] > (0.98 if twins[column] > 1 else NEARLY_ALWAYS)
        if stray or closest[column] >= LEAST_CORRELATION:
            continue
        correlation = scores[:, column] @ scores
        leaders[correlation > closest] = column
        closest = np.maximum(closest, correlation)
        if (chosen := chosen + 1) == GREATEST_GROUPS:
            break
    loose = closest < LEAST_CORRELATION
    return np.where(loose & ((share > NEARLY_ALWAYS) | (closest < 0.2)), -1, leaders)


def group_name(columns: Sequence[str], taken: Collection[str]) -> str:
    """The prefix that most of the columns share, or else the first one's name."""
    stem, count = Counter(map(stem_of, columns)).most_common(1)[0]
    shared = count > max(len(columns) / 2, 1) and stem
    name = shared or re.sub(r"\W+", "_", columns[0].casefold()).strip("_")[:30] or "columns"
    numbered = (f"{name}_{number}" for number in range(2, len(taken) + 3))
    return next(each for each in (name, *numbered) if each not in taken)


def stem_of(name: str) -> str:
    letters = re.match(r"[^\W\d_]*", name.casefold())
    return letters[0] if letters else ""
