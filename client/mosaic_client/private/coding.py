"""Coding in which each cell stands alone.

Whether a column is read as numbers or as text can turn on one patient. So here a cell is a number
if it spells one, whatever its column was read as, and only the files' headers are declared.
"""

from contextlib import suppress

import numpy as np

from mosaic_client.coding import Coding
from mosaic_shared.arrays import Array
from mosaic_shared.errors import SettingsError
from mosaic_shared.protocol.declarations import DeclaredModality, Description
from mosaic_shared.study.rows import UNKNOWN_LEVEL
from mosaic_shared.study.schema import Modality, Schema
from mosaic_shared.study.settings import Privacy


def as_number(level: str) -> float:
    with suppress(ValueError):
        if np.isfinite(number := float(level)):
            return number
    return np.nan


class PrivateCoding(Coding):
    def recode_table(self, own: Modality, cells: Array, agreed: Modality) -> Array:
        place = {column.casefold(): index for index, column in enumerate(own.columns)}
        recoded = cells[:, [place[column.casefold()] for column in agreed.columns]]
        for column, values in zip(agreed.columns, recoded.T, strict=True):
            names = own.categorical.get(own.columns[place[column.casefold()]])
            levels, filled = agreed.categorical.get(column), ~np.isnan(values)
            if names is None and levels is None:
                continue
            distinct, which = np.unique(values[filled], return_inverse=True)
            spelt = [repr(v) if names is None else names[int(v)] for v in distinct.tolist()]
            values[filled] = np.array([_coded(each, levels) for each in spelt])[which]
        return recoded


def _coded(cell: str, levels: tuple[str, ...] | None) -> float:
    number = as_number(cell)
    if levels is None:
        return number
    same = (i for i, level in enumerate(levels) if level == cell or as_number(level) == number)
    return next(same, UNKNOWN_LEVEL)


def headers(schema: Schema, limits: Privacy) -> Description:
    if wide := [modality.name for modality in schema.modalities if modality.projected]:
        raise SettingsError(
            f"privacy.epsilon applies to tables only, and {wide[0]!r} is not one. Leave it out "
            f"with exclude=[{','.join(wide)}], or give its features as a table."
        )
    modalities = tuple(
        DeclaredModality(m.name, (), {}, tuple(sorted(m.columns))) for m in schema.modalities
    )
    return Description(modalities, (), None, None, 1, limits.min_sites)
