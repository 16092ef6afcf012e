"""Which files in a site's folder are its tables."""

from pathlib import Path

import polars as pl

from mosaic_client.tables import table_name
from mosaic_shared.errors import DataError

LABELS = "labels"
HIDDEN = (".", "~$")
OTHER_TABLES = (".xls", ".xlsb", ".ods", ".sav", ".dta", ".sas7bdat", ".rds", ".feather", ".gz")


def table_files(folder: Path) -> dict[str, Path]:
    """Each table by its name in lower case; in a MEDS folder, by its path within the folder."""
    if not folder.is_dir():
        raise DataError(f"{folder} is not a folder. Give the folder that holds one site's files.")
    if is_meds(folder):
        return {path.relative_to(folder).as_posix(): path for path in parquet_files(folder)}
    files: dict[str, Path] = {}
    for path in _visible(folder):
        if (name := table_name(path)) and (twin := files.setdefault(name.casefold(), path)) != path:
            raise DataError(f"{path} and {twin} name the same modality. Remove one.")
    if not files.keys() - {LABELS}:
        raise DataError(
            f"{folder} holds no modality file. Give the folder of one site, with a table for "
            "each modality, such as labs.csv, that has an 'id' column."
        )
    return dict(sorted(files.items()))


def unread_tables(folder: Path, read: dict[str, Path]) -> list[str]:
    """A note for each table in another format, whose modality would quietly count as absent."""
    return [
        f"{path} was not read. If it is a modality or the labels, save it as 'CSV UTF-8'."
        for path in _visible(folder)
        if path.suffix.lower() in OTHER_TABLES
        and path.stem.casefold() not in read
        and path not in read.values()
    ]


def is_meds(folder: Path) -> bool:
    shards = parquet_files(folder / "data")
    if not shards or (folder / "metadata").is_dir():
        return bool(shards)
    try:
        return {"subject_id", "time", "code"} <= pl.read_parquet_schema(shards[0]).keys()
    except (OSError, pl.exceptions.PolarsError):
        return False


def parquet_files(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.rglob("*.parquet")
        if not any(part.startswith(HIDDEN) for part in path.relative_to(folder).parts)
    )


def _visible(folder: Path) -> list[Path]:
    return [p for p in sorted(folder.iterdir()) if not p.name.startswith(HIDDEN) and not p.is_dir()]
