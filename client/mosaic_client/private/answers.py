"""The answers to private queries, before noise. Nothing here may fail or branch on the rows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from mosaic_client.answers import answer
from mosaic_client.private.coding import PrivateCoding
from mosaic_client.workspace import Workspace
from mosaic_shared.arrays import Array, Mask, spans
from mosaic_shared.method.design import Design
from mosaic_shared.method.features import one_hot, schema_of
from mosaic_shared.method.outcome import Outcome, class_code
from mosaic_shared.method.representation import where_observed
from mosaic_shared.method.symmetric import Symmetric
from mosaic_shared.privacy.clipping import clipped_outer, patient_shares, within
from mosaic_shared.protocol import private_queries as queries
from mosaic_shared.protocol.statistics import add
from mosaic_shared.study.rows import Rows

Name = tuple[str, str, str]


@answer.register
def _levels(query: queries.PrivateLevels, site: Workspace) -> Counter[Name]:
    """A patient counts once for each of their first few names."""
    rows, held = site.cohort.training, dict[int, set[Name]]()
    for name, has in _named_cells(query, site):
        for patient in rows.patient[has].tolist():
            held.setdefault(patient, set()).add(name)
    return Counter(n for names in held.values() for n in sorted(names)[: queries.NAMES_A_PATIENT])


def _named_cells(query: queries.PrivateLevels, site: Workspace) -> Iterator[tuple[Name, Mask]]:
    cohort, rows = site.cohort, site.cohort.training
    numbers = cast(PrivateCoding, cohort.coding).numbers
    asked = {(modality, column.casefold()) for modality, column in query.columns}
    coded = {column.casefold() for column in site.settings.reading.categorical}
    for modality, cells in zip(cohort.schema.modalities, rows.cells, strict=True):
        for column, levels in modality.categorical.items():
            key, values = column.casefold(), cells[:, modality.columns.index(column)]
            is_name = np.isnan(numbers[modality.name, column]) | (key in coded)
            for code in np.flatnonzero(is_name & ((modality.name, key) in asked)).tolist():
                yield (modality.name, key, levels[code]), values == code
    for name in cohort.classes if ("", "") in asked else ():
        yield ("", "", name), rows.outcome == class_code(name)


@answer.register
def _counts(query: queries.PrivateCounts, site: Workspace) -> queries.NoisyCounts:
    rows, modalities = site.shareable(query.schema), query.schema.modalities
    share, known = patient_shares(rows.patient), ~np.isnan(rows.outcome)
    blocks = list(zip(modalities, rows.cells, strict=True))
    numbers = [column for m, cells in blocks for column in cells.T[: len(m.numeric)]]
    numbers += [np.where(known, rows.durations, np.nan), rows.outcome]
    bins = query.zeros().bins
    for counts, edges, values in zip(bins, query.edges, numbers, strict=True):
        filled = ~np.isnan(values)
        counts += np.bincount(
            np.searchsorted(edges, values[filled], "right"), share[filled], len(counts)
        )
    bins[-1] *= query.emphasis
    levels = tuple(
        share @ np.hstack([one_hot(m, cells)[0], ~np.isnan(cells[:, len(m.numeric) :])])
        for m, cells in blocks
    )
    labels = rows.outcome[:, None] == ([*map(class_code, query.classes)] or [0, 1])
    if not query.classes:
        labels = np.column_stack([labels, known & ~labels.any(axis=1)])
    return queries.NoisyCounts(
        bins,
        levels,
        share @ rows.observed,
        query.emphasis * share.sum(),
        query.emphasis * share @ labels,
    )


def shared_chunks(rows: Rows) -> Iterator[tuple[Rows, Array]]:
    chunks = list(rows.chunks())
    return zip(chunks, _shares_in(chunks), strict=True)


def _shares_in(chunks: Sequence[Rows]) -> list[Array]:
    """Each row's share of its patient, whose rows may lie in several chunks."""
    shares = patient_shares(np.concatenate([rows.patient for rows in chunks]))
    return [shares[span] for span in spans(map(len, chunks))]


@answer.register
def _moments(query: queries.PrivateMoments, site: Workspace) -> Symmetric:
    def sums(rows: Rows, share: Array) -> Symmetric:
        blocks = [
            np.column_stack([rows.observed[:, m], where_observed(rows, m, each.values)])
            for m, each in enumerate(query.features)
        ]
        return clipped_outer(
            np.hstack(blocks), share, query.widths, query.cross_weight, query.radius
        )

    return add(sums(*each) for each in shared_chunks(site.shareable(schema_of(query.features))))


def _labelled(
    design: Design, outcome: Outcome, site: Workspace
) -> Iterator[tuple[Rows, Array, Array]]:
    chunks, matrices = zip(*site.design_matrices(design, outcome), strict=True)
    return zip(chunks, matrices, _shares_in(chunks), strict=True)


def _offset(outcome: Outcome, rows: Rows) -> Array:
    """Finite even for an exposure that underflows, since a refusal would tell of that row."""
    with np.errstate(divide="ignore", over="ignore"):
        return np.asarray(outcome.offset(rows)).clip(-700, 700)


@answer.register
def _gram(query: queries.PrivateGram, site: Workspace) -> Symmetric:
    return add(
        clipped_outer(matrix, share, [matrix.shape[1]], 1, query.radius**2)
        for _, matrix, share in _labelled(query.design, query.outcome, site)
    )


@answer.register
def _gradient(query: queries.PrivateGradient, site: Workspace) -> queries.Slope:
    outcome, family = query.outcome, query.outcome.family

    def sums(rows: Rows, matrix: Array, share: Array) -> queries.Slope:
        weight = share * within(np.linalg.norm(matrix, axis=1), query.radius)
        score = matrix @ query.coef.T + _offset(outcome, rows)
        residual = np.atleast_2d((outcome.target(rows.outcome) - family.mean(score)).T)
        length = np.linalg.norm(residual, axis=0)
        gradient = residual * (weight * within(length, query.residual_bound)) @ matrix
        gradient[:, 0] = residual @ (weight * within(length, query.intercept_bound))
        bend = np.atleast_2d(family.curvature(score).T).mean(axis=0).clip(0, query.curvature_bound)
        return queries.Slope(
            gradient.reshape(query.coef.shape), query.curvature_gain * float(weight @ bend)
        )

    return add(sums(*each) for each in _labelled(query.design, outcome, site))


@answer.register
def _evaluate(query: queries.PrivateEvaluate, site: Workspace) -> queries.NoisyTally:
    tally, model, outcome = query.zeros(), query.model, query.model.outcome
    if not site.limits.share_metrics:
        site.withheld.append("all test rows: not shared")
        return tally
    rows = outcome.labelled(site.cohort.coding.recode(site.cohort.test, model.schema, {}))
    share, target = patient_shares(rows.patient), outcome.target(rows.outcome)
    score = model.score(rows) + _offset(outcome, rows)
    side, place, other = np.zeros(len(rows), int), np.zeros(len(rows), int), np.zeros(len(rows))
    match outcome.family_name:
        case "binomial":
            side, place = (target > 0.5).astype(int), np.searchsorted(query.edges, score)
            other = (target - outcome.family.mean(score)) ** 2
        case "multiclass":
            side = (target.argmax(axis=1) == score.argmax(axis=1)).astype(int)
        case "gaussian":
            other = target**2 / query.loss_bound
    np.add.at(tally.cells, (side, place), share)
    losses = np.column_stack([outcome.family.deviance(target, score) / query.loss_bound, other])
    return queries.NoisyTally(tally.cells, share @ losses.clip(0, 1))
