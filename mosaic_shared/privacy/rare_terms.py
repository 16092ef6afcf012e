"""The limits for a wide modality: no column may rest on fewer than k of a site's patients."""

import numpy as np
import scipy

from mosaic_shared.arrays import Indices
from mosaic_shared.method.projection import WideCells, with_entries
from mosaic_shared.privacy.limits import without_extremes
from mosaic_shared.study.rows import Rows


def common_cells(cells: WideCells, rows: Rows, least: int) -> WideCells:
    """The cells of `rows` alone, without rare columns, and with measures clipped.

    Clipping at the k-th least and greatest patient also removes a rare value among equal ones,
    such as one carrier's variant. As in coarsening, labelled and unlabelled rows go apart.
    """
    parts = [rows.take(np.isnan(rows.outcome) == unlabelled) for unlabelled in (True, False)]
    blocks = [_common(cells, part.subjects, part.patient, least) for part in parts]
    nothing = scipy.sparse.csr_array((1, len(cells.vocabulary)))
    place = np.full(cells.matrix.shape[0], len(rows))
    place[np.concatenate([part.subjects for part in parts])] = np.arange(len(rows))
    return WideCells(cells.vocabulary, scipy.sparse.vstack([*blocks, nothing], "csr")[place])


def _common(
    cells: WideCells, subjects: Indices, patient: Indices, least: int
) -> "scipy.sparse.csr_array":
    if least == 1 or not len(subjects):
        return cells.matrix[subjects]
    columns, width = cells.matrix[subjects].tocsc(), len(cells.vocabulary)
    patients, place = np.unique(patient, return_inverse=True)
    repeated, holders = len(patients) < len(patient), np.diff(columns.indptr)
    if repeated:
        pairs = np.repeat(np.arange(width), holders) * len(patients) + place[columns.indices]
        holders = np.bincount(np.unique(pairs) // len(patients), minlength=width)
    common = np.flatnonzero(holders >= least)
    for column in common[common >= len(cells.vocabulary.terms)]:
        span = slice(*columns.indptr[column : column + 2])
        owners = place[columns.indices[span]] if repeated else None
        columns.data[span] = without_extremes(columns.data[span], owners, least)
    rows = columns.tocsr()
    if len(common) == width:
        return rows
    return with_entries(rows, np.where((holders >= least)[rows.indices], rows.indices, -1), width)
