"""From a site's tables to `Rows`, and from one schema's coding to another's."""

from collections.abc import Mapping, Sequence
from operator import is_

import numpy as np
import polars as pl
from msgspec import Struct

from mosaic_client.kinds import KINDS
from mosaic_client.labels import patient_hashes
from mosaic_client.layout import Source
from mosaic_client.tables import Table
from mosaic_shared.arrays import Array, Indices, spans
from mosaic_shared.errors import DataError, SettingsError
from mosaic_shared.method.projection import Projection, WideCells
from mosaic_shared.study.rows import UNKNOWN_LEVEL, Rows
from mosaic_shared.study.schema import Modality, Schema
from mosaic_shared.study.settings import Settings


def match_ids(tables: list[Table]) -> tuple[pl.Series, list[Indices]]:
    """All the ids, and the place among them of each table's rows.

    They are sorted, so that the order of rows in the files changes nothing.
    """
    every = pl.concat([pl.Series([], dtype=pl.String), *(table.ids for table in tables)])
    places = every.rank("dense").to_numpy().astype(np.int64) - 1
    holders = np.empty(places.max(initial=-1) + 1, np.int64)
    holders[places] = np.arange(len(places))
    return every.gather(holders), [places[own] for own in spans(len(t.ids) for t in tables)]


class Coding(Struct, frozen=True):
    """How a site's own rows are coded, with the cells that are too wide to lie in them."""

    schema: Schema
    wide: Mapping[str, WideCells]

    def recode(self, rows: Rows, agreed: Schema, projections: Mapping[str, Projection]) -> Rows:
        """The same rows under the agreed schema. A modality that the site lacks is unobserved."""
        blocks = {m.name: (m, c) for m, c in zip(self.schema.modalities, rows.cells, strict=True)}

        def recoded(modality: Modality) -> Array:
            if modality.name in blocks and not modality.projected:
                return self.recode_table(*blocks[modality.name], modality)
            cells = np.full((len(rows), len(modality.columns)), np.nan)
            if modality.name not in blocks:
                return cells
            own, block = blocks[modality.name]
            if (present := ~np.isnan(block).all(axis=1)).any():
                wide, projection = self.wide[own.name], projections[own.name]
                _check_fits(own, wide, projection)
                cells[present] = projection.components(wide, rows.subjects[present])
            return cells

        cells = tuple(map(recoded, agreed.modalities))
        unchanged = len(cells) == len(rows.cells) and all(map(is_, cells, rows.cells))
        return rows if unchanged else rows.with_cells(cells)

    def recode_table(self, own: Modality, cells: Array, agreed: Modality) -> Array:
        return _recode_cells(own, cells, agreed)

    def fingerprinted(self, rows: Rows) -> Rows:
        """With a number in each wide modality's column that changes whenever its cells do."""
        cells = list(rows.cells)
        for name, wide in self.wide.items():
            weights = patient_hashes((*wide.vocabulary.terms, *wide.vocabulary.measures)) / 2**63
            place = self.schema.names.index(name)
            cells[place] = cells[place] * (wide.matrix @ weights)[rows.subjects, None]
        return rows.with_cells(tuple(cells))


def code_sources(
    sources: dict[str, Source], places: Sequence[Indices], subjects: int, settings: Settings
) -> tuple[Coding, tuple[Array, ...]]:
    """Each modality's own columns and levels, and its cells with one row a subject.

    `sources` is emptied, so that each table's memory can hold the next one's cells.
    """
    models = {name.casefold(): model for name, model in settings.pretrained.items()}
    coded = []
    for name, subject in zip(list(sources), places, strict=True):
        source = sources.pop(name)
        if name in models and source.kind not in ("text", "image"):
            raise SettingsError(f"pretrained names {name!r}, which holds neither text nor images.")
        coded.append(
            KINDS[source.kind](name, source.table, subject, subjects, models.get(name)).coded()
        )
    wide = {each.modality.name: each.wide for each in coded if each.wide}
    schema = Schema(tuple(each.modality for each in coded))
    return Coding(schema, wide), tuple(each.cells for each in coded)


def plain_level(level: str) -> str:
    """1 and 1.0 are one level."""
    try:
        return repr(float(level))
    except ValueError:
        return level


def _check_fits(own: Modality, cells: WideCells, projection: Projection) -> None:
    agreed = projection.scales.vocabulary
    if cells.vocabulary.encoder != agreed.encoder:
        raise DataError(
            f"{own.name}: the pretrained model here is not the one that the study was fitted with "
            f"(its digest begins {str(agreed.encoder)[:12]}). Get a copy of that one."
        )
    if own.kind == "wide" and len(absent := np.flatnonzero(agreed.places_in(cells.vocabulary) < 0)):
        raise DataError(
            f"{own.name}: the file lacks {len(absent):,} columns that the model needs, such as "
            f"{agreed.measures[absent[0]]!r}. Rename or add them; one not recorded may be empty."
        )


def _recode_cells(own: Modality, cells: Array, agreed: Modality) -> Array:
    if own == agreed:
        return cells
    place = {column.casefold(): index for index, column in enumerate(own.columns)}
    sources = [place[column.casefold()] for column in agreed.columns]
    recoded, names = cells[:, sources], own.columns
    for index, (column, source) in enumerate(zip(agreed.columns, sources, strict=True)):
        own_levels, levels = own.categorical.get(names[source]), agreed.categorical.get(column)
        filled = ~np.isnan(recoded[:, index])
        if (own_levels is None) != (levels is None) and filled.any():
            raise DataError(
                f"{own.name}.csv, column {column!r}: it holds numbers at some sites and text at "
                f"others. Correct the cells, or set reading.categorical=[{column}]."
            )
        if own_levels and levels:
            alike = {plain_level(level): place for place, level in enumerate(levels)}
            codes = [
                levels.index(name)
                if name in levels
                else alike.get(plain_level(name), UNKNOWN_LEVEL)
                for name in own_levels
            ]
            recoded[filled, index] = np.array(codes)[recoded[filled, index].astype(int)]
    return recoded
