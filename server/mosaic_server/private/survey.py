"""Columns, levels and scales: from the study file, or where it is silent from the budget."""

from itertools import compress

import numpy as np
from msgspec import Struct

from mosaic_server.agreement import agree_on_headers
from mosaic_server.private.spending import Purse
from mosaic_shared.arrays import Array, spans
from mosaic_shared.errors import DataError, listed
from mosaic_shared.method.features import Features
from mosaic_shared.method.noisy_distributions import (
    BINS,
    POWERS,
    NoisyDistributions,
    even_edges,
    first_edges,
)
from mosaic_shared.method.outcome import Outcome
from mosaic_shared.protocol.private_queries import NoisyCounts, PrivateCounts, PrivateLevels
from mosaic_shared.protocol.queries import Describe
from mosaic_shared.protocol.statistics import add
from mosaic_shared.study.schema import Modality, Schema
from mosaic_shared.study.settings import Settings, names

LEVELS_SHARE = 0.04
# Each round's share of the budget, and the deviations of noise by which a bin must stand out.
ROUNDS = ((0.05, 3.0), (0.04, 1.5), (0.04, 0.0))
TOO_FEW = "Add patients or sites, leave out columns, or raise privacy.epsilon."


class NoisySurvey(Struct, frozen=True):
    features: tuple[Features, ...]
    outcome: Outcome
    mean_target: float | Array
    patients: float
    labelled: float
    notes: list[str]


def private_survey(purse: Purse) -> NoisySurvey:
    settings = purse.settings
    headers = agree_on_headers(purse.federation.declarations(Describe()), settings)
    schema, classes = _with_levels(purse, headers)
    measured = [
        *(c for m in schema.modalities for c in m.numeric),
        settings.exposure or "",
        settings.outcome,
    ]
    bounds = list(map(settings.privacy.bounds_of, measured))
    (inner, edges), totals = first_edges(bounds), []
    usable = np.array([each is not None for each in bounds])
    for share, standing_out in ROUNDS:
        query = PrivateCounts(purse.take(share, PrivateCounts.purpose), schema, inner, classes)
        counts, noise = purse.total(query)
        totals.append(
            NoisyCounts(np.zeros(0), counts.levels, counts.present, counts.patients, counts.labels)
        )
        floor = np.where(np.diff(edges) > 0, standing_out * noise, np.inf)
        found = NoisyDistributions(edges, np.where(counts.bins > floor, counts.bins, 0))
        usable |= found.found & (len(totals) == 1)
        usable &= np.ptp(found.closer_range(), axis=0) > 4 * POWERS[0]
        edges = even_edges(np.where(usable, found.closer_range(), [[0], [1]]))
        inner = np.ascontiguousarray(edges[:, 1:-1])

    usable &= counts.bins.sum(axis=1) > noise * np.sqrt(BINS)
    sums, rounds = add(totals), len(totals)
    patients, labels = (
        sums.patients / rounds / query.emphasis,
        sums.labels / rounds / query.emphasis,
    )
    features, start = [], 0
    for modality, levels, present in zip(
        schema.modalities, sums.levels, sums.present / rounds, strict=True
    ):
        kept = np.zeros_like(usable)
        span = slice(start, start := start + len(modality.numeric))
        kept[span] = usable[span]
        own = Modality(
            modality.name, tuple(compress(modality.numeric, kept[span])), modality.categorical
        )
        if own.columns and present > 3 * noise:
            features.append(
                _features(
                    own,
                    found.select(kept),
                    counts.bins[kept].sum(axis=1),
                    levels / rounds,
                    present,
                    patients,
                )
            )
    if not features or labels.sum() < 5 * noise / query.emphasis:
        raise DataError(f"The noise hides every column, or the outcome. {TOO_FEW}")
    outcome, mean = _outcome(settings, classes, labels, found, usable)
    used = {(each.modality.name, column) for each in features for column in each.modality.columns}
    lost = [
        f"{m.name}/{c}" for m in headers.modalities for c in m.columns if (m.name, c) not in used
    ]
    notes = [f"Too few patients to see through the noise, so left out: {listed(lost)}."] * bool(
        lost
    )
    return NoisySurvey(tuple(features), outcome, mean, patients, float(labels.sum()), notes)


