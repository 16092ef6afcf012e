"""`mosaic split`: one table or data folder into many sites, for experiments."""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from mosaic.splitting.draws import GREATEST_SITES, Dropping, Parting
from mosaic.splitting.source import Source, filled, read_source
from mosaic.splitting.writing import write_site
from mosaic_client.layout.names import find
from mosaic_shared.arrays import Array, Indices, Mask
from mosaic_shared.errors import DataError, MosaicError, SettingsError, listed
from mosaic_shared.study.settings import Settings

__all__ = ["Dropping", "Parting", "Site", "split"]


@dataclass(frozen=True)
class Site:
    name: str
    subjects: int
    patients: int
    presence: dict[str, float]


def split(
    path: Path,
    out: Path,
    parting: Parting,
    dropping: Dropping | None = None,
    settings: Settings | None = None,
) -> tuple[list[Site], list[str]]:
    """Returns the new sites, and notes. Nothing appears in `out` until all is written."""
    dropping, settings = dropping or Dropping(), settings or Settings()
    parting.check()
    dropping.check()
    _check_destination(path, out)
    source, missing = read_source(path, settings), settings.reading.missing
    ids = names = source.ids
    if source.holder("patient"):
        names = source.column("patient", missing).fill_null(ids)
    patient = names.rank("dense").to_numpy().astype(np.int64) - 1
    outcome = np.full(len(ids), 0.5)
    if settings.outcome:
        outcome = _ranks(source.column(settings.outcome, missing))
    elif parting.outcome_skew or dropping.by == "outcome":
        raise SettingsError("To skew or drop by the outcome, name it with --outcome COL.")

    dealing, masking = np.random.default_rng(settings.seed).spawn(2)
    if parting.by is not None:
        sites, site = _by_column(source, parting.by, patient, missing)
    else:
        count = parting.sites or 1
        sites = [f"site{place + 1:0{len(str(count))}}" for place in range(count)]
        site = parting.deal(np.bincount(patient, outcome) / np.bincount(patient), dealing)[patient]
    modalities = source.modalities(settings)
    observed = _observed(source, modalities, missing)
    if dropping.rate:
        kept = dropping.kept(observed, _safe(dropping, [*modalities]), site, outcome, masking)
        _drop(source, modalities, ids, observed & ~kept, settings)
        if bare := int((observed.any(axis=1) & ~kept.any(axis=1)).sum()):
            source.notes.append(f"{bare:,} subjects have no modality left, and will not be used.")
        observed = kept

    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".splitting-") as stage:
        (draft := Path(stage) / "data").mkdir()
        made = []
        for place, name in enumerate(sites):
            here = site == place
            write_site(source, ids.filter(here), draft / name, settings)
            presence = dict(zip(modalities, observed[here].mean(axis=0).tolist(), strict=True))
            made.append(Site(name, int(here.sum()), len(np.unique(patient[here])), presence))
        draft.rename(out)
    return made, source.notes


def _check_destination(path: Path, out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise MosaicError(f"{out} exists, and split replaces nothing. Give --out a new folder.")
    if out.resolve().is_relative_to(path.resolve()):
        raise MosaicError(f"{out} lies in {path}, where it would pass for a site. Move --out.")


def _ranks(values: pl.Series) -> Array:
    """From 0 to 1, by number or else by name. An unknown outcome is in the middle."""
    numbers = values.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    keys = numbers if numbers.count() == values.count() else values.str.to_lowercase()
    return ((keys.rank() - 0.5) / max(keys.count(), 1)).fill_null(0.5).to_numpy().astype(float)


def _by_column(
    source: Source, column: str, patient: Indices, missing: tuple[str, ...]
) -> tuple[list[str], Indices]:
    own = source.column(column, missing)
    frame = pl.DataFrame({"patient": patient, "value": own})
    values = frame.select(pl.col("value").drop_nulls().first().over("patient")).to_series()
    if moved := int((own != values).sum()):
        source.notes.append(f"{moved:,} subjects follow their patient's first {column!r}.")
    if values.null_count():
        source.notes.append(f"{values.null_count():,} subjects have no {column!r}: site 'unknown'.")
    values = values.fill_null("unknown")
    if (count := values.n_unique()) > GREATEST_SITES:
        raise DataError(f"{column!r} has {count:,} values. Give --by a column that names a site.")
    names: list[str] = []
    for value in values.unique().sort():
        name = stem = re.sub(r"[^\w-]+", "_", value)[:60].strip("_-") or "site"
        while find(names, name):
            name = f"{stem}_{len(names)}" if name == stem else f"{name}_"
        names.append(name)
    return names, values.rank("dense").to_numpy().astype(np.int64) - 1


def _observed(
    source: Source, modalities: dict[str, tuple[str, list[str]]], missing: tuple[str, ...]
) -> Mask:
    ids, observed = source.ids, np.zeros((len(source.ids), len(modalities)), dtype=bool)
    for place, (name, columns) in enumerate(modalities.values()):
        having = source.tables[name].filter(filled(columns, missing))["id"]
        observed[:, place] = ids.is_in(having.implode()).to_numpy()
    return observed


def _safe(dropping: Dropping, modalities: list[str]) -> Mask:
    if len(modalities) < 2:
        raise SettingsError(
            "--drop needs several modalities. For one table, name its groups of columns, as in "
            "modalities.labs=[crp,urea] modalities.scan=[volume]."
        )
    if unknown := [name for name in dropping.keep if not find(modalities, name)]:
        raise SettingsError(f"--keep names {listed(unknown)}. Give any of {listed(modalities)}.")
    return np.array([find(dropping.keep, name) is not None for name in modalities])


def _drop(
    source: Source,
    modalities: dict[str, tuple[str, list[str]]],
    ids: pl.Series,
    lost: Mask,
    settings: Settings,
) -> None:
    """Empty the cells, and remove the rows that this leaves with only an id."""
    for (name, columns), which in zip(modalities.values(), lost.T, strict=True):
        table, gone = source.tables[name], pl.col("id").is_in(ids.filter(which).implode())
        emptied = pl.when(~gone).then(pl.selectors.by_name(columns)).otherwise(pl.lit(""))
        table = table.with_columns(emptied)
        cells = table.select(pl.selectors.string()).columns[1:]
        source.tables[name] = table.filter(~gone | filled(cells, settings.reading.missing))
