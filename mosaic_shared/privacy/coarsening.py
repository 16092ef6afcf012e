"""Coarsen rows, and never censor totals: later gradients would refill a withheld cell.

A rare level, pattern or missing cell turns one row of a Gram matrix into a patient's record,
even under masking. So a site coarsens its rows once, and computes every total from the result.
"""

from collections.abc import Iterator
from itertools import chain, compress

import numpy as np
from msgspec import Struct
from threadpoolctl import ThreadpoolController

from mosaic_shared.arrays import Array, Indices, Mask, spans
from mosaic_shared.privacy.leverage import Indicator, distinct, singled_out, telling_columns
from mosaic_shared.privacy.limits import enough
from mosaic_shared.privacy.rare_patterns import common_subpatterns
from mosaic_shared.study.rows import Rows
from mosaic_shared.study.schema import Schema

# An intercept, a number, its rank and its absolute rank span the indicators of four values.
SPANNED_VALUES = 4
# With more of a column's rows singled out, it has too few for hiding single cells to help.
CROWDED_SHARE = 0.25
# Found once: listing the libraries while another site's thread loads one is slow and unsafe.
_THREADS = ThreadpoolController()


class Coarsened(Struct, frozen=True):
    rows: Rows
    withheld: tuple[str, ...]  # in plain words, with no level's name and no small count


def coarsen(rows: Rows, schema: Schema, least: int) -> Coarsened:
    """Labelled and unlabelled rows go apart, as the difference of two totals parts them too."""
    if least == 1:
        return Coarsened(rows, ())
    cells, unlabelled = np.hstack(rows.cells), np.isnan(rows.outcome)
    # On hundreds of small matrices, BLAS threads mostly wait for one another.
    with _THREADS.limit(limits=1, user_api="blas"):
        for part in filter(np.any, (unlabelled, ~unlabelled)):
            cells[part] = _Coarsening(cells[part], rows.patient[part], schema, least).run()
    blocks = tuple(cells[:, span] for span in spans(len(m.columns) for m in schema.modalities))
    coarse = rows.with_cells(blocks)
    withheld = _withheld(rows, coarse, schema, least)
    return Coarsened(coarse.take(coarse.observed.sum(axis=1) > 0) if withheld else rows, withheld)


