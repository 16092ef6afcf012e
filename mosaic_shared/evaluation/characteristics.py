"""Table 1, from the pooled counts that scaling has already taken. It costs no round."""

from collections.abc import Iterator

import numpy as np

from mosaic_shared.method.features import Features
from mosaic_shared.records import Record


class Characteristic(Record, frozen=True, omit_defaults=True):
    """Shares are of the filled cells; `missing` is of the rows that have the modality."""

    modality: str
    column: str
    missing: float
    quartiles: tuple[float, float, float] | None = None  # read from a histogram
    levels: dict[str, float] = {}  # noqa: RUF012 (a Record copies it)


def table_one(features: tuple[Features, ...]) -> list[Characteristic]:
    return [row for each in features if not each.modality.projected for row in _described(each)]


def _described(features: Features) -> Iterator[Characteristic]:
    modality, scaling, shares = (
        features.modality,
        features.numeric,
        iter(features.level_shares.tolist()),
    )
    for index, (column, missing) in enumerate(
        zip(modality.columns, features.missing_shares.tolist(), strict=True)
    ):
        if column in modality.categorical:
            levels = {level: next(shares) for level in modality.categorical[column]}
            yield Characteristic(modality.name, column, missing, levels=levels)
            continue
        steps = np.diff(scaling.shares[index])
        digits = 1 - int(np.floor(np.log10(scaling.ruler.spread[index] or 1)))
        if scaling.shaped[index]:
            low, middle, high = scaling.quantiles(index, [0.25, 0.5, 0.75]).round(digits).tolist()
            yield Characteristic(modality.name, column, missing, (low, middle, high))
            continue
        # Two values and their shares follow exactly from the mean and the deviation.
        weights = steps[steps > 0]
        away = np.sqrt(weights[::-1] / weights) * [-1, 1][: len(weights)]
        values = (scaling.ruler.centre[index] + scaling.ruler.spread[index] * away).round(
            digits + 2
        )
        levels = {
            f"{value + 0:g}": share for value, share in zip(values, weights.tolist(), strict=True)
        }
        yield Characteristic(modality.name, column, missing, levels=levels)
