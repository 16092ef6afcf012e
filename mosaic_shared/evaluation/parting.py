"""Which cells a site's test rows add to, such that no difference of cells is one patient."""

import numpy as np

from mosaic_shared.arrays import Indices, Mask
from mosaic_shared.privacy.limits import merge_small_cells

Way = tuple[Indices, int]  # each row's cell, and the last cell, which is for the rest


def safe_places(ways: list[Way], patient: Indices, least: int) -> list[Indices]:
    """A patient whom the cells single out goes to the rest, in every way of parting."""
    if least == 1 or not len(patient):
        return [place for place, _ in ways]
    patient = np.unique(patient, return_inverse=True)[1]
    aside = np.zeros(patient.max() + 1, bool)
    while True:
        places = [
            merge_small_cells(np.where(aside[patient], rest, place), rest, patient, least)
            for place, rest in ways
        ]
        exposed = singled_out(places, patient)
        if not exposed.any() or aside.all():
            return places
        if (exposed & ~aside).any():
            aside |= exposed
        else:  # alone there, so others must join
            aside[np.flatnonzero(~aside)[: least - 1]] = True


def finest_cells(places: list[Indices]) -> Indices:
    """Numbers from 0, the same for rows that no way of parting tells apart."""
    kind = np.zeros(len(places[0]), np.int64)
    for place in places:
        kind = np.unique(kind * (place.max() + 1) + place, return_inverse=True)[1]
    return kind


def singled_out(places: list[Indices], patient: Indices) -> Mask:
    """A combination of cells can be one patient's only if that patient's leverage reaches 1."""
    kind, patient = finest_cells(places), np.unique(patient, return_inverse=True)[1]
    first = np.unique(kind, return_index=True)[1]
    cells = np.hstack([place[first, None] == np.unique(place) for place in places]).astype(float)
    inverse = np.linalg.pinv(cells.T * np.bincount(kind) @ cells, 1e-10, hermitian=True)
    return np.bincount(patient, (cells @ inverse * cells).sum(axis=1)[kind]) > 1 - 1e-6
