"""`mosaic.simulate`, and the run that it returns."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mosaic import simulation
from mosaic.api.frames import (
    Frame,
    Location,
    SiteFrames,
    as_polars,
    checked_name,
    scratch_folder,
    with_ids,
    without_scratch,
    write_site,
)
from mosaic.api.model import Model, load
from mosaic.config import as_overrides, resolve_settings
from mosaic_server.results import Results
from mosaic_shared.errors import DataError, MosaicError, SettingsError


@dataclass(frozen=True)
class Run:
    """A finished study. Without `out`, its folder lasts as long as this object does."""

    folder: Path
    metrics: Results = field(repr=False)  # what metrics.json holds
    site_notes: dict[str, list[str]] = field(repr=False)
    _temporary: "TemporaryDirectory[str] | None" = field(default=None, repr=False)

    @cached_property
    def model(self) -> Model:
        """The coordinator's."""
        return load(self.folder / "model")

    @cached_property
    def site_models(self) -> dict[str, Model]:
        """Each calibrated to its own site."""
        return {site: load(self.folder / "sites" / site / "model") for site in self.site_notes}

    def save(self, out: Location) -> None:
        """Copy the whole run, reports and ledgers included, to a new folder."""
        if Path(out).exists():
            raise MosaicError(f"{out} exists. Give a new folder.")
        shutil.copytree(self.folder, out)


def simulate(
    data: "Location | Frame | Mapping[str, SiteFrames]",
    outcome: str | None = None,
    *,
    site: str | None = None,
    out: Location | None = None,
    study: Location | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> Run:
    """Run a federated study in this process.

    `data` is a folder of sites; or a mapping from each site's name to one wide frame, or to its
    frames by modality with one named "labels"; or one wide frame, whose column `site` names each
    row's site. Any setting is a keyword, such as `seed=1` or `privacy={"epsilon": 4}`, and wins
    over the `study` file.

    Raises `MosaicError`, with the message that the command would print.
    """
    overrides = as_overrides(settings | ({"outcome": outcome} if outcome else {}))
    resolved = resolve_settings(None if study is None else Path(study), overrides)
    if not resolved.outcome:
        raise SettingsError("Name the column to predict, with outcome=COL.")
    resolved.check()
    temporary = TemporaryDirectory(prefix="mosaic-run-") if out is None else None
    folder = Path(temporary.name) / "run" if temporary else Path(out or "")
    with _sites_folder(data, site, resolved.reading.id) as sites:
        run = simulation.simulate(sites, folder, resolved, overwrite=overwrite)
    notes = {name: list(map(without_scratch, each)) for name, each in run.site_notes.items()}
    return Run(folder, run.results, notes, temporary)


@contextmanager
def _sites_folder(data: Any, site: str | None, id_names: tuple[str, ...]) -> Iterator[Path]:
    if site is not None and isinstance(data, str | os.PathLike | Mapping):
        raise DataError("site= parts one frame into sites. Leave it out, or give one frame.")
    if isinstance(data, str | os.PathLike):
        yield Path(data)
        return
    if not isinstance(data, Mapping):
        frame = with_ids(as_polars(data), id_names)
        if site is not None and site not in frame.columns:
            raise DataError(f"The frame has no column {site!r}. Give site= one of its columns.")
        parts = (
            frame.partition_by(site, as_dict=True, include_key=False)
            if site
            else {("site",): frame}
        )
        data = {name: part for (name,), part in parts.items()}
    with scratch_folder() as folder:
        for name, frames in data.items():
            write_site(frames, folder / checked_name(name), id_names)
        yield folder
