"""Frames as files in a private folder, so that they meet the same reader and the same checks."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import polars as pl

from mosaic_shared.errors import DataError, MosaicError
from mosaic_shared.study.documents import SITE_NAME
from mosaic_shared.study.schema import Schema
from mosaic_shared.study.settings import Settings

if TYPE_CHECKING:
    import pandas  # type: ignore[import-untyped]

Location: TypeAlias = str | os.PathLike[str]
Frame: TypeAlias = "pl.DataFrame | pandas.DataFrame"
# One wide table, or a table for each modality and one named "labels".
SiteFrames: TypeAlias = "Frame | Mapping[str, Frame]"


def as_polars(frame: Any) -> pl.DataFrame:
    if isinstance(frame, pl.DataFrame):
        return frame
    if not hasattr(frame, "iloc") or not hasattr(frame, "columns"):
        raise DataError(f"Give a pandas or polars DataFrame, not a {type(frame).__name__}.")
    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    names = [str(name) for name in frame.columns]
    if repeated := [name for name in dict.fromkeys(names) if names.count(name) > 1]:
        raise DataError(f"The frame has two columns named {repeated[0]!r}. Rename or remove one.")
    return pl.DataFrame([_series(name, frame.iloc[:, at]) for at, name in enumerate(names)])


def _series(name: str, column: Any) -> pl.Series:
    """Polars' own conversion needs pyarrow."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biufM":
        return pl.Series(name, column.to_numpy(), nan_to_null=True)
    cells = zip(column.tolist(), column.isna().tolist(), strict=True)
    return pl.Series(name, [None if absent else str(cell) for cell, absent in cells], pl.String)


def row_ids(count: int) -> pl.Series:
    """They sort as the rows stand."""
    return pl.Series("id", np.arange(count)).cast(pl.String).str.zfill(len(str(count)))


def with_ids(frame: pl.DataFrame, other_names: tuple[str, ...]) -> pl.DataFrame:
    """One table needs no ids to be matched by, so its rows may stand for them."""
    names = {name.casefold() for name in ("id", *other_names)}
    named = any(column.strip().casefold() in names for column in frame.columns)
    return frame if named else frame.with_columns(row_ids(len(frame)))


def by_modality(frame: Frame, schema: Schema, settings: Settings) -> dict[str, pl.DataFrame]:
    """One wide frame as the tables that a model was fitted on. The other columns are labels."""
    owners = {column.casefold(): m.name for m in schema.modalities for column in m.columns}
    repeated = len(owners) < sum(len(m.columns) for m in schema.modalities)
    if repeated or any(m.projected for m in schema.modalities):
        raise DataError(
            "One frame cannot be parted into this model's modalities. Give a mapping with a frame "
            f"for each that you have of: {', '.join(schema.names)}."
        )
    table = with_ids(as_polars(frame), settings.reading.id)
    renamed = {old.casefold(): new.casefold() for old, new in settings.reading.rename.items()}
    id_names = {name.casefold() for name in ("id", *settings.reading.id)}
    parts: dict[str, list[str]] = {}
    ids = []
    for column in table.columns:
        name = column.strip().casefold()
        if name in id_names:
            ids.append(column)
        else:
            parts.setdefault(owners.get(renamed.get(name, name), "labels"), []).append(column)
    return {name: table[[*ids, *columns]] for name, columns in parts.items()}


def write_site(frames: "SiteFrames", folder: Path, id_names: tuple[str, ...]) -> None:
    folder.mkdir(exist_ok=True)
    if not isinstance(frames, Mapping):
        frames = {"frame": with_ids(as_polars(frames), id_names)}
    for name, frame in frames.items():
        table = as_polars(frame)
        if table.schema.get("path") == pl.String:  # images lie relative to the caller
            paths = [path and str(Path(path).absolute()) for path in table["path"]]
            table = table.with_columns(path=pl.Series(paths, dtype=pl.String))
        table.write_parquet(folder / f"{checked_name(name)}.parquet", compression="uncompressed")


def checked_name(name: object) -> str:
    if name is None or not re.match(SITE_NAME, str(name)):
        raise DataError(
            f"{name!r} cannot name a site or a modality. Use up to 48 letters, digits, spaces, "
            "dots, hyphens and underscores, beginning with a letter or a digit."
        )
    return str(name)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Errors raised within name a frame by its keys, and not by its file."""
    with tempfile.TemporaryDirectory(prefix="mosaic-") as name:
        try:
            yield Path(name)
        except MosaicError as error:
            error.args = (without_scratch(str(error)),)
            raise


def without_scratch(message: str) -> str:
    prefix = re.escape(str(Path(tempfile.gettempdir()) / "mosaic-")) + r"\w+"
    message = re.sub(prefix + r"[/\\]([^,:]*?)\.parquet", r"data[\1]", message)
    return re.sub(
        prefix + r"(?:[/\\]([\w.-]+))?", lambda m: f"data[{m[1]}]" if m[1] else "data", message
    )


@contextmanager
def site_folder(data: "Location | SiteFrames", id_names: tuple[str, ...]) -> Iterator[Path]:
    if isinstance(data, str | os.PathLike):
        yield Path(data)
        return
    with scratch_folder() as folder:
        write_site(data, folder, id_names)
        yield folder
