"""The first rounds: what the columns are, and how to scale them."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mosaic_server.agreement import Agreement, agree
from mosaic_server.federation import Federation
from mosaic_server.privacy import privacy_notes
from mosaic_server.projection import learn_projections, projected
from mosaic_shared.arrays import Array, Mask, spans
from mosaic_shared.errors import DataError
from mosaic_shared.method.distributions import CLIPPED_SHARE, Distributions, Ruler
from mosaic_shared.method.features import Features, NumericScaling
from mosaic_shared.method.outcome import Outcome
from mosaic_shared.method.projection import Projection
from mosaic_shared.protocol.queries import Counts, Describe, Histograms, Pilot, PilotSums
from mosaic_shared.study.schema import Modality, Schema
from mosaic_shared.study.settings import Settings

GREATEST_PILOTS = 4
OUTCOME = slice(-1, None)


class Survey(Struct, frozen=True):
    features: tuple[Features, ...]
    outcome: Outcome
    mean_target: float
    rows: int
    labelled_rows: int
    labelled_patients: int
    min_count: int
    lacking: Array  # the labelled rows without each modality
    patterns: Mask  # commonest first
    projections: dict[str, Projection]
    ineligible: dict[str, int]  # by rule
    notes: list[str]
    privacy_notes: list[str]


def survey(federation: Federation) -> Survey:
    settings = federation.settings
    agreed = agree(federation.declarations(Describe()), settings)
    projections = learn_projections(federation, agreed.schema, agreed.vocabularies)
    schema = projected(agreed.schema, projections)
    sums, counts, found = _measure(federation, agreed, schema, projections)
    modalities, clip_tails = schema.modalities, settings.preset != "paper"
    features = tuple(
        _features(modality, found.select(span), levels, float(present), sums.rows, clip_tails)
        for modality, span, levels, present in zip(
            modalities,
            spans(len(modality.numeric) for modality in modalities),
            counts.levels,
            sums.present[0],
            strict=True,
        )
    )
    outcome = _outcome(found.select(OUTCOME), sums.duration, agreed, settings)
    if outcome.family_name == "poisson":  # each row weighs as much as its count
        federation.expect_rows(round(sums.rows * max(found.ruler.centre[-1], 1)))
    labelled_rows = round(found.counts[-1].sum())
    notes = list(agreed.notes)
    notes += [
        f"Nothing in {name} is common enough at any site to share, so only its presence is used."
        for name, vocabulary in agreed.vocabularies.items()
        if not len(vocabulary)
    ]
    if outcome.family_name == "gaussian" and settings.family is None and found.two_valued[-1]:
        notes.append(
            f"{settings.outcome!r} has two values but is fitted as continuous. For a probability, "
            "name the event with event_level=VALUE."
        )
    return Survey(
        features,
        outcome,
        (found.ruler.centre[-1].item() - outcome.centre) / outcome.scale,
        round(sums.rows),
        labelled_rows,
        round(sums.labelled_patients),
        agreed.min_count,
        labelled_rows - sums.present[1].astype(float),
        agreed.patterns[np.argsort(-counts.patterns, kind="stable")],
        projections,
        dict(zip(settings.eligibility, map(round, sums.ineligible), strict=True)),
        notes,
        privacy_notes(federation.study, agreed.sole_holders, sums),
    )


def _measure(
    federation: Federation, agreed: Agreement, schema: Schema, projections: dict[str, Projection]
) -> tuple[PilotSums, Counts, Distributions]:
    """A pilot and histograms; again within tighter bounds, if gross outliers blurred them."""
    width = sum(len(modality.numeric) for modality in schema.modalities) + 1
    bounds: Array = np.repeat([[-np.inf], [np.inf]], width, axis=1)
    for _ in range(GREATEST_PILOTS):
        pilot = Pilot(schema, agreed.family, bounds, len(federation.settings.eligibility))
        sums = federation.total(replace(pilot, projections=projections))
        federation.expect_rows(round(sums.rows))
        ruler = Ruler.from_sums(sums.columns)
        counts = federation.total(Histograms(pilot, ruler, agreed.patterns))
        trimmed = (federation.settings.privacy.min_count - 1) * sums.contributing_sites
        found = Distributions(ruler, counts.bins, sums.columns.many_valued > 0, trimmed)
        blurred = found.unresolved
        blurred[OUTCOME] = False
        if not blurred.any():
            break
        bounds = np.where(blurred, found.range(CLIPPED_SHARE), bounds)
    return sums, counts, found


def _features(
    modality: Modality,
    found: Distributions,
    levels: Array,
    present: float,
    rows: float,
    clip_tails: bool,
) -> Features:
    sizes = [len(names) for names in modality.categorical.values()]
    with_level = np.array([levels[span].sum() for span in spans(sizes)])
    filled = np.append(found.counts.sum(axis=1), with_level)
    scaling = NumericScaling.fit(found, clip_tails=clip_tails)
    return Features(
        modality,
        scaling.on_one_scale() if modality.projected else scaling,
        levels / np.repeat(with_level, sizes),
        1 - filled / present,
        present / rows,
    )


def _outcome(
    found: Distributions, duration: float, agreed: Agreement, settings: Settings
) -> Outcome:
    if agreed.family == "multiclass":
        return Outcome("multiclass", classes=agreed.classes)
    mean_duration = duration / found.counts.sum().item() or 1.0
    if agreed.family == "survival":
        if not found.ruler.centre.item():
            raise DataError(f"labels.csv, column {settings.event!r}: no training row has an event.")
        horizon = settings.horizon or float(f"{mean_duration:.1g}")
        return Outcome("survival", agreed.event_level, mean_duration=mean_duration, horizon=horizon)
    if np.count_nonzero(found.counts) < 2:
        raise DataError(
            f"labels.csv, column {settings.outcome!r}: the outcome does not vary among the "
            "training rows, so there is nothing to predict. Check --outcome and event_level."
        )
    if agreed.family == "binomial":
        if found.counts[found.counts > 0].min() < (least := agreed.min_count):
            raise DataError(
                f"labels.csv, column {settings.outcome!r}: one class has under {least} training "
                "rows in all (rule: privacy.min_count), and the gradients would reveal them. Add "
                "sites or patients, or predict a commoner outcome."
            )
        return Outcome("binomial", agreed.event_level)
    (low,), (high,) = found.generous_range().tolist()
    if agreed.family == "poisson":
        return Outcome("poisson", high=max(high, 1.0) // 1 + 1, mean_duration=mean_duration)
    return Outcome(
        "gaussian", None, found.ruler.centre.item(), found.ruler.spread.item(), low, high
    )
