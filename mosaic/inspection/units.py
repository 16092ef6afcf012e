"""Columns whose values at some sites look to be in other units than at the rest."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from mosaic.inspection.cells import Cells, pooled
from mosaic.inspection.wording import some
from mosaic_shared.arrays import Array

LEAST_VALUES = 8
LEAST_FOR_SPAN = 30
LEAST_FACTOR = 1.8  # under the 2.2 pounds in a kilogram
LEAST_DEVIATIONS = 2.0
SPAN_FACTOR = 15
SPAN_IN_DEVIATIONS = 2.56  # from the 10th to the 90th percentile of a normal distribution
LISTED_COLUMNS = 8
KNOWN_FACTORS = {
    2.2: "pounds against kilograms",
    2.54: "centimetres against inches",
    7.5: "mmHg against kPa",
    10: "g/L against g/dL",
    18: "mg/dL against mmol/L",
    38.7: "mg/dL against mmol/L",
    88.4: "µmol/L against mg/dL",
    100: "percent against a fraction, or cm against m",
    365: "days against years",
    1000: "grams against kilograms",
}


@dataclass(frozen=True)
class Spans:
    """Each array has a row a site and a column a column. NaN stands for too few values."""

    count: Array
    low: Array
    middle: Array
    high: Array

    def at(self, sites: Array) -> "Spans":
        """One chosen site's figures for each column."""
        columns = np.arange(len(sites))
        return Spans(*(each[sites, columns] for each in vars(self).values()))


def unit_warnings(modality: str, sites: Mapping[str, pl.DataFrame]) -> Iterator[str]:
    """`sites` has each site's cells of one modality."""
    sites = {name: frame for name, frame in sites.items() if frame.height}
    if len(sites) < 2:
        return
    cells = pooled([Cells.of(frame) for frame in sites.values()])
    spellings = cells.numeric
    matrices = np.split(cells.numbers, np.cumsum([len(frame) for frame in sites.values()])[:-1])
    whole = _spans(matrices)
    # Zeros are the same in any unit, and a signed measure has no ratio.
    sizes = _spans(np.where(own > 0, own, np.nan) for own in matrices)
    signed = np.asarray((whole.low < 0).any(axis=0))
    usual = np.where(signed, _typical(whole.high - whole.low, whole), _typical(sizes.middle, sizes))
    with np.errstate(divide="ignore", invalid="ignore"):
        odd = np.where(
            signed, _stretched(whole, whole.at(usual)), _rescaled(sizes, sizes.at(usual))
        )
    names, suspects = np.array(list(sites)), np.flatnonzero(odd.any(axis=0))
    for column in suspects[:LISTED_COLUMNS]:
        spans, first = whole if signed[column] else sizes, int(odd[:, column].argmax())
        here, there = (first, column), (usual[column], column)
        yield (
            f"{modality}, column {spellings[column]!r}: the values at "
            f"{some(names[odd[:, column]])} look to be in other units"
            f"{'' if signed[column] else _guess(spans.middle[here], spans.middle[there])}. "
            f"Most lie between {_span(spans, here)} at {names[first]}, but between "
            f"{_span(spans, there)} at {names[usual[column]]}. Convert them to one unit."
        )
    if len(rest := suspects[LISTED_COLUMNS:]):
        yield (
            f"{modality}: so do the columns {some(repr(spellings[c]) for c in rest)}, at "
            f"{some(names[odd[:, rest].any(axis=1)])}. Put every site's values on one scale."
        )


def _spans(matrices: Iterable[Array]) -> Spans:
    """By one sort a site: `nanquantile` loops over the columns."""
    figures = []
    for cells in matrices:
        count = (~np.isnan(cells)).sum(axis=0)
        places = np.rint(np.outer([0.1, 0.5, 0.9], np.maximum(count - 1, 0))).astype(int)
        quantiles = np.take_along_axis(np.sort(cells, axis=0), places, axis=0)
        figures.append([count, *np.where(count >= LEAST_VALUES, quantiles, np.nan)])
    return Spans(*np.array(figures).swapaxes(0, 1))


def _typical(figure: Array, spans: Spans) -> Array:
    """For each column, the site in the middle; of two, the larger."""
    weight = np.where(np.isnan(figure), 0, 1 + 1e-9 * spans.count)
    order = np.argsort(figure, axis=0)
    below = np.take_along_axis(weight, order, axis=0).cumsum(axis=0)
    return order[(below >= below[-1] / 2).argmax(axis=0), np.arange(figure.shape[1])]


def _rescaled(site: Spans, usual: Spans) -> Array:
    """A unit shifts the logarithms and keeps their spread. Case mix shifts less, or widens it."""
    shift = np.abs(np.log(site.middle / usual.middle))
    own, other = (np.log(each.high / each.low) / SPAN_IN_DEVIATIONS for each in (site, usual))
    wider, narrower = np.maximum(own, other), np.minimum(own, other)
    error = 1.25 * wider * np.sqrt(1 / site.count + 1 / usual.count)
    apart = shift - 2 * error > LEAST_DEVIATIONS * wider
    alike = (wider < 3 * narrower) | ((shift > np.log(SPAN_FACTOR)) & (shift > 6 * wider))
    # A score such as the Glasgow scale may differ in its median, yet span the same range.
    ends = np.minimum(*(np.abs(np.log(r)) for r in (site.low / usual.low, site.high / usual.high)))
    return (shift > np.log(LEAST_FACTOR)) & (ends > shift / 2) & apart & alike


def _stretched(site: Spans, usual: Spans) -> Array:
    ratio = (site.high - site.low) / (usual.high - usual.low)
    enough = np.minimum(site.count, usual.count) >= LEAST_FOR_SPAN
    return enough & np.isfinite(np.log(ratio)) & (np.abs(np.log(ratio)) > np.log(SPAN_FACTOR))


def _span(spans: Spans, where: tuple[int, int]) -> str:
    return f"{spans.low[where]:.4g} and {spans.high[where]:.4g}"


def _guess(one: float, other: float) -> str:
    small, large = sorted((one, other))
    if 34 < small < 41 and 93 < large < 106:
        return " (perhaps Fahrenheit against Celsius)"
    factor = min(KNOWN_FACTORS, key=lambda known: abs(np.log(large / small / known)))
    close = abs(np.log(large / small / factor)) < 0.15
    return f" (perhaps {KNOWN_FACTORS[factor]})" if close else ""
