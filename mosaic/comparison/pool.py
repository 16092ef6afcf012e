"""Every site's labelled rows in one place, parted once for all methods."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np

from mosaic.comparison.features import pooled_schema, standardised
from mosaic.run_folder import site_folders
from mosaic_baselines.task import Method, Task, TaskFamily
from mosaic_client.cohort import Cohort, read_cohort
from mosaic_shared.arrays import Array, Indices, Mask
from mosaic_shared.errors import DataError
from mosaic_shared.model.model import Model
from mosaic_shared.model.store import load_model
from mosaic_shared.study.rows import Rows
from mosaic_shared.study.schema import Schema

VALIDATION_EVERY = 8  # training to validation as 7 to 1, as in section 5.1


@dataclass(frozen=True)
class Pool:
    """Arrays have one entry a labelled row. Predictions are for the `held_out` rows, in order."""

    cohorts: dict[str, Cohort]
    model: Model  # the coordinator's, for its schema, projections and classes
    task: Task
    patient: Indices  # counts from 0
    validation: Mask
    test: Mask

    @classmethod
    def read(cls, data: Path, model: Model) -> "Pool":
        sites = site_folders(data)
        cohorts = {name: read_cohort(folder, model.settings) for name, folder in sites.items()}
        schema = pooled_schema(model.schema, [each.schema for each in cohorts.values()])
        parts = [part for each in cohorts.values() for part in _labelled(each, model, schema)]
        rows = _joined(parts)
        site, side = np.divmod(np.repeat(np.arange(len(parts)), list(map(len, parts))), 2)
        test, outcome = side == 1, model.outcome
        if not test.any():
            raise DataError(
                f"{data} has no labelled test rows to compare on. Mark some as test in the "
                "labels' split column, or remove that column and set test_fraction above 0."
            )
        x = tuple(
            standardised(modality, cells, observed, ~test)
            for modality, cells, observed in zip(
                schema.modalities, rows.cells, rows.observed.T, strict=True
            )
        )
        y = outcome.target(rows.outcome).argmax(axis=1) if outcome.classes else rows.outcome
        family = cast(TaskFamily, outcome.family_name)
        task = Task(x, rows.observed, y.astype(float), site, family, len(outcome.classes))
        keys = np.column_stack([site, rows.patient])
        patient = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
        return cls(cohorts, model, task, patient, _validation(task, patient, ~test), test)

    @property
    def held_out(self) -> Mask:
        return self.validation | self.test

    def rows_for(self, model: Model) -> list[Rows]:
        """Each site's rows, as `model` codes them."""
        return [_joined(_labelled(each, model, model.schema)) for each in self.cohorts.values()]

    def of_run(self, run: Path) -> Array:
        """A MOSAIC run's predictions, each by the model of the row's own site."""
        shared = load_model(run / "model")
        folders = [run / "sites" / name / "model" for name in self.cohorts]
        models = [load_model(folder) if folder.exists() else shared for folder in folders]
        sites = zip(models, self.rows_for(shared), strict=True)
        return np.concatenate([own.predict(rows) for own, rows in sites if len(rows)])[
            self.held_out
        ]

    def of_method(self, method: Method, seed: int) -> Array:
        task, held_out = self.task, self.held_out
        predictor = method.fit(task.take(~held_out), task.take(self.validation), seed)
        asked = task.take(held_out)
        asked.y[:] = np.nan
        return np.asarray(predictor(asked), dtype=float)


def seeds_of(method: Method, count: int) -> range:
    """Only the neural methods draw random numbers, so the others are fitted once."""
    return range(count if method.neural else 1)


def _labelled(cohort: Cohort, model: Model, schema: Schema) -> list[Rows]:
    """The training rows, then the test rows."""
    return [
        cohort.coding.recode(model.outcome.labelled(rows), schema, model.projections)
        for rows in (cohort.training, cohort.test)
    ]


def _joined(parts: Sequence[Rows]) -> Rows:
    return Rows.of(
        tuple(np.vstack(blocks) for blocks in zip(*(part.cells for part in parts), strict=True)),
        np.concatenate([part.outcome for part in parts]),
        np.concatenate([part.patient for part in parts]),
    )


def _validation(task: Task, patient: Indices, training: Mask) -> Mask:
    """Every eighth training patient in order of site, outcome and hash, which stratifies."""
    patients, first = np.unique(patient[training], return_index=True)
    if len(patients) < 2 * VALIDATION_EVERY:
        raise DataError(
            f"A comparison needs at least {2 * VALIDATION_EVERY} labelled training patients, to "
            "keep some for validation. Add labels, or lower test_fraction."
        )
    order = np.lexsort((task.y[training][first], task.site[training][first]))
    return np.isin(patient, patients[order][VALIDATION_EVERY // 2 :: VALIDATION_EVERY])
