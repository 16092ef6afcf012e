"""The sites' labelled training rows, searched for leaks together and site by site."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from mosaic.inspection.cells import Cells, pooled
from mosaic.inspection.leakage import Leak, Target, find_leaks
from mosaic.inspection.sites import Site
from mosaic_client.labels import Labels
from mosaic_shared.arrays import Array, Mask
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
        cells = [_cells_of(site, name, own) for site, own in parts]
        observed = np.concatenate([site.observed(name, own) for site, own in parts])
        found = find_leaks(name, pooled(cells), observed, targets)
        for index, (site, _) in enumerate(parts if len(parts) > 1 else ()):
            here = origin == index
            local = [target.take(here) for target in targets]
            found += find_leaks(name, cells[index], observed[here], local, f" at {site.name}")
        for leak in found:
            leaks.setdefault((name, leak.column), leak)
    return list(leaks.values())


def training_rows(site: Site, labels: Labels) -> Mask:
    has_data = labels.table.ids.is_in(site.ids.implode()).to_numpy()
    return has_data & ~labels.test & ~np.isnan(labels.outcomes.values)


def _targets(labels: list[Labels], rows: list[Mask], settings: Settings) -> list[Target]:
    def joined(arrays: list[Array]) -> Array:
        return np.concatenate([array[keep] for array, keep in zip(arrays, rows, strict=True)])

    outcomes = [each.outcomes for each in labels]
    values = joined([each.values for each in outcomes])
    if settings.event:
        times = joined([each.durations for each in outcomes if each.durations is not None])
        return [
            Target(settings.event, "binary", values),
            Target(settings.outcome, "continuous", times),
        ]
    if len(np.unique(values)) <= 2:
        return [Target(settings.outcome, "binary", values)]
    classes = any(each.classes for each in outcomes)
    return [Target(settings.outcome, "classes" if classes else "continuous", values)]


def _cells_of(site: Site, modality: str, ids: pl.Series) -> Cells:
    """One row for each of `ids`."""
    if (frame := site.cells(modality)) is None:
        return Cells.of(pl.DataFrame(height=len(ids)))
    place = {name: row for row, name in enumerate(site.files.sources[modality].table.ids)}
    return Cells.of(frame).take(np.array([place.get(name, -1) for name in ids], dtype=np.int64))
