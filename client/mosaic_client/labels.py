"""labels.csv: the outcome, the split, and which rows belong to one patient."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import polars as pl
from msgspec import Struct

from mosaic_client.outcomes import Outcomes, read_outcomes, refuse_any
from mosaic_client.tables import Table, read_table
from mosaic_shared.arrays import Array, Indices, Mask
from mosaic_shared.study.settings import Settings


class Labels(Struct, frozen=True):
    """Each array has one entry a row of the file."""

    table: Table
    outcomes: Outcomes
    patient: Indices
    test: Mask


def read_labels(labels: Path | Table, settings: Settings) -> Labels:
    if isinstance(labels, Path):
        labels = read_table(labels, settings.reading, all_text=True)
    return labels_of(labels, settings)


def labels_of(table: Table, settings: Settings) -> Labels:
    columns = {column.casefold(): column for column in table.cells.columns}
    outcomes = read_outcomes(table, settings)
    names = table.ids
    if "patient" in columns:
        names = table.cells[columns["patient"]].cast(pl.String).fill_null(table.ids)
    patient = patient_hashes(names)
    if "split" in columns:
        test = _given_split(table, columns["split"], outcomes.values, patient)
    else:
        draws = patient_hashes(names, settings.seed) if settings.seed else patient
        test = draws < settings.test_fraction * 2**63
    return Labels(table, outcomes, patient, test)


def patient_hashes(names: Iterable[str], seed: int = 0) -> Indices:
    """Uniform on [0, 2⁶³), and the same wherever the patient's row stands."""
    seeded, digests = hashlib.blake2b(f"{seed}:".encode(), digest_size=8), []
    for name in names:
        each = seeded.copy()  # twice as fast as starting anew
        each.update(f"{name}".encode())
        digests.append(each.digest())
    return (np.frombuffer(b"".join(digests), "<u8") >> 1).astype(np.int64)


def _given_split(table: Table, column: str, outcome: Array, patient: Indices) -> Mask:
    split = table.cells[column].cast(pl.String).str.to_lowercase().fill_null("")
    test, train, blank = ((split == side).to_numpy() for side in ("test", "train", ""))
    refuse_any(
        table,
        column,
        ~(test | train | (blank & np.isnan(outcome))),
        "the split must be train or test. Correct the cell, or remove the column.",
    )
    tested = np.isin(patient, patient[test])
    refuse_any(
        table,
        column,
        tested & train,
        "this patient has both train and test rows. Put all of a patient's rows on one side.",
    )
    return tested
