"""One function a query. They return plain statistics; only the gate turns those into replies."""

from collections.abc import Iterator
from functools import singledispatch
from itertools import pairwise
from typing import Any

import numpy as np
import scipy

from mosaic_client.curvature import curvature
from mosaic_client.report.writing import write_figures
from mosaic_client.workspace import Workspace
from mosaic_shared.arrays import Array, Indices
from mosaic_shared.errors import ProtocolError
from mosaic_shared.evaluation.metrics import Metrics
from mosaic_shared.evaluation.ranking import RankSums
from mosaic_shared.evaluation.totals import EvaluationSums
from mosaic_shared.method.curvature import Curvature
from mosaic_shared.method.distributions import PowerSums
from mosaic_shared.method.features import one_hot, schema_of
from mosaic_shared.method.moments import PairSums
from mosaic_shared.method.projection import Sketch, Vocabulary, WideCells
from mosaic_shared.method.representation import where_observed
from mosaic_shared.method.weighting import NoiseSums
from mosaic_shared.model.calibrating import calibrated
from mosaic_shared.model.model import Model
from mosaic_shared.privacy.limits import enough, without_extremes
from mosaic_shared.protocol import queries
from mosaic_shared.protocol.declarations import Description, SiteResults
from mosaic_shared.protocol.statistics import add
from mosaic_shared.study.patterns import pattern_counts, pattern_indices
from mosaic_shared.study.rows import Rows

BLOCK_CELLS = 2**16  # which a core's cache holds


@singledispatch
def answer(query: object, site: Workspace) -> Any:
    raise ProtocolError(f"This site does not answer {type(query).__name__}.")


@answer.register
def _describe(query: queries.Describe, site: Workspace) -> Description:
    site.withheld += site.coarsened.withheld
    return site.description()


@answer.register
def _wide_columns(query: queries.WideColumns, site: Workspace) -> tuple[queries.ColumnSums, ...]:
    def sums(vocabulary: Vocabulary, cells: WideCells, subjects: Indices) -> queries.ColumnSums:
        columns = scipy.sparse.vstack(list(cells.chunks(subjects, vocabulary)), "csr").tocsc()
        terms, starts = len(vocabulary.terms), columns.indptr
        measures = [columns.data[start:stop] for start, stop in pairwise(starts[terms:])]
        holders = np.diff(starts[: terms + 1]).astype(float)
        return queries.ColumnSums(len(subjects), holders, PowerSums.of(measures))

    return tuple(
        sums(vocabulary, *held) if (held := site.wide_cells(name)) else nothing
        for (name, vocabulary), nothing in zip(
            query.vocabularies.items(), query.zeros(), strict=True
        )
    )


@answer.register
def _sketches(query: queries.Sketches, site: Workspace) -> tuple[Sketch, ...]:
    return tuple(
        Sketch.of(trial, *held) if (held := site.wide_cells(name)) else nothing
        for (name, trial), nothing in zip(query.trials.items(), query.zeros(), strict=True)
    )


