"""`mosaic calibrate`: a hospital that took no part adapts a model to its own labels, offline."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from mosaic.config import Override, all_among, resolve_settings
from mosaic.prediction import has_noisy_scales
from mosaic_client.cohort import read_cohort
from mosaic_client.evaluation import metrics_of
from mosaic_client.scoring import score_folder
from mosaic_shared.errors import DataError, MosaicError, SettingsError
from mosaic_shared.evaluation.metrics import Metrics
from mosaic_shared.model.calibrating import LEAST_EVENTS, calibrated
from mosaic_shared.model.model import Model
from mosaic_shared.model.store import load_model, save_model
from mosaic_shared.study.rows import Rows

LOCAL_SETTINGS = ("reading.", "calibration.", "test_fraction=", "seed=")


def calibrate(
    folder: Path, data: Path, out: Path, overrides: Sequence[Override], *, accept_units: bool
) -> tuple[dict[str, Metrics], list[str]]:
    """Returns how the model does on the site's test rows before and after, and any warnings."""
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise MosaicError(f"{out} exists. Give --out a new folder.")
    if not all_among(overrides, LOCAL_SETTINGS):
        raise SettingsError("Only reading.*, calibration.*, test_fraction and seed apply here.")
    given = load_model(folder)
    settings = resolve_settings(
        overrides=["calibration.enabled=true", *overrides], base=given.settings
    )
    if not settings.calibration.enabled:
        raise SettingsError("calibration.enabled=false leaves nothing to do. Leave it out.")
    model = replace(given, settings=settings)
    accept_units = accept_units or has_noisy_scales(model)
    warnings = score_folder(model, data, settings.reading, accept_units=accept_units).warnings
    plain = replace(settings, family=model.outcome.family_name, subgroups=(), baseline=None)
    cohort = read_cohort(data, plain, model.schema)
    training, test = (
        cohort.coding.recode(r, model.schema, model.projections)
        for r in (cohort.training, cohort.test)
    )
    _check_labels(model, training, data)
    with threadpool_limits(1):
        adapted = calibrated(model, training, took_part=False)
    stages = {"As given": given, "Calibrated here": adapted}
    figures = {name: metrics_of(m, test) for name, m in stages.items()}
    save_model(adapted, out)
    notes = list(dict.fromkeys([*warnings, *cohort.notes]))
    if unknown := [name for name in cohort.classes if name not in model.outcome.classes]:
        notes.append(f"Left out the rows of classes that the model lacks: {', '.join(unknown)}.")
    return figures, notes


def _check_labels(model: Model, training: Rows, data: Path) -> None:
    """Refuse labels that would leave the model as it is."""
    column, outcome = model.settings.outcome, model.outcome
    if not len(training.labelled()):
        raise DataError(f"{data} has no training row with a value for {column!r} in labels.csv.")
    if not len(outcome.labelled(training)):
        raise DataError(
            f"{data}: no training row's {column!r} is one of the model's classes "
            f"({', '.join(outcome.classes)}). Spell them alike."
        )
    if outcome.family_name == "survival" and training.labelled().outcome.sum() < LEAST_EVENTS:
        raise DataError(
            f"{data} has under {LEAST_EVENTS} events among its training rows, too few for a "
            "baseline hazard. Use the model as it is, or add patients."
        )
