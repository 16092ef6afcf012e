"""What a site declares of its columns, levels and patterns, from its coarsened rows."""

import numpy as np

from mosaic_client.coding import Coding
from mosaic_client.cohort import Cohort
from mosaic_shared.arrays import Array
from mosaic_shared.method.outcome import class_code
from mosaic_shared.method.projection import WideCells
from mosaic_shared.protocol.declarations import DeclaredModality, Description
from mosaic_shared.study.patterns import by_pattern
from mosaic_shared.study.rows import Rows
from mosaic_shared.study.schema import Modality
from mosaic_shared.study.settings import FamilyName, Privacy


def describe(cohort: Cohort, training: Rows, coding: Coding, limits: Privacy) -> Description:
    schema, outcome = cohort.schema, training.labelled().outcome
    classes = tuple(name for name in cohort.classes if class_code(name) in outcome)
    numeric: FamilyName = "binomial" if np.isin(outcome, (0, 1)).all() else "gaussian"
    modalities = tuple(
        _wide(modality, coding.wide[modality.name])
        if modality.projected
        else _table(modality, cells)
        for modality, cells in zip(schema.modalities, training.cells, strict=True)
    )
    return Description(
        modalities,
        tuple(
            tuple(name for name, seen in zip(schema.names, pattern, strict=True) if seen)
            for pattern, _ in by_pattern(training.observed)
        ),
        ("multiclass" if classes else numeric) if len(outcome) else None,
        cohort.event_level if len(outcome) else None,
        limits.min_count,
        limits.min_sites,
        classes,
    )


def _table(modality: Modality, cells: Array) -> DeclaredModality:
    values = dict(zip(modality.columns, cells.T, strict=True))
    empty = tuple(column for column in values if np.isnan(values[column]).all())
    categorical = {
        column: tuple(level for code, level in enumerate(levels) if code in values[column])
        for column, levels in modality.categorical.items()
        if column not in empty
    }
    numeric = tuple(column for column in modality.numeric if column not in empty)
    return DeclaredModality(modality.name, numeric, categorical, empty)


def _wide(modality: Modality, cells: WideCells) -> DeclaredModality:
    """A table's header names no patient, but the name of a rare code would."""
    used = np.bincount(cells.matrix.indices, minlength=len(cells.vocabulary)) > 0
    common, rare = (cells.vocabulary.select(np.flatnonzero(side)) for side in (used, ~used))
    empty = rare.measures if modality.kind == "wide" else ()
    return DeclaredModality(
        modality.name, common.measures, {}, empty, modality.kind, common.terms, common.encoder
    )
