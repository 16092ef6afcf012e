"""The tables to be split, with every cell as the text that it was."""

from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from mosaic.run_folder import site_folders
from mosaic_client.layout import is_meds
from mosaic_client.layout.folder import LABELS, table_files, unread_tables
from mosaic_client.layout.names import find, matching, never_features
from mosaic_client.tables import SUFFIXES, table_name
from mosaic_client.tables.formats import opened
from mosaic_shared.errors import DataError, SettingsError, listed
from mosaic_shared.study.settings import Settings

ORIGIN = "\0origin"  # a column with each row's place among the source's folders


@dataclass
class Source:
    folders: list[Path]
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)
    separators: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def ids(self) -> pl.Series:
        return pl.concat([table["id"] for table in self.tables.values()]).unique().sort()

    def holder(self, column: str) -> str | None:
        """The table with a column; the labels if they have it."""
        names = sorted(self.tables, key=lambda name: name != LABELS)
        return next((name for name in names if find(self.tables[name].columns, column)), None)

    def column(self, column: str, missing: tuple[str, ...]) -> pl.Series:
        """Each id's first value, or null."""
        if (name := self.holder(column)) is None:
            known = {c: 0 for table in self.tables.values() for c in table.columns if c != ORIGIN}
            raise DataError(f"No table has the column {column!r}. Give one of {listed([*known])}.")
        table = self.tables[name]
        table = table.select("id", value=find(table.columns, column))
        table = table.filter(filled(["value"], missing)).unique("id", keep="first")
        return self.ids.to_frame().join(table, "id", "left", maintain_order="left")["value"]

    def modalities(self, settings: Settings) -> dict[str, tuple[str, list[str]]]:
        """Each one's table and columns: a whole file, or what `modalities=` names in one."""
        reserved = {"id", ORIGIN, *never_features(settings)}
        found: dict[str, tuple[str, list[str]]] = {}
        in_full = {each.casefold() for named in settings.modalities.values() for each in named}
        for name, table in self.tables.items():
            columns = [c for c in table.columns if c.casefold() not in reserved]
            groups = {
                modality: [
                    column
                    for column in matching(named, columns)
                    if find(named, column) or column.casefold() not in in_full
                ]
                for modality, named in settings.modalities.items()
            }
            groups = {modality: each for modality, each in groups.items() if each}
            if name != LABELS and columns:
                found |= {m.casefold(): (name, c) for m, c in (groups or {name: columns}).items()}
        if absent := [name for name in settings.modalities if name.casefold() not in found]:
            raise SettingsError(f"No table has a column of {listed(absent)}. Correct modalities=.")
        return found


def filled(columns: list[str], missing: tuple[str, ...]) -> pl.Expr:
    blanks = ["", *(each.lower() for each in missing)]
    return pl.any_horizontal(~pl.selectors.by_name(columns).str.to_lowercase().is_in(blanks))


def read_source(path: Path, settings: Settings) -> Source:
    """One table, one site's folder, or a folder of sites."""
    if path.is_file() and (name := table_name(path)):
        source, files = Source([path.parent]), [{name: path}]
    elif not path.is_dir():
        raise DataError(f"{path} is not a folder or a table ({', '.join(SUFFIXES)}).")
    else:
        one_site = any(map(table_name, path.iterdir()))
        source = Source([path] if one_site else list(site_folders(path).values()))
        if any(map(is_meds, source.folders)):
            raise DataError(f"{path} is in the MEDS layout, which split does not write.")
        files = [table_files(folder) for folder in source.folders]
        for folder, read in zip(source.folders, files, strict=True):
            source.notes += unread_tables(folder, read)
            if (folder / "policy.yaml").exists():
                source.notes.append(f"{folder / 'policy.yaml'} was not copied to the new sites.")
    for origin, named in enumerate(files):
        for name, file in named.items():
            _add(source, name, file, origin, settings)
    if not len(source.ids):
        raise DataError(f"{path} has no rows. Give a table with one row a subject.")
    _tell_origins_apart(source)
    return source


def _add(source: Source, name: str, path: Path, origin: int, settings: Settings) -> None:
    with opened(path, settings.reading) as file:
        places = {file.header.key: "id", **file.header.columns}
        body = file.body(list(places))
    earlier = source.tables.get(name, pl.DataFrame())
    names = [find(earlier.columns, column) or column for column in places.values()]
    table = pl.DataFrame(dict(zip(names, body.text(list(places)), strict=True)))
    blank = table.select(~filled(names, ())).to_series()
    for row in body.rows.filter((table["id"] == "") & ~blank).head(1):
        raise DataError(f"{path}, row {row}: the id is empty. Fill it in, or remove the row.")
    # Semicolons change how numbers are read, so they stay.
    separator = ";" if body.separator == ";" else ","
    if source.separators.setdefault(name, separator) != separator:
        raise DataError(f"{path}: only some sites' files have semicolons. Save them all alike.")
    table = table.filter(~blank).with_columns(pl.lit(origin).alias(ORIGIN))
    source.tables[name] = pl.concat([earlier, table], how="diagonal").fill_null("")


def _tell_origins_apart(source: Source) -> None:
    """Ids and patients are a site's own, so equal ones at two sites are two people."""
    named = {
        name: ["id", *filter(None, [find(table.columns, "patient")])]
        for name, table in source.tables.items()
    }
    pairs = pl.concat(
        source.tables[name].select(ORIGIN, name=column)
        for name, columns in named.items()
        for column in columns
    )
    if not pairs.filter(pl.col("name") != "").unique()["name"].is_duplicated().any():
        return
    prefixes = {place: f"{folder.name}:" for place, folder in enumerate(source.folders)}
    prefix = pl.col(ORIGIN).replace_strict(prefixes, return_dtype=pl.String)
    for name, columns in named.items():
        source.tables[name] = source.tables[name].with_columns(
            pl.when(pl.col(c) != "").then(prefix + pl.col(c)).otherwise(pl.lit("")).alias(c)
            for c in columns
        )
    source.notes.append("Sites shared ids or patients, so each now begins with its former site.")