def _pilot_columns(pilot: queries.Pilot, site: Workspace) -> Iterator[Array]:
    """The numeric columns, a few at a time, and then the outcome, all without their extremes."""
    rows, least = site.shareable(pilot.schema), site.limits.min_count
    repeated, start = len(np.unique(rows.patient)) < len(rows), 0

    def trimmed(columns: Array, patient: Indices, least: int) -> Array:
        nonlocal start
        bounds = pilot.bounds[:, start : (start := start + len(columns)), None]
        return without_extremes(columns, patient if repeated else None, least).clip(*bounds)

    step = max(BLOCK_CELLS // max(len(rows), 1), 1)
    for modality, cells, seen in zip(
        pilot.schema.modalities, rows.cells, rows.observed.T, strict=True
    ):
        numbers, patient = cells[seen, : len(modality.numeric)].T, rows.patient[seen]
        for first in range(0, len(numbers), step):
            yield trimmed(numbers[first : first + step].copy(), patient, least)
    outcome = 0 * rows.outcome if pilot.family == "multiclass" else rows.outcome
    binary = pilot.family in ("binomial", "survival")  # clipping would erase a site's few events
    yield trimmed(outcome[None], rows.patient, 1 if binary else least)


@answer.register
def _pilot(query: queries.Pilot, site: Workspace) -> queries.PilotSums:
    site.adopt(query.projections)
    rows = site.shareable(query.schema)
    columns = PowerSums.of(_pilot_columns(query, site))
    present = np.stack([part.observed.sum(axis=0, dtype=float) for part in (rows, rows.labelled())])
    coarser = bool(site.coarsened.withheld)
    labelled = rows.labelled()
    duration = without_extremes(labelled.durations, labelled.patient, site.limits.min_count).sum()
    patients = len(np.unique(labelled.patient))
    least, rules = site.limits.min_count, site.cohort.ineligible
    removed = np.array([rule.subjects * (rule.patients >= least) for rule in rules], dtype=float)
    return queries.PilotSums(
        len(rows),
        present,
        columns,
        duration,
        float(len(rows) > 0),
        float(coarser),
        patients,
        removed,
    )


@answer.register
def _histograms(query: queries.Histograms, site: Workspace) -> queries.Counts:
    schema = query.pilot.schema
    rows = site.shareable(schema)
    patterns = pattern_indices(rows.observed, query.patterns)
    return queries.Counts(
        query.ruler.histograms(_pilot_columns(query.pilot, site)),
        tuple(chosen.sum(axis=0) for chosen, _ in map(one_hot, schema.modalities, rows.cells)),
        np.bincount(patterns, minlength=len(query.patterns) + 1)[:-1].astype(float),
    )


@answer.register
def _feature_moments(query: queries.FeatureMoments, site: Workspace) -> PairSums:
    def sums(rows: Rows) -> PairSums:
        blocks = [where_observed(rows, m, each.values) for m, each in enumerate(query.features)]
        return PairSums.of(blocks, rows.observed)

    return add(map(sums, site.shareable(schema_of(query.features)).chunks()))


@answer.register
def _encoder_losses(query: queries.EncoderLosses, site: Workspace) -> queries.SplitLosses:
    return site.trainer(query.state).losses(query.state)


@answer.register
def _encoder_update(query: queries.EncoderUpdate, site: Workspace) -> queries.Update:
    return site.trainer(query.state).update(query)


@answer.register
def _code_moments(query: queries.CodeMoments, site: Workspace) -> PairSums:
    chunks = site.shareable(schema_of(query.representation.features)).chunks()
    return add(PairSums.of(query.representation.codes(rows), rows.observed) for rows in chunks)


@answer.register
def _curvatures(query: queries.Curvatures, site: Workspace) -> tuple[Curvature, ...]:
    outcome = query.outcome

    def sums(rows: Rows, matrix: Array) -> tuple[Curvature, ...]:
        weight = np.ones(len(rows))
        if query.weighting is not None:
            weight = query.weighting.weights(query.design.representation, rows.observed)
        return tuple(
            curvature(outcome, rows, fit.select(matrix), fit.coef, weight, hessian=fit.hessian)
            for fit in query.regressions
        )

    return add(sums(*chunk) for chunk in site.design_matrices(query.design, outcome))


@answer.register
def _residual_noise(query: queries.ResidualNoise, site: Workspace) -> NoiseSums:
    stage = query.first_stage

    def sums(rows: Rows, matrix: Array) -> NoiseSums:
        residual = query.outcome.target(rows.outcome) - matrix @ stage.coef
        representation = stage.design.representation
        return NoiseSums.of(residual, representation.unexplained(rows.observed, stage.core_coef))

    return add(sums(*chunk) for chunk in site.design_matrices(stage.design, query.outcome))


@answer.register
def _calibrate(query: queries.Calibrate, site: Workspace) -> SiteResults:
    site.release_memory()
    if site.limits.epsilon:
        site.folder.keep_model(_calibrated_quietly(query.model, site), site.run)
        write_figures(query, site)
        return SiteResults(site.limits.share_metrics)
    model = calibrated(query.model, site.training(query.model))
    site.folder.keep_model(model, site.run)
    test, rows = site.evaluation(query.training_rows, model), site.coarsened.rows
    write_figures(query, site)
    if not site.limits.share_metrics:
        site.withheld.append("the site's own test metrics: not shared")
        return SiteResults()
    if reason := _reason_to_withhold(test.rows, site):
        first = own = Metrics(note=reason)
    else:
        first, own = test.own_metrics(test.first_stage), test.own_metrics(test.calibrated)
    if own.note and len(test.rows) and not own.rows:
        site.withheld.append(f"the site's own test metrics: {own.note}")
    patterns = pattern_counts(rows.observed, site.cohort.schema.names)
    return SiteResults(True, first, own, patterns, test.common_levels())


def _calibrated_quietly(model: Model, site: Workspace) -> Model:
    """Under differential privacy, even a refusal would tell of the rows."""
    try:
        return calibrated(model, site.training(model))
    except Exception as error:
        site.folder.write_notes(
            [*site.notes, f"Calibration failed, so this site's model is the coordinator's: {error}"]
        )
        return model


def _reason_to_withhold(test: Rows, site: Workspace) -> str | None:
    if not site.limits.share_metrics:
        return "not shared"
    if len(test) and not enough(test.patient, site.limits.min_count):
        return f"under {site.limits.min_count} test patients"
    return None


@answer.register
def _rank_scores(query: queries.RankScores, site: Workspace) -> tuple[RankSums, ...]:
    test = site.evaluation(query.yardstick.training_rows)
    if reason := _reason_to_withhold(test.rows, site):
        site.withheld.append(f"all test rows: {reason}")
        return query.zeros()
    return test.rank_sums(site.parted(test, query.cells))


@answer.register
def _evaluate(query: queries.Evaluate, site: Workspace) -> EvaluationSums:
    test = site.evaluation(query.yardstick.training_rows)
    if reason := _reason_to_withhold(test.rows, site):
        site.withheld.append(f"all test rows: {reason}")
        return query.zeros()
    return test.sums(site.parted(test, query.cells), query.rankings)
