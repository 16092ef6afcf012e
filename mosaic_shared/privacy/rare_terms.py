"""The limits for a wide modality: no column may rest on fewer than k of a site's patients."""

import numpy as np
import scipy

from mosaic_shared.arrays import Indices
from mosaic_shared.method.projection import WideCells, with_entries
from mosaic_shared.privacy.limits import without_extremes
from mosaic_shared.study.rows import Rows


def common_cells(
    cells: WideCells, rows: Rows, least: int, parents: Indices | None = None
) -> WideCells:
    """The cells of `rows` alone, without rare columns, and with measures clipped.

    Clipping at the k-th least and greatest patient also removes a rare value among equal ones,
    such as one carrier's variant. As in coarsening, labelled and unlabelled rows go apart.
    `parents` gives, for each term, the place of the one that it also counts as, or -1.
    """
    parts = [rows.take(np.isnan(rows.outcome) == unlabelled) for unlabelled in (True, False)]
    blocks = [_common(cells, part, least, parents) for part in parts]
    nothing = scipy.sparse.csr_array((1, len(cells.vocabulary)))
    place = np.full(cells.matrix.shape[0], len(rows))
    place[np.concatenate([part.subjects for part in parts])] = np.arange(len(rows))
    return WideCells(cells.vocabulary, scipy.sparse.vstack([*blocks, nothing], "csr")[place])


def _common(
    cells: WideCells, part: Rows, least: int, parents: Indices | None
) -> "scipy.sparse.csr_array":
    if least == 1 or not len(part):
        return cells.matrix[part.subjects]
    columns, width = cells.matrix[part.subjects].tocsc(), len(cells.vocabulary)
    patients, place = np.unique(part.patient, return_inverse=True)
    if parents is not None and (parents >= 0).any():
        counts = _generalised(columns[:, : len(parents)], parents, place, least)
        columns = scipy.sparse.hstack([counts, columns[:, len(parents) :]], "csc")
    repeated, holders = len(patients) < len(part), _holders(columns, place)
    common = np.flatnonzero(holders >= least)
    for column in common[common >= len(cells.vocabulary.terms)]:
        span = slice(*columns.indptr[column : column + 2])
        owners = place[columns.indices[span]] if repeated else None
        columns.data[span] = without_extremes(columns.data[span], owners, least)
    rows = columns.tocsr()
    if len(common) == width:
        return rows
    return with_entries(rows, np.where((holders >= least)[rows.indices], rows.indices, -1), width)


def _holders(columns: "scipy.sparse.csc_array", patient: Indices) -> Indices:
    """How many patients have an entry in each column. Patients are numbered from 0."""
    entries, patients = np.diff(columns.indptr).astype(np.int64), int(patient.max()) + 1
    if patients == len(patient):
        return entries
    pairs = np.repeat(np.arange(len(entries)), entries) * patients + patient[columns.indices]
    return np.bincount(np.unique(pairs) // patients, minlength=len(entries))


def _generalised(
    counts: "scipy.sparse.csc_array", parents: Indices, patient: Indices, least: int
) -> "scipy.sparse.csc_array":
    """Each event counts from the nearest ancestor at which k patients' events end, if any.

    Or else a parent, less its common children, would be a column of the few with a rare child.
    """
    children, width = np.flatnonzero(parents >= 0), len(parents)
    up = scipy.sparse.csc_array(
        (np.ones(len(children)), (children, parents[children])), shape=(width, width)
    )
    depth, above = np.zeros(width, np.int64), parents
    while (above >= 0).any():
        depth += above >= 0
        above = np.where(above >= 0, parents[above], -1)
    ending = (counts - counts @ up).tocsc()
    for level in range(depth.max(), -1, -1):
        ending.eliminate_zeros()
        rare = (depth == level) & (_holders(ending, patient) < least)
        moved = ending @ scipy.sparse.diags_array(rare.astype(float))
        ending = (ending - moved + moved @ up).tocsc()
    counts = ending
    for _ in range(depth.max()):
        counts = (ending + counts @ up).tocsc()
    counts.eliminate_zeros()
    return counts
