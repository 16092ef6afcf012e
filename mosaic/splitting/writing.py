"""One new site's folder."""

import filecmp
import shutil
from pathlib import Path

import polars as pl

from mosaic.splitting.source import ORIGIN, Source
from mosaic_client.layout.folder import LABELS
from mosaic_client.layout.names import event_kind, find
from mosaic_shared.errors import DataError
from mosaic_shared.study.settings import Settings


def write_site(source: Source, ids: pl.Series, folder: Path, settings: Settings) -> None:
    folder.mkdir()
    for name, table in source.tables.items():
        rows = table.filter(pl.col("id").is_in(ids.implode()))
        if len(rows):
            cells = rows.drop(ORIGIN).select(pl.all().replace("", None))
            cells.write_csv(folder / f"{name}.csv", separator=source.separators[name])
            for column in _image_columns(name, cells.columns[1:], settings):
                for origin, path in rows.select(ORIGIN, column).unique().iter_rows():
                    _copy_image(source.folders[origin], path, folder, settings)


def _image_columns(name: str, columns: list[str], settings: Settings) -> list[str]:
    images = [modality for modality, kind in settings.kinds.items() if kind == "image"]
    named = [column for each in images for column in settings.modalities.get(each, ())]
    if name != LABELS and (find(images, name) or event_kind(columns) == "image"):
        named.append(find(columns, "path") or columns[0])
    return [column for column in columns if find(named, column)]


def _copy_image(old: Path, cell: str, new: Path, settings: Settings) -> None:
    """Paths start from the table's folder, so the files move with it."""
    path = Path(cell.replace("\\", "/"))
    if not cell or find(settings.reading.missing, cell) or path.is_absolute():
        return
    if ".." in path.parts:
        raise DataError(f"{old}: an image lies outside the folder. Move it in, or give full paths.")
    if (new / path).exists() and not filecmp.cmp(old / path, new / path, shallow=False):
        raise DataError(f"{old}: another site has a different image at one's path. Rename them.")
    (new / path).parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(old / path, new / path)
