"""Scoring new patients with a saved model, and noticing when they are unlike its training rows."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from mosaic_client.coding import code_sources, match_ids
from mosaic_client.drift import (
    Flag,
    cell_flags,
    flag_warnings,
    other_scale,
    other_units,
    unknown_terms,
)
from mosaic_client.layout import read_site
from mosaic_client.threads import in_batches
from mosaic_shared.errors import DataError
from mosaic_shared.model.model import Model
from mosaic_shared.study.patterns import by_pattern, pattern_name
from mosaic_shared.study.rows import Rows
from mosaic_shared.study.settings import Reading

USUAL_SHARE = 0.5


class Predictions(Struct, frozen=True):
    table: pl.DataFrame
    warnings: list[str]


def score_folder(
    model: Model,
    folder: Path,
    reading: Reading,
    *,
    accept_units: bool = False,
    explain: bool = False,
) -> Predictions:
    schema, settings = model.schema, replace(model.settings, reading=reading)
    files = read_site(folder, settings, schema, scoring=True)
    paths = {name: source.table.path for name, source in files.sources.items()}
    ids, places = match_ids([source.table for source in files.sources.values()])
    if ids.is_empty():
        expected = ", ".join(f"{name}.csv" for name in schema.names)
        raise DataError(f"{folder} has no patient in any file that the model reads: {expected}.")
    coding, cells = code_sources(files.sources, places, len(ids), settings)
    unlabelled = Rows.of(cells, np.full(len(ids), np.nan), np.arange(len(ids)))
    rows = coding.recode(unlabelled, schema, model.projections)

    warnings = list(files.notes)
    flags = [Flag(folder, "no modality observed", rows.observed.sum(axis=1) == 0)]
    suspects: list[str] = []
    for features, block, share in zip(model.features, rows.cells, model.presence, strict=True):
        name = features.modality.name
        path = paths.get(name, folder / f"{name}.csv")
        present = rows.observed[:, schema.names.index(name)]
        if share >= USUAL_SHARE and not present.any():
            warnings.append(
                f"{path}: no patient here has the modality {name!r}, which {share:.0%} of the "
                "training rows had. Check that its file was exported."
            )
        if not features.modality.projected:
            suspects += other_units(path, features, block)
            flags += cell_flags(path, features, block)
        elif name in coding.wide:
            scales, wide = model.projections[name].scales, coding.wide[name]
            flags.append(unknown_terms(path, name, scales, wide, present, rows.subjects))
            if features.modality.kind == "wide":
                suspects += other_scale(path, scales, wide)
    if suspects and not accept_units:
        raise DataError("\n".join([*suspects, "Convert the values, or pass --accept-units."]))
    warnings += suspects + _horizon_warnings(model)
    flags = [flag for flag in flags if flag.rows.any()]
    warnings += flag_warnings(flags, ids)
    return Predictions(_table(model, ids, rows, flags, explain), warnings)


def _horizon_warnings(model: Model) -> list[str]:
    """A site's baseline hazard is flat outside the span of its own events."""
    baseline, horizon = model.calibration and model.calibration.baseline, model.outcome.horizon
    if not baseline or not horizon or baseline.times[0] <= horizon <= baseline.times[-1]:
        return []
    where = "before this site's first" if horizon < baseline.times[0] else "past this site's last"
    return [f"The horizon {horizon:g} is {where} event, so risks may be too low. Check its units."]


def _table(
    model: Model, ids: pl.Series, rows: Rows, flags: list[Flag], explain: bool
) -> pl.DataFrame:
    patterns, remarks = np.empty(len(ids), dtype=object), np.full(len(ids), "", dtype=object)
    for pattern, members in by_pattern(rows.observed):
        patterns[members] = pattern_name(pattern, model.schema.names)
    for flag in flags:
        remarks[flag.rows] += f"{flag.text}; "
    return pl.DataFrame(
        {
            "id": ids,
            "pattern": patterns.tolist(),
            **_in_parallel(model, rows, explain).to_dict(),
            "flags": pl.Series(remarks.tolist()).str.strip_suffix("; ").replace("", None),
        }
    )


def _in_parallel(model: Model, rows: Rows, explain: bool) -> pl.DataFrame:
    """A row's result does not depend on its batch, so batches may go to a core each."""
    with threadpool_limits(1):
        parts = in_batches(lambda batch: _estimates(model, rows.take(batch), explain), len(rows))
    return pl.concat(map(pl.DataFrame, parts))


def _estimates(model: Model, rows: Rows, explain: bool) -> dict[str, Any]:
    """With several classes, the interval and the contributions are the likeliest one's."""
    estimate, classes = model.estimate(rows), model.outcome.classes
    chosen = (np.arange(len(rows)), estimate.mean.argmax(axis=1)) if classes else slice(None)
    columns: dict[str, Any] = {"prediction": estimate.mean}
    if classes:
        columns["prediction"] = np.array(classes)[estimate.mean.argmax(axis=1)]
        columns |= {f"p_{name}": p for name, p in zip(classes, estimate.mean.T, strict=True)}
    columns |= {"lower": estimate.lower[chosen], "upper": estimate.upper[chosen]}
    for index, name in enumerate(model.schema.names if explain else ()):
        change = (estimate.mean - model.predict(rows.without(index)))[chosen]
        observed = np.where(rows.observed[:, index], change, np.nan)
        columns[f"contribution_{name}"] = pl.Series(observed, nan_to_null=True)
    return columns