class _Coarsening:
    """A `hidden` cell will show its column's typical value, whatever it held."""

    def __init__(self, cells: Array, patient: Indices, schema: Schema, least: int) -> None:
        self.cells, self.least = np.asfortranarray(cells), least
        self.patient = np.unique(patient, return_inverse=True)[1]
        self.hidden = np.zeros_like(self.cells, dtype=bool)
        self.blurred = self.hidden.copy()
        self.spans = spans(len(modality.columns) for modality in schema.modalities)
        self.discrete = [c in m.categorical for m in schema.modalities for c in m.columns]

    def run(self) -> Array:
        while self._merge_patterns() or self._hide_rare_cells() or self._blur_singled_out():
            pass
        for column in np.flatnonzero(self.hidden.any(axis=0)).tolist():
            self.cells[:, column] = self._shown(column)
        return self.cells

    def _observed(self) -> Mask:
        filled = ~np.isnan(self.cells) | self.hidden
        return np.column_stack([filled[:, span].any(axis=1) for span in self.spans])

    def _shown(self, column: int) -> Array:
        values, hidden = self.cells[:, column], self.hidden[:, column]
        if not hidden.any():
            return values
        true = values[~np.isnan(values)]
        levels, counts = np.unique(true, return_counts=True)
        typical = levels[counts.argmax()] if self.discrete[column] else np.median(true)
        return np.where(hidden, typical, values)

    def _erase(self, rows: Mask | int, columns: Indices | int | slice) -> None:
        self.cells[rows, columns], self.hidden[rows, columns] = np.nan, False

    def _merge_patterns(self) -> bool:
        observed = self._observed()
        lost = observed & ~common_subpatterns(observed, self.patient, self.least)
        for rows, span in zip(lost.T, self.spans, strict=True):
            self._erase(rows, span)
        return bool(lost.any())

    def _hide_rare_cells(self) -> bool:
        changes = [
            self._hide_in_column(span.start + column, present)
            for present, span in zip(self._observed().T, self.spans, strict=True)
            for column in np.flatnonzero(~self._plainly_common(span, present)).tolist()
        ]
        return any(changes)

    def _plainly_common(self, span: slice, present: Mask) -> Mask:
        """Numeric columns with so many values, and so many gaps or none, that nothing is rare."""
        ample = self.least * np.bincount(self.patient).max()  # rows that no fewer patients have
        cells = self.cells[:, span]
        some = np.sort(cells[np.flatnonzero(present)[: 20 * ample]], axis=0)
        varied = (some[1:] > some[:-1]).sum(axis=0) >= ample + SPANNED_VALUES
        missing = (np.isnan(cells) & ~self.hidden[:, span] & present[:, None]).sum(axis=0)
        return varied & ~np.array(self.discrete[span], bool) & ((missing == 0) | (missing >= ample))

    def _hide_in_column(self, column: int, present: Mask) -> bool:
        values, hidden = self.cells[:, column], self.hidden[:, column]
        true = ~np.isnan(values)
        if not enough(patients := self.patient[true], self.least):
            filled = true | hidden
            self._erase(filled, column)
            return bool(filled.any())
        missing = present & ~true & ~hidden
        rare = np.zeros_like(missing) if enough(self.patient[missing], self.least) else missing
        if not self.discrete[column]:
            self.discrete[column] = self._acts_as_levels(values[true], patients)
        for level in np.unique(values[true]) if self.discrete[column] else ():
            if not enough(self.patient[values == level], self.least):
                rare |= values == level
        values[rare], hidden[rare] = np.nan, True
        return bool(rare.any())

    def _acts_as_levels(self, values: Array, patient: Indices) -> bool:
        """Whether numbers take so few values, but for a few patients, that each is a level."""
        one_each = dict(zip(patient[:64].tolist(), values[:64].tolist(), strict=True))
        if len(set(one_each.values())) >= self.least + SPANNED_VALUES:  # settles most columns
            return False
        levels, counts = np.unique(values, return_counts=True)
        others = ~np.isin(values, levels[np.argsort(counts, kind="stable")[-SPANNED_VALUES:]])
        common = counts.max() >= self.least or len(levels) <= SPANNED_VALUES
        return common and not enough(patient[others], self.least)

    def _blur_singled_out(self) -> bool:
        """Among the rows that have a column, nobody may be singled out by indicators."""
        observed, has = self._observed(), ~np.isnan(self.cells) | self.hidden
        anyone = observed.sum(axis=1) > 0
        levels = [list(self._level_indicators(span)) for span in self.spans]
        gaps = [
            Indicator(present & ~has[:, column], column)
            for present, span in zip(observed.T, self.spans, strict=True)
            for column in range(span.start, span.stop)
        ]
        indicators = distinct([*map(Indicator, (anyone, *observed.T)), *gaps, *chain(*levels)])
        if not indicators:
            return False
        touched: Mask = np.zeros(len(anyone), dtype=bool)
        for modality in np.argsort(observed.sum(axis=0), kind="stable"):
            # Pairwise moments also part a modality's own levels by which others are observed.
            crossed = [
                Indicator(rows & other, c) for rows, c in levels[modality] for other in observed.T
            ]
            known, span = distinct(indicators + crossed), self.spans[modality]
            matrix = np.array([each.rows for each in known], dtype=float).T
            for rows, _ in distinct(map(Indicator, has[:, span].T)):
                exposed = singled_out(matrix[rows], self.patient[rows])
                chosen = np.flatnonzero(rows)[exposed & ~touched[rows]]
                if len(chosen):
                    sparse = (has[:, span] == rows[:, None]).all(axis=0) & (
                        rows != observed[:, modality]
                    ).any()
                    culprits = telling_columns(known, matrix[rows], matrix[chosen])
                    crowded = exposed.mean() > CROWDED_SHARE
                    for row, culprit in zip(chosen, culprits, strict=True):
                        self._blur(row, span, sparse, None if crowded else culprit)
                    touched[chosen] = True
        if not touched.any():
            matrix = np.array([each.rows for each in indicators], dtype=float).T
            touched = singled_out(matrix, self.patient)
            self._erase(touched, slice(None))
        return bool(touched.any())

    def _blur(self, row: int, modality: slice, sparse: Mask, culprit: int | None) -> None:
        """The least that may do: drop the sparse cells, or hide the telling one, or the modality.

        Each remedy serves a cell once, so that coarsening ends.
        """
        columns = modality.start + np.flatnonzero(sparse)
        if len(columns) and not self.blurred[row, columns].any():
            self._erase(row, columns)
            self.blurred[row, columns] = True
        elif not len(columns) and culprit is not None and not self.blurred[row, culprit]:
            self.cells[row, culprit], self.hidden[row, culprit] = np.nan, True
            self.blurred[row, culprit] = True
        else:
            self._erase(row, modality)

    def _level_indicators(self, span: slice) -> Iterator[Indicator]:
        """The commonest level names no cell, as hiding one turns it into that level."""
        for column in range(span.start, span.stop):
            if self.discrete[column]:
                shown = self._shown(column)
                levels, counts = np.unique(shown[~np.isnan(shown)], return_counts=True)
                for place, level in enumerate(levels):
                    yield Indicator(shown == level, None if place == counts.argmax() else column)


def _withheld(true: Rows, coarse: Rows, schema: Schema, least: int) -> tuple[str, ...]:
    def some(rows: Mask) -> str:
        return f"{rows.sum():,}" if enough(true.patient[rows], least) else "a few"

    kept, withheld = coarse.observed.sum(axis=1) > 0, []
    if not kept.all():
        withheld.append(f"{some(~kept)} training rows")
    lost = (true.observed & ~coarse.observed).any(axis=1) & kept
    if lost.any():
        withheld.append(f"some modalities of {some(lost)} rows with a rare combination")
    changed = [
        f"{modality.name}/{column}"
        for modality, before, after, present in zip(
            schema.modalities, true.cells, coarse.cells, coarse.observed.T, strict=True
        )
        for column in compress(modality.columns, _differs(before, after)[present].any(axis=0))
    ]
    if changed:
        withheld.append(f"rare values or gaps in {', '.join(changed)}")
    return tuple(withheld)


def _differs(before: Array, after: Array) -> Mask:
    return (before != after) & ~(np.isnan(before) & np.isnan(after))