def _with_levels(purse: Purse, headers: Schema) -> tuple[Schema, tuple[str, ...]]:
    """A column with levels, given or found, is categorical. Any other is tried as numbers."""
    settings = purse.settings

    def given(column: str) -> set[str]:
        lists = (each for name, each in settings.privacy.levels.items() if names(name, column))
        return {level.lower() for level in next(lists, ())}

    columns = [(m.name, c.casefold()) for m in headers.modalities for c in m.columns]
    levels = {key: given(key[1]) for key in columns}
    levels["", ""] = given(settings.outcome)
    silent = [key for key in columns if not levels[key] and not settings.privacy.bounds_of(key[1])]
    silent += [("", "")] * (settings.family == "multiclass" and not levels["", ""])
    if silent:
        query = PrivateLevels(purse.take(LEVELS_SHARE, PrivateLevels.purpose), tuple(silent))
        for declared in purse.federation.declarations(query).values():
            for modality, column, level in declared.levels:
                levels.get((modality, column), set()).add(level)

    def typed(modality: Modality) -> Modality:
        own = {c: tuple(sorted(levels[modality.name, c.casefold()])) for c in modality.columns}
        return Modality(
            modality.name,
            tuple(c for c in own if not own[c]),
            {c: ls for c, ls in own.items() if ls},
        )

    classes = tuple(sorted(levels["", ""])) if settings.family == "multiclass" else ()
    if settings.family == "multiclass" and len(classes) < 2:
        raise DataError(
            f"The noise hides the classes. List them in privacy.levels.{settings.outcome}."
        )
    return Schema(tuple(map(typed, headers.modalities))), classes


def _features(
    modality: Modality,
    found: NoisyDistributions,
    numbers: Array,
    levels: Array,
    present: float,
    patients: float,
) -> Features:
    sizes = [len(each) for each in modality.categorical.values()]
    counts, filled = levels[: sum(sizes)].clip(0), levels[sum(sizes) :]
    totals = np.maximum(filled, [counts[span].sum() + 1 for span in spans(sizes)])
    missing = 1 - np.append(numbers, filled) / present
    shares = counts / np.repeat(totals, sizes)
    return Features(
        modality,
        found.scaling(),
        shares,
        missing.clip(0, 1),
        min(float(present / max(patients, 1)), 1),
    )


def _outcome(
    settings: Settings,
    classes: tuple[str, ...],
    labels: Array,
    found: NoisyDistributions,
    usable: Array,
) -> tuple[Outcome, float | Array]:
    shares = labels.clip(0.005 * labels.sum())
    if classes:
        return Outcome("multiclass", classes=classes), shares / shares.sum()
    family = settings.given_family or ("gaussian" if labels[2] > labels.sum() / 4 else "binomial")
    if family == "binomial":
        return Outcome("binomial", settings.event_level or "1"), float(shares[1] / shares[:2].sum())
    if not usable[-1]:
        raise DataError(
            f"The noise hides the outcome's range. Give it in privacy.bounds. {TOO_FEW}"
        )
    exposure, values = found.select(slice(-2, None)).quantiles(np.linspace(0.005, 0.995, 100)).T
    low, high = values[[0, -1]] + np.ptp(values) * np.array([-0.5, 0.5])
    if family == "poisson":
        mean_exposure = float(exposure.mean()) if settings.exposure and usable[-2] else 1.0
        outcome = Outcome("poisson", high=float(high) // 1 + 1, mean_duration=mean_exposure)
        return outcome, max(float(values.mean()), 0.05)
    centre, scale = float(values.mean()), float(values.std())
    return Outcome("gaussian", None, centre, scale, float(low), float(high)), 0.0
