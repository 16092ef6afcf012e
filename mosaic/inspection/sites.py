"""Each site read as far as its files allow, with what went wrong kept rather than raised."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
from msgspec.structs import replace

from mosaic.inspection.cells import Cells
from mosaic.inspection.private import check_policy, unlimited
from mosaic.run_folder import site_folders
from mosaic_client.disclosure import Disclosure
from mosaic_client.labels import Labels, labels_of
from mosaic_client.layout import is_meds, read_site, table_files
from mosaic_client.layout.sources import SiteFiles, Source
from mosaic_client.policy import Policy, read_policy
from mosaic_shared.arrays import Mask
from mosaic_shared.errors import MosaicError
from mosaic_shared.protocol.declarations import Description
from mosaic_shared.study.settings import Settings

TABULAR = ("table", "wide")


@dataclass(frozen=True)
class Site:
    """`labels` and `disclosure` need an outcome, and files that allow it."""

    name: str
    files: SiteFiles
    labels: Labels | None = None
    disclosure: Disclosure | None = None
    headers: Description | None = None  # what it declares under differential privacy

    @cached_property
    def having(self) -> dict[str, pl.Series]:
        """The ids that have each modality."""
        return {name: _ids_with_values(source) for name, source in self.files.sources.items()}

    @cached_property
    def ids(self) -> pl.Series:
        """The subjects with any modality."""
        return pl.concat([pl.Series(dtype=pl.String), *self.having.values()]).unique().sort()

    def observed(self, modality: str, ids: pl.Series) -> Mask:
        if modality not in self.having:
            return np.zeros(len(ids), dtype=bool)
        return ids.is_in(self.having[modality].implode()).to_numpy()

    def cells(self, modality: str) -> pl.DataFrame | None:
        source = self.files.sources.get(modality)
        return source.table.cells if source and source.kind in TABULAR else None


def _ids_with_values(source: Source) -> pl.Series:
    table = source.table
    if source.kind not in TABULAR:
        return table.ids.unique()
    return table.ids.filter(np.asarray(Cells.of(table.cells).filled.any(axis=1)))


def find_sites(data: Path) -> dict[str, Path]:
    """DATA's sites, or DATA itself if it is one site's folder."""
    if _holds_tables(data):
        # A stray table, such as a list of the sites, may lie beside their folders.
        inside = any(map(_holds_tables, data.iterdir()))
        if is_meds(data) or "labels" in table_files(data) or not inside:
            return {data.resolve().name: data}
    return site_folders(data)


def _holds_tables(folder: Path) -> bool:
    with suppress(MosaicError):
        return bool(table_files(folder))
    return False


@contextmanager
def listed_in(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except MosaicError as error:
        problems += [line for line in str(error).splitlines() if line not in problems]
    except OSError as error:
        problems.append(f"{error.filename}: {error.strerror}. Check the path and its permissions.")


def inspect_site(name: str, folder: Path, settings: Settings, problems: list[str]) -> Site | None:
    policy, files, labels, disclosure = Policy(), None, None, None
    with listed_in(problems):
        policy = read_policy(folder)
    if settings.outcome and (settings.privacy.epsilon or policy.epsilon):
        with listed_in(problems):
            check_policy(folder, settings, policy)
    headers = None
    if settings.privacy.epsilon:
        with listed_in(problems):
            if settings.outcome:
                headers = Disclosure(folder, settings, policy).description()
        settings, policy = unlimited(settings, policy)
    with listed_in(problems):
        # Without an outcome, a MEDS folder has no task to take its rows from.
        files = read_site(folder, settings, scoring=not settings.outcome and is_meds(folder))
    if files is None:
        # The sound files may have problems of other kinds, which should not take a second run.
        with suppress(MosaicError, OSError):
            settings = _without_faulty(folder, settings, problems)
            files = read_site(folder, settings)
    if files is None:
        return None
    if settings.outcome:
        with listed_in(problems):
            labels = None if files.labels is None else labels_of(files.labels, settings)
        with listed_in(problems):
            disclosure = Disclosure(folder, settings, policy)
    return Site(name, files, labels, disclosure, headers)


def _without_faulty(folder: Path, settings: Settings, problems: list[str]) -> Settings:
    faulty: list[str] = []
    for name, path in table_files(folder).items():
        lines = [line for line in problems if line.startswith(str(path))]
        if not settings.modalities:
            faulty += [name] if lines else []
        elif lines:
            listed = (column for columns in settings.modalities.values() for column in columns)
            faulty += [c for c in listed if any(f"column {c!r}" in line for line in lines)]
    return replace(settings, exclude=(*settings.exclude, *faulty))
