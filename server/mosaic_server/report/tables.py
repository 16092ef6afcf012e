"""The report's figures as CSV files, whole where the page abridges them."""

from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mosaic_server.report.coefficients import terms
from mosaic_server.report.participants import described
from mosaic_shared.evaluation.metrics import HEADINGS, Metrics, Performance
from mosaic_shared.model.model import Model
from mosaic_shared.report.spreadsheet import write_csv

if TYPE_CHECKING:
    from mosaic_server.results import Results

Table = Iterator[tuple[object, ...]]


def write_tables(model: Model, results: "Results", folder: Path) -> None:
    models = {"first_stage": results.first_stage, "calibrated": results}
    if results.spending or (results.validation and model.calibration is None):
        del models["calibrated"]
    tables = {
        "metrics": _metrics(models),
        "curves": _curves(models),
        "table_one": _table_one(results),
        "contributions": _contributions(results, model.settings.baseline),
        "patterns": _patterns(results),
        "penalised_coefficients": _coefficients(model),
    }
    for name, rows in tables.items():
        write_csv(folder / f"{name}.csv", rows)


def _cells(performance: Performance) -> Iterator[tuple[str, str, str, Metrics]]:
    yield "overall", "", "", performance.overall
    yield from (("site", "", *cell) for cell in performance.by_site.items())
    yield from (("pattern", "", *cell) for cell in performance.by_pattern.items())
    for name, levels in performance.by_subgroup.items():
        yield from (("subgroup", name, *cell) for cell in levels.items())


def _metrics(models: dict[str, Performance]) -> Table:
    place = ("model", "by", "subgroup", "cell", "rows", "events")
    yield *place, "metric", "value", "lower", "upper", "note"
    for name, performance in models.items():
        for *cell, metrics in _cells(performance):
            figures = {k: v for k in HEADINGS if (v := getattr(metrics, k)) is not None}
            for key, value in (figures or {"": None}).items():
                interval = metrics.intervals.get(key, (None, None))
                yield name, *cell, metrics.rows, metrics.events, key, value, *interval, metrics.note


def _curves(models: dict[str, Performance]) -> Table:
    yield "model", "curve", "x", "y", "lower", "upper"
    for name, performance in models.items():
        for kind, curve in performance.curves.items():
            for point in zip_longest(curve.x, curve.y, curve.lower, curve.upper):
                yield name, kind, *point


def _table_one(results: "Results") -> Table:
    yield "modality", "column", "statistic", "level", "value", "share"
    for modality in described(results):
        yield modality.name, "", "present", "", modality.present.rows, modality.present.share
        for column in modality.columns:
            place = modality.name, column.name
            yield *place, "missing", "", column.missing.rows, column.missing.share
            for name, value in zip(("q1", "median", "q3"), column.quartiles or (), strict=False):
                yield *place, name, "", value, None
            for level, part in column.levels.items():
                yield *place, "count", level, part.rows, part.share


def _contributions(results: "Results", baseline: str | None) -> Table:
    figures = ("value", "other", "difference", "lower", "upper")
    yield "against", "name", "metric", "rows", *figures, "note"
    pairs = [("without modality", name, each) for name, each in results.contributions.items()]
    if results.baseline:
        pairs.append(("baseline", baseline or "", results.baseline))
    for against, name, each in pairs:
        values = (each.value, each.other, each.difference, *(each.interval or (None, None)))
        yield against, name, each.metric, each.rows, *values, each.note


def _patterns(results: "Results") -> Table:
    yield "site", "pattern", "rows"
    for site, counts in results.patterns_by_site.items():
        yield from ((site, *cell) for cell in counts.items())


def _coefficients(model: Model) -> Table:
    yield "class", "group", "modality", "column", "term", "penalised_coefficient"
    stage = model.first_stage
    classes = model.outcome.classes if stage.coef.ndim > 1 else ("",)
    for name, coef in zip(classes, np.atleast_2d(stage.coef).tolist(), strict=True):
        for term, value in zip(terms(stage.design), coef, strict=True):
            yield name, *term, value
