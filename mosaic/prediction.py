"""Scoring a folder of new patients into a CSV file."""

import io
from collections.abc import Sequence
from pathlib import Path

import polars as pl
from msgspec.structs import replace

from mosaic.config import Override, all_among, resolve_settings
from mosaic_client.scoring import Predictions, score_folder
from mosaic_shared.errors import MosaicError, SettingsError
from mosaic_shared.files import write_atomically
from mosaic_shared.model.model import Model
from mosaic_shared.model.store import load_model
from mosaic_shared.report.spreadsheet import FORMULA, WHOLE_NUMBER

HEADER = b"id,pattern,prediction"


def predict(
    model_folder: Path,
    data: Path,
    out: Path,
    overrides: Sequence[Override] = (),
    *,
    accept_units: bool = False,
    explain: bool = False,
) -> Predictions:
    _check_destination(out, data)
    model = load_model(model_folder)
    predictions = score(model, data, overrides, accept_units=accept_units, explain=explain)
    _inert(predictions.table).write_csv(text := io.BytesIO())
    write_atomically(out, text.getvalue())
    return predictions


def score(
    model: Model, data: Path, overrides: Sequence[Override], *, accept_units: bool, explain: bool
) -> Predictions:
    if not all_among(overrides, ("reading.", "horizon=")):
        raise SettingsError(
            "Only reading.* and horizon apply to prediction; the model has the rest."
        )
    settings = resolve_settings(overrides=overrides, base=model.settings)
    settings.check()
    if settings.horizon:
        model = replace(model, outcome=replace(model.outcome, horizon=settings.horizon))
    return score_folder(
        model,
        data,
        settings.reading,
        accept_units=accept_units or has_noisy_scales(model),
        explain=explain,
    )


def has_noisy_scales(model: Model) -> bool:
    """Noise can misplace a sparse column's range, so other units are then only a warning."""
    return bool(model.settings.privacy.epsilon)


def _check_destination(out: Path, data: Path) -> None:
    """Only earlier predictions are ever replaced."""
    if out.is_dir():
        raise MosaicError(f"{out} is a folder. Give --out a file, such as {out / 'risks.csv'}.")
    if out.resolve().parent == data.resolve():
        raise MosaicError(f"{out} lies in {data}, where it would pass for a modality. Move --out.")
    if out.exists() and not (out.is_file() and _holds_predictions(out)):
        raise MosaicError(f"{out} exists, and holds no predictions. Give another --out.")


def _holds_predictions(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(HEADER)) in (HEADER, b"")


def _inert(table: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    text = pl.col(pl.String)
    formula = text.str.contains(FORMULA) & ~text.str.contains(WHOLE_NUMBER)
    return table.with_columns(pl.when(formula).then("'" + text).otherwise(text).name.keep())
