"""The limits for a wide modality: no column may rest on fewer than k of a site's patients."""

import numpy as np
import scipy
from numpy.typing import NDArray

from mosaic_shared.arrays import Indices, Mask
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
    if terms := len(cells.vocabulary.terms):
        if parents is not None and (parents >= 0).any():
            counts = _generalised(columns[:, :terms], parents, place, least)
        else:
            counts = _without_odd_cells(columns[:, :terms], place, least)
        columns = scipy.sparse.hstack([counts, columns[:, terms:]], "csc")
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


def _without_odd_cells(
    counts: "scipy.sparse.csc_array", patient: Indices, least: int
) -> "scipy.sparse.csc_array":
    """No rare column, and no two that differ in one patient, whose row their difference shows."""
    keys = np.random.default_rng(0).integers(2**64, size=(2, len(patient)), dtype=np.uint64)
    while True:
        column = np.repeat(np.arange(counts.shape[1]), np.diff(counts.indptr))
        odd = (_holders(counts, patient) < least)[column]
        if not odd.any():
            odd = _odd_entries(counts, column, patient[counts.indices], keys)
        if not odd.any():
            return counts
        counts.data[odd] = 0
        counts.eliminate_zeros()


def _odd_entries(
    counts: "scipy.sparse.csc_array", column: Indices, owner: Indices, keys: NDArray[np.uint64]
) -> Mask:
    """A column's hash is a sum over its entries, so one patient's part can be taken out of it."""
    own = keys[0, counts.indices] * counts.data.astype(np.uint64)
    whole = np.diff(np.append(np.uint64(0), own.cumsum())[counts.indptr])
    first = np.arange(len(own))
    if owner.max(initial=0) < counts.shape[0] - 1:  # a patient may have several rows
        _, first, cell = np.unique(
            column * counts.shape[0] + owner, return_index=True, return_inverse=True
        )
        np.add.at(summed := np.zeros(len(first), np.uint64), cell, own)
        own = summed[cell]
    rest = whole[column] - own
    # Without that patient it is another column, or what is left of another without them too.
    marked, distinct = rest + keys[1, owner], np.zeros(len(whole), bool)
    distinct[np.unique(whole, return_index=True)[1]] = True
    found = np.sort(marked[first[distinct[column[first]]]])
    return _among(rest, whole) | _among(marked, found[1:][found[1:] == found[:-1]])


def _among(hashes: NDArray[np.uint64], few: NDArray[np.uint64]) -> Mask:
    """As `np.isin`, without sorting all the hashes."""
    seen = np.zeros(2**20, bool)
    seen[few >> 44] = True
    found: Mask = seen[hashes >> 44]
    found[found] = np.isin(hashes[found], few)
    return found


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
    ending.eliminate_zeros()
    counts = ending = _without_odd_cells(ending, patient, least)
    for _ in range(depth.max()):
        counts = (ending + counts @ up).tocsc()
    counts.eliminate_zeros()
    return counts
