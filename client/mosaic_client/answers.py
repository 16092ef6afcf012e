"""One function a query. They return plain statistics; only the gate turns those into replies."""

from functools import singledispatch
from typing import Any

import numpy as np

from mosaic_client.cohort import describe
from mosaic_client.workspace import Workspace
from mosaic_shared.arrays import Array
from mosaic_shared.errors import DataError, ProtocolError
from mosaic_shared.method.curvature import Curvature
from mosaic_shared.method.distributions import PowerSums
from mosaic_shared.method.features import one_hot, schema_of
from mosaic_shared.method.metrics import Metrics, Tally
from mosaic_shared.method.moments import PairSums
from mosaic_shared.method.representation import where_observed
from mosaic_shared.method.weighting import NoiseSums
from mosaic_shared.model.model import Model
from mosaic_shared.model.store import load_model, save_model
from mosaic_shared.protocol import queries
from mosaic_shared.protocol.declarations import Description
from mosaic_shared.protocol.statistics import add
from mosaic_shared.study.patterns import pattern_indices
from mosaic_shared.study.rows import Rows


@singledispatch
def answer(query: object, site: Workspace) -> Any:
    raise ProtocolError(f"This site does not answer {type(query).__name__}.")


@answer.register
def _describe(query: queries.Describe, site: Workspace) -> Description:
    return describe(site.cohort.schema, site.cohort.training, site.cohort.event_level)


def _pilot_columns(pilot: queries.Pilot, site: Workspace) -> list[Array]:
    """The filled cells of every numeric column, then of the outcome."""
    rows = site.shareable(pilot.schema)
    numbers = [
        column
        for modality, cells in zip(pilot.schema.modalities, rows.cells, strict=True)
        for column in cells.T[: len(modality.numeric)]
    ]
    return [
        np.clip(column[~np.isnan(column)], low, high)
        for column, low, high in zip([*numbers, rows.outcome], *pilot.bounds, strict=True)
    ]


@answer.register
def _pilot(query: queries.Pilot, site: Workspace) -> queries.PilotSums:
    rows = site.shareable(query.schema)
    columns = PowerSums.of(_pilot_columns(query, site))
    return queries.PilotSums(len(rows), rows.observed.sum(axis=0, dtype=float), columns)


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
    def sums(rows: Rows, matrix: Array) -> tuple[Curvature, ...]:
        target, weight = query.outcome.target(rows.outcome), np.ones(len(rows))
        if query.weighting is not None:
            weight = query.weighting.weights(query.design.representation, rows.observed)
        return tuple(
            Curvature.of(query.outcome.family, fit.select(matrix), target, fit.coef, weight)
            for fit in query.regressions
        )

    return add(sums(*chunk) for chunk in site.design_matrices(query.design))


@answer.register
def _residual_noise(query: queries.ResidualNoise, site: Workspace) -> NoiseSums:
    stage = query.first_stage

    def sums(rows: Rows, matrix: Array) -> NoiseSums:
        residual = query.outcome.target(rows.outcome) - matrix @ stage.coef
        representation = stage.design.representation
        return NoiseSums.of(residual, representation.unexplained(rows.observed, stage.core_coef))

    return add(sums(*chunk) for chunk in site.design_matrices(stage.design))


def _scored_test_rows(model: Model, site: Workspace) -> tuple[Rows, Array, Array]:
    rows = site.test(model.schema)
    if model.outcome.family_name == "binomial" and not np.isin(rows.outcome, (0, 1)).all():
        raise DataError(
            f"labels.csv, column {model.settings.outcome!r}: the training rows are 0 or 1, but a "
            "test row is neither. Correct it, or set family=gaussian."
        )
    return rows, model.outcome.target(rows.outcome), model.score(rows)


@answer.register
def _calibrate(query: queries.Calibrate, site: Workspace) -> Metrics:
    site.release_memory()
    model = query.model.calibrated(site.training(query.model.schema))
    save_model(model, site.folder.model)
    _, target, score = _scored_test_rows(model, site)
    return Tally.of(model.outcome, target, score).metrics(model.outcome)


@answer.register
def _evaluate(query: queries.Evaluate, site: Workspace) -> tuple[Tally, ...]:
    rows, target, score = _scored_test_rows(load_model(site.folder.model), site)
    cell = pattern_indices(rows.observed, query.patterns)
    return tuple(
        Tally.of(query.outcome, target[cell == index], score[cell == index])
        for index in range(len(query.patterns) + 1)
    )
