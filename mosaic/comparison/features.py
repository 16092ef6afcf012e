"""The other methods' features, from the pooled training rows as they are, without any limits."""

from collections.abc import Sequence

import numpy as np

from mosaic_client.coding import plain_level
from mosaic_shared.arrays import Array, Mask
from mosaic_shared.method.distributions import CLIPPED_SHARE
from mosaic_shared.method.features import INDICATOR_GAIN, LEVEL_GAIN, one_hot
from mosaic_shared.study.schema import Modality, Schema


def pooled_schema(agreed: Schema, own: Sequence[Schema]) -> Schema:
    """The study's modalities, with the levels that were too rare for a site to declare."""

    def widened(modality: Modality) -> Modality:
        levels = {
            column.casefold(): {plain_level(level): level for level in known}
            for column, known in modality.categorical.items()
        }
        for other in (m for schema in own for m in schema.modalities if m.name == modality.name):
            for column, found in other.categorical.items():
                for level in found:
                    levels.get(column.casefold(), {}).setdefault(plain_level(level), level)
        categorical = {c: tuple(levels[c.casefold()].values()) for c in modality.categorical}
        return Modality(modality.name, modality.numeric, categorical, modality.kind)

    return Schema(tuple(map(widened, agreed.modalities)))


def standardised(modality: Modality, cells: Array, observed: Mask, training: Mask) -> Array:
    """Numbers, levels and missing-cell indicators, scaled on `training`. Absent rows are zero."""
    seen = observed & training
    if not seen.any():
        return np.zeros((len(cells), 1))
    numbers = _numbers(cells[:, : len(modality.numeric)], seen, modality.projected)
    levels, missing = one_hot(modality, cells)[0], np.isnan(cells)
    flags = [
        gain * (each - each[seen].mean(axis=0))
        for gain, each in ((LEVEL_GAIN, levels), (INDICATOR_GAIN, missing))
    ]
    matrix = np.hstack([numbers, *flags]) * observed[:, None]
    varying = np.ptp(matrix[seen], axis=0) > 0
    return matrix[:, varying] if varying.any() else np.zeros((len(cells), 1))


def _numbers(numbers: Array, seen: Mask, one_scale: bool) -> Array:
    """Components share one scale, as in MOSAIC, so that the minor ones count for less."""
    centred, spread = np.zeros_like(numbers), np.zeros(numbers.shape[1])
    for index, column in enumerate(numbers.T):
        known = column[seen & ~np.isnan(column)]
        if len(np.unique(known)) > 1:
            low, high = np.quantile(known, [CLIPPED_SHARE, 1 - CLIPPED_SHARE])
            bounds = (low, high) if low < high else (known.min(), known.max())
            known = known.clip(*bounds)
            centred[:, index] = np.nan_to_num(column.clip(*bounds) - known.mean())
            spread[index] = known.std()
    if one_scale and spread.any():
        spread[:] = np.sqrt(np.mean(spread**2))
    return centred / np.where(spread > 0, spread, 1)
