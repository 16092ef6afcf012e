"""`mosaic compare`: fit every method once a seed, and score them all on the same test rows."""

import logging
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from mosaic.comparison.plot import draw
from mosaic.comparison.pool import Pool, seeds_of
from mosaic.comparison.scores import SUMS, Entry, Score, scores
from mosaic.comparison.table import write_table
from mosaic.simulation import simulate
from mosaic_baselines.methods import METHODS
from mosaic_baselines.task import Method
from mosaic_shared.errors import FitError, MosaicError, SettingsError, listed
from mosaic_shared.model.store import load_model
from mosaic_shared.study.settings import Settings

TABLE, PLOT = PRODUCTS = ("comparison.csv", "comparison.png")
PAPER = "MOSAIC (paper)"

log = logging.getLogger("mosaic")


@dataclass(frozen=True)
class Comparison:
    scores: list[Score]
    notes: list[str]


def compare(
    data: Path,
    out: Path,
    settings: Settings,
    methods: Sequence[str] = (),
    seeds: int = 1,
    *,
    overwrite: bool = False,
) -> Comparison:
    """MOSAIC with `settings` is the reference, and is always fitted."""
    chosen = _chosen(methods)
    _check(data, out, settings, overwrite=overwrite)
    settings, notes = replace(settings, report=False), []
    with tempfile.TemporaryDirectory() as name, threadpool_limits(1):
        stage = Path(name)
        run = simulate(data, stage / "default", settings)
        notes += run.results.notes
        pool = Pool.read(data, load_model(run.folder / "model"))
        entries = {"MOSAIC": Entry(SUMS, [pool.of_run(run.folder)])}
        for method in chosen:
            try:
                if method != PAPER:
                    entries[method] = _baseline(pool, method, METHODS[method], seeds)
                elif settings.preset != "paper":
                    entries[method] = _paper(pool, data, stage / "paper", settings)
            except (FitError, FloatingPointError, SettingsError) as error:
                notes.append(f"Left out {method}. {error}")
        log.info("Resampling the test patients")
        found = scores(pool, entries)
        write_table(found, stage / TABLE)
        draw(found, f"Predicting {settings.outcome}", stage / PLOT)
        out.mkdir(parents=True, exist_ok=True)
        for product in PRODUCTS:
            shutil.move(stage / product, out / product)
    if settings.privacy.epsilon:
        notes.append(
            "Only MOSAIC's first stage paid for differential privacy; no other method did."
        )
    return Comparison(found, notes)


def _chosen(methods: Sequence[str]) -> list[str]:
    def key(name: str) -> str:
        return "".join(filter(str.isalnum, name.casefold()))

    known = {key(name): name for name in (PAPER, *METHODS)} | {"paper": PAPER}
    if unknown := [name for name in methods if key(name) not in (*known, "mosaic")]:
        raise SettingsError(
            f"--methods has no {listed([repr(name) for name in unknown])}. "
            f"Give any of paper, {', '.join(METHODS)}."
        )
    asked = {known.get(key(name)) for name in methods}
    return [name for name in (PAPER, *METHODS) if name in asked or not methods]


def _check(data: Path, out: Path, settings: Settings, *, overwrite: bool) -> None:
    if settings.given_family == "survival":
        raise SettingsError(
            "The other methods have no model for survival. Compare on a binary outcome, such as "
            "death within a year, or fit MOSAIC alone with `mosaic simulate`."
        )
    if settings.exposure:
        raise SettingsError("The other methods take no exposure. Leave out exposure=.")
    if any(path.exists() and not path.is_dir() for path in (out, *out.parents)):
        raise MosaicError(f"{out} is a file, or lies in one. Give --out a folder.")
    if out.resolve().is_relative_to(data.resolve()):
        raise MosaicError(f"{out} lies in {data}, where it would pass for a site. Move --out.")
    taken = [name for name in PRODUCTS if (out / name).exists()]
    if taken and not overwrite:
        raise MosaicError(f"{out / taken[0]} exists. Give another --out, or pass --overwrite.")


def _paper(pool: Pool, data: Path, run: Path, settings: Settings) -> Entry:
    if pool.task.family == "multiclass":
        raise SettingsError("The paper's algorithm does not cover several classes.")
    settings = replace(settings, preset="paper")
    settings.check()
    return Entry(SUMS, [pool.of_run(simulate(data, run, settings).folder)])


def _baseline(pool: Pool, name: str, method: Method, seeds: int) -> Entry:
    predictions = []
    for seed in seeds_of(method, seeds):
        log.info("Fitting %s, seed %d", name, seed)
        predictions.append(pool.of_method(method, seed))
    if not np.isfinite(predictions).all():
        raise FitError("Some of its predictions are not finite.")
    return Entry(method.sees, predictions)
