"""One site's subjects, read from its folder and parted into training and test rows."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl
from msgspec import Struct, field
from numpy.typing import NDArray

from mosaic_client.coding import Coding, code_sources, match_ids
from mosaic_client.labels import patient_hashes, read_labels
from mosaic_client.layout import SiteFiles, read_site
from mosaic_client.layout.names import find
from mosaic_client.layout.sources import Removed
from mosaic_client.tables import Table
from mosaic_shared.arrays import Array, Indices, Mask
from mosaic_shared.errors import DataError, SettingsError
from mosaic_shared.study.rows import Rows
from mosaic_shared.study.schema import Schema
from mosaic_shared.study.settings import Settings


class Annotations(Struct, frozen=True):
    """What evaluation knows of each subject, by `Rows.subjects`. None of it is a feature."""

    subgroups: Mapping[str, NDArray[np.str_]] = field(default_factory=dict)  # "" where unknown
    baseline: Array | None = None


class Cohort(Struct, frozen=True):
    """Coded by the site's own schema. `notes` are for the site's eyes only."""

    coding: Coding
    training: Rows
    test: Rows
    event_level: str | None
    notes: tuple[str, ...]
    classes: tuple[str, ...] = ()
    ineligible: tuple[Removed, ...] = ()
    annotations: Annotations = field(default_factory=Annotations)
    marked_train: bool = False  # whether a test row has the split 'train', as `all_test` allows

    @property
    def schema(self) -> Schema:
        return self.coding.schema


def read_cohort(
    folder: Path, settings: Settings, known: Schema | None = None, *, all_test: bool = False
) -> Cohort:
    """With a model's `known` schema, only its files are read, and its columns keep their kind.

    With `all_test`, every labelled row is a test row, whatever its split.
    """
    files = read_site(folder, settings, known)
    labels = read_labels(files.labels, settings) if files.labels else None
    if settings.baseline and (
        settings.family == "multiclass" or (labels and labels.outcomes.classes)
    ):
        raise SettingsError(
            "baseline= is one score, which cannot predict several classes. Leave it out, or name "
            "one class as the event with event_level=LEVEL."
        )
    ids, places = match_ids(
        [*(source.table for source in files.sources.values()), *([labels.table] if labels else [])]
    )
    coding, cells = code_sources(files.sources, places[: len(files.sources)], len(ids), settings)

    outcome: Array = np.full(len(ids), np.nan)
    test: Mask = np.zeros(len(ids), dtype=bool)
    patient: Indices = np.full(len(ids), -1)
    notes = list(files.notes)
    rows = Rows.of(cells, outcome, patient, np.ones(len(ids)))
    has_data = rows.observed.sum(axis=1) > 0
    if labels:
        where = places[-1]
        outcome[where], test[where], patient[where] = (
            labels.outcomes.values,
            labels.test,
            labels.patient,
        )
        if labels.outcomes.durations is not None:
            rows.durations[where] = labels.outcomes.durations
        notes += _unmatched_ids(labels.table, has_data[where], int(has_data.sum()), all_test)
        notes += (
            [] if labels.outcomes.classes else _doubts_of_kind(labels.outcomes.values, settings)
        )
    else:
        notes.append("There is no labels.csv; this site's rows train the representation only.")
    if len(unlisted := np.flatnonzero(patient < 0)):
        patient[unlisted] = patient_hashes(ids.gather(unlisted))
    has_split = labels is not None and find(labels.table.cells.columns, "split") is not None
    marked_train = all_test and has_split and bool((has_data & ~test & ~np.isnan(outcome)).any())
    test |= all_test
    return Cohort(
        coding,
        rows.take(has_data & ~test),
        rows.take(has_data & test).labelled(),
        labels.outcomes.event_level if labels else None,
        tuple(notes),
        labels.outcomes.classes if labels else (),
        files.ineligible,
        _annotations(files, ids, settings),
        marked_train,
    )


def _annotations(files: SiteFiles, ids: pl.Series, settings: Settings) -> Annotations:
    subgroups = {
        text: each.of(ids).cast(pl.String).fill_null(each.otherwise).to_numpy().astype(str)
        for text, each in files.subgroups.items()
    }
    if not settings.baseline:
        return Annotations(subgroups)
    return Annotations(subgroups, files.baseline.of(ids).cast(pl.Float64).to_numpy())


def _unmatched_ids(labels: Table, matched: Mask, subjects: int, all_test: bool) -> list[str]:
    if len(matched) and subjects and not matched.any():
        raise DataError(
            f"{labels.path}, column 'id': no id occurs in a modality file. Ids are text and must "
            "match exactly, with any leading zeros."
        )
    notes = []
    if unmatched := int((~matched).sum()):
        row = labels.rows[int(matched.argmin())]
        notes.append(
            f"Left out {unmatched} of the ids in labels.csv, which have no value in any modality "
            f"file (the first is in row {row})."
        )
    if unlisted := subjects - int(matched.sum()):
        fate = "are not evaluated" if all_test else "train the representation only"
        notes.append(f"{unlisted} ids are not in labels.csv; they {fate}.")
    return notes


def _doubts_of_kind(outcome: Array, settings: Settings) -> list[str]:
    values = set(outcome[~np.isnan(outcome)])
    if settings.given_family or values <= {0, 1}:
        return []
    if 2 < len(values) <= 20 and all(value >= 0 and value % 1 == 0 for value in values):
        return [
            "The outcome is a few whole numbers, and was taken as continuous. For classes set "
            "family=multiclass, and for counts family=poisson."
        ]
    return []
