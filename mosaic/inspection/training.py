"""The sites' labelled training rows, searched for leaks together and site by site."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from mosaic.inspection.leakage import Leak, Target, find_leaks
from mosaic.inspection.sites import Site
from mosaic_client.labels import Labels
from mosaic_shared.arrays import Array, Indices, Mask
from mosaic_shared.study.settings import Settings


def study_leaks(sites: Sequence[Site], settings: Settings) -> list[Leak]:
    labelled = [(site, site.labels) for site in sites if site.labels]
    if not labelled:
        return []
    rows = [training_rows(site, labels) for site, labels in labelled]
    ids = [labels.table.ids.filter(keep) for (_, labels), keep in zip(labelled, rows, strict=True)]
    targets = _targets([labels for _, labels in labelled], rows, settings)
    origin = np.repeat(np.arange(len(ids)), list(map(len, ids)))
    leaks: dict[tuple[str, str | None], Leak] = {}
    for name in sorted({name for site, _ in labelled for name in site.files.sources}):
        parts = [(site, own) for (site, _), own in zip(labelled, ids, strict=True)]
        cells = stacked([_cells_of(site, name, own) for site, own in parts])
        observed = np.concatenate([site.observed(name, own) for site, own in parts])
        found = find_leaks(name, cells, observed, targets)
        for index, (site, _) in enumerate(parts if len(parts) > 1 else ()):
            here = origin == index
            local = [target.take(here) for target in targets]
            found += find_leaks(name, cells.filter(here), observed[here], local, f" at {site.name}")
        for leak in found:
            leaks.setdefault((name, leak.column), leak)
    return list(leaks.values())


def training_rows(site: Site, labels: Labels) -> Mask:
    has_data = labels.table.ids.is_in(site.ids.implode()).to_numpy()
    return has_data & ~labels.test & ~np.isnan(labels.outcomes.values)


def _targets(labels: list[Labels], rows: list[Mask], settings: Settings) -> list[Target]:
    def pooled(arrays: list[Array]) -> Array:
        return np.concatenate([array[keep] for array, keep in zip(arrays, rows, strict=True)])

    outcomes = [each.outcomes for each in labels]
    values = pooled([each.values for each in outcomes])
    if settings.event:
        times = pooled([each.durations for each in outcomes if each.durations is not None])
        return [
            Target(settings.event, "binary", values),
            Target(settings.outcome, "continuous", times),
        ]
    if len(np.unique(values)) <= 2:
        return [Target(settings.outcome, "binary", values)]
    classes = any(each.classes for each in outcomes)
    return [Target(settings.outcome, "classes" if classes else "continuous", values)]


def _cells_of(site: Site, modality: str, ids: pl.Series) -> pl.DataFrame:
    """One row for each of `ids`."""
    cells = site.cells(modality)
    if cells is None or not cells.width:
        return pl.DataFrame(height=len(ids))
    own = site.files.sources[modality].table.ids
    places: Indices = np.arange(len(own))
    rows = ids.replace_strict(own, pl.Series(places), default=None, return_dtype=pl.UInt32)
    return pl.DataFrame([column.gather(rows) for column in cells.iter_columns()])


def stacked(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Columns match in any letter case. One that is text anywhere becomes text."""
    spellings: dict[str, str] = {}
    parts: dict[str, dict[int, pl.Series]] = {}
    for index, frame in enumerate(frames):
        for column in frame.iter_columns():
            name = spellings.setdefault(column.name.casefold(), column.name)
            parts.setdefault(name, {})[index] = column
    columns = []
    for name, own in parts.items():
        is_text = any(c.dtype == pl.String and c.null_count() < len(c) for c in own.values())
        whole = pl.Series(name, dtype=pl.String if is_text else pl.Float64)
        for index, frame in enumerate(frames):
            part = own[index] if index in own else whole.clear(frame.height)
            whole.append(part if part.dtype == whole.dtype else part.cast(whole.dtype))
        columns.append(whole)
    return pl.DataFrame(columns or None, height=sum(frame.height for frame in frames))
