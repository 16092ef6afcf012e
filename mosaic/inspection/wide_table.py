"""The `modalities` and `kinds` of a study whose sites hold one wide table each."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

import polars as pl

from mosaic.inspection.cells import Cells
from mosaic.inspection.columns import content_kind, holds_numbers
from mosaic.inspection.grouping import LARGE_FAMILY, group_columns, group_name, stem_of
from mosaic_client.layout.limits import WIDE_ABOVE
from mosaic_client.layout.names import matching
from mosaic_shared.study.settings import KindName, Names


def propose_modalities(
    cells: pl.DataFrame, headers: Sequence[Sequence[str]], taken: Collection[str]
) -> tuple[dict[str, Names], dict[str, KindName]]:
    """`cells` has all sites' features. No modality gets a name that is `taken`."""
    contents = {c.name: kind for c in cells.iter_columns() if (kind := content_kind(c))}
    folded = [{name.casefold() for name in header} for header in headers]
    # A site that has a modality needs all its columns.
    by_holders: dict[tuple[bool, ...], list[str]] = defaultdict(list)
    for name in cells.columns:
        if name not in contents:
            by_holders[tuple(name.casefold() in header for header in folded)].append(name)
    matrices = Cells.of(cells)
    filled, place = matrices.filled, {name: at for at, name in enumerate(matrices.names)}
    groups = [
        part
        for names in by_holders.values()
        for group in group_columns(names, filled[:, [place[name] for name in names]])
        for part in _numbers_apart(group, cells)
    ]
    modalities: dict[str, Names] = {}
    kinds: dict[str, KindName] = {}
    for group in (*groups, *([name] for name in contents)):
        name = group_name(group, [*taken, *modalities])
        modalities[name] = _abridged(group, cells.columns)
        if group[0] in contents:
            kinds[name] = contents[group[0]]
    return _with_the_rest(modalities), kinds


def _numbers_apart(group: list[str], cells: pl.DataFrame) -> Iterator[list[str]]:
    """A wide modality has numbers only."""
    if len(group) <= WIDE_ABOVE:
        yield group
        return
    numbers = {name: holds_numbers(cells.get_column(name)) for name in group}
    for wanted in (False, True):
        if part := [name for name in group if numbers[name] == wanted]:
            yield part


def _abridged(group: list[str], features: list[str]) -> Names:
    pattern = (f"{stem_of(group[0])}*",)
    return (
        pattern
        if len(group) >= LARGE_FAMILY and matching(pattern, features) == group
        else (*group,)
    )


def _with_the_rest(modalities: dict[str, Names]) -> dict[str, Names]:
    """Thousands of genes with no common prefix are whatever no other modality names."""
    widest = max(modalities, key=lambda name: len(modalities[name]), default=None)
    if widest is None or len(modalities[widest]) <= WIDE_ABOVE:
        return modalities
    if any("*" in column for columns in modalities.values() for column in columns):
        return modalities
    return {**modalities, widest: ("*",)}
