"""From a folder of tables to `Rows`, and from one schema's coding to another's."""

from pathlib import Path

import numpy as np
import polars as pl

from mosaic_client.tables import Table, read_table
from mosaic_shared.arrays import Array, Indices
from mosaic_shared.errors import DataError
from mosaic_shared.study.rows import UNKNOWN_LEVEL, Rows
from mosaic_shared.study.schema import Modality, Schema
from mosaic_shared.study.settings import Reading

LABELS = "labels"
HIDDEN = (".", "~$")
OTHER_TABLES = (".xlsx", ".xls", ".ods", ".tsv", ".parquet", ".sav", ".dta", ".sas7bdat")


def csv_files(folder: Path) -> dict[str, Path]:
    """Each CSV file by its name in lower case, without hidden files and Excel's lock files."""
    if not folder.is_dir():
        raise DataError(f"{folder} is not a folder. Give the folder that holds one site's files.")
    files: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if path.suffix.lower() != ".csv" or path.name.startswith(HIDDEN):
            continue
        if (twin := files.setdefault(path.stem.casefold(), path)) != path:
            raise DataError(f"{path} and {twin} name the same modality. Remove one.")
    if not files.keys() - {LABELS}:
        raise DataError(
            f"{folder} holds no modality file. Give the folder of one site, with a CSV file for "
            "each modality, such as labs.csv, that has an 'id' column."
        )
    return dict(sorted(files.items()))


def unread_tables(folder: Path) -> list[str]:
    """A note for each table with no CSV twin, whose modality would quietly count as absent."""
    read = csv_files(folder)
    return [
        f"{path} was not read. If it is a modality or the labels, save it as 'CSV UTF-8'."
        for path in sorted(folder.iterdir())
        if path.suffix.lower() in OTHER_TABLES
        and path.stem.casefold() not in read
        and not path.name.startswith(HIDDEN)
    ]


def all_ids(tables: list[Table]) -> pl.Series:
    """Sorted, so that the order of rows in the files changes nothing."""
    return pl.concat([pl.Series([], dtype=pl.String), *(t.ids for t in tables)]).unique().sort()


def positions(table: Table, ids: pl.Series) -> Indices:
    return ids.search_sorted(table.ids).to_numpy().astype(np.int64)


def code_table(name: str, table: Table, ids: pl.Series) -> tuple[Modality, Array]:
    """A table's own columns and levels, and its cells with one row for each of `ids`."""
    columns = sorted(table.cells.columns, key=str.casefold)
    kinds = table.cells.schema
    text = {c: table.cells[c].str.to_lowercase() for c in columns if kinds[c] == pl.String}
    numeric = tuple(column for column in columns if column not in text)
    levels = {column: tuple(sorted(cells.drop_nulls().unique())) for column, cells in text.items()}
    coded = [table.cells[column] for column in numeric] + [
        cells.cast(pl.Enum(levels[column])).to_physical().cast(pl.Float64)
        for column, cells in text.items()
    ]
    cells = np.full((len(ids), len(coded)), np.nan)
    if coded:
        cells[positions(table, ids)] = pl.DataFrame(coded).to_numpy()
    return Modality(name, numeric, levels), cells


def recode(rows: Rows, own: Schema, agreed: Schema) -> Rows:
    """The same rows under the agreed schema. A modality that `own` lacks is unobserved."""
    blocks = dict(zip(own.names, zip(own.modalities, rows.cells, strict=True), strict=True))
    cells = tuple(
        _recode_cells(*blocks[modality.name], modality)
        if modality.name in blocks
        else np.full((len(rows), len(modality.columns)), np.nan)
        for modality in agreed.modalities
    )
    return rows.with_cells(cells)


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
            codes = [levels.index(name) if name in levels else UNKNOWN_LEVEL for name in own_levels]
            recoded[filled, index] = np.array(codes)[recoded[filled, index].astype(int)]
    return recoded


def read_known_modalities(
    files: dict[str, Path], schema: Schema, reading: Reading
) -> dict[str, Table]:
    """The files that a model reads, with each column of the kind that it expects."""
    known = (modality for modality in schema.modalities if modality.name in files)
    return {each.name: _read_modality(files[each.name], each, reading) for each in known}


def _read_modality(path: Path, modality: Modality, reading: Reading) -> Table:
    table = read_table(path, reading, numbers=modality.numeric, all_text=True)
    present = {column.casefold() for column in table.cells.columns}
    if absent := [column for column in modality.columns if column.casefold() not in present]:
        raise DataError(
            f"{path} lacks the columns {', '.join(map(repr, absent))}, which the model needs. "
            "Rename or add them; a column that was not recorded may be empty."
        )
    return table
