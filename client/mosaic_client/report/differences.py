"""How a site's patients differ from the rest: the model's pooled figures, less the site's part."""

from collections.abc import Iterator

import numpy as np

from mosaic_client.report.figures import Difference
from mosaic_shared.arrays import Array
from mosaic_shared.method.features import Features, one_hot
from mosaic_shared.model.model import Model
from mosaic_shared.study.rows import Rows

LEAST_ROWS = 10  # on each side
# Pooled means are read from histograms, and subtracting nearly all the rows magnifies their error.
LEAST_SHARE_ELSEWHERE = 0.05

Label = tuple[str | None, str | None]  # a column and a level


def differences(model: Model, training: Rows, shared: Rows, pooled_rows: int) -> list[Difference]:
    """`shared` is what this site added to the `pooled_rows`; `training` is its true rows."""
    found = []
    for place, features in enumerate(model.features):
        here, added = (_values(features, rows, place) for rows in (training, shared))
        for (label, mean, spread, share), own, part in zip(
            _pooled(features), here.T, added.T, strict=True
        ):
            own, part, count = own[~np.isnan(own)], part[~np.isnan(part)], share * pooled_rows
            rest = round(count) - len(part)
            if spread <= 0 or min(len(own), rest) < LEAST_ROWS:
                continue
            if rest < LEAST_SHARE_ELSEWHERE * count:
                continue
            ours, theirs = float(own.mean()), float((count * mean - part.sum()) / rest)
            if label[0] is None or label[1] is not None:
                theirs = min(max(theirs, 0), 1)
            name = features.modality.name
            found.append(Difference(name, *label, ours, theirs, float((ours - theirs) / spread)))
    return sorted(found, key=lambda each: -abs(each.standardised))


def _values(features: Features, rows: Rows, place: int) -> Array:
    """A column for each entry of `_pooled`, with NaN where a row has no value."""
    present = rows.observed[:, [place]].astype(float)
    if features.modality.projected:
        return present
    chosen, known = one_hot(features.modality, rows.cells[place])
    numbers = np.clip(features.numbers(rows.cells[place]), *features.numeric.bounds)
    return np.hstack([present, numbers, np.where(known, chosen, np.nan)])


def _pooled(features: Features) -> Iterator[tuple[Label, float, float, float]]:
    """Each figure's mean and standard deviation, and the share of all rows that have a value."""
    modality, numeric, presence = features.modality, features.numeric, features.presence
    yield (None, None), presence, _spread(presence), 1.0
    if modality.projected:  # components mean nothing to a reader
        return
    filled = dict(zip(modality.columns, presence * (1 - features.missing_shares), strict=True))
    for column, mean, gain, shaped, (low, high) in zip(
        modality.numeric, numeric.mean, numeric.gain, numeric.shaped, numeric.bounds.T, strict=True
    ):
        # A two-valued column's gain is fixed, and says nothing of its spread.
        spread = gain and (1 / gain if shaped else _spread(mean, low, high))
        yield (column, None), mean, spread, filled[column]
    shares = iter(features.level_shares)
    for column, levels in modality.categorical.items():
        for level, share in zip(levels, shares, strict=False):
            mirrored = len(levels) == 2 and level == levels[0]
            yield (column, level), share, 0 if mirrored else _spread(share), filled[column]


def _spread(mean: float, low: float = 0.0, high: float = 1.0) -> float:
    return float(np.sqrt(max((mean - low) * (high - mean), 0)))
