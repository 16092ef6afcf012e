"""`mosaic.load`, and what can be done with a fitted model."""

import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from warnings import warn

import polars as pl

from mosaic import prediction
from mosaic.api.frames import (
    Location,
    SiteFrames,
    by_modality,
    scratch_folder,
    site_folder,
    without_scratch,
)
from mosaic.config import as_overrides
from mosaic_shared.errors import MosaicError
from mosaic_shared.model import model as fitted
from mosaic_shared.model.store import load_model, save_model
from mosaic_shared.records import from_bytes, to_bytes
from mosaic_shared.study.settings import Settings

if TYPE_CHECKING:
    from mosaic_server.results import Results


class Model:
    """`data` is one site's folder, one wide frame, or frames by modality.

    Keywords are the settings that the command of the same name takes. Its warnings are raised
    as Python's, if `warnings` is set.
    """

    def __init__(self, record: fitted.Model) -> None:
        self._record = record

    def __repr__(self) -> str:
        whose = "a site's" if self._record.calibration else "the coordinator's"
        return f"<{whose} model of {self.settings.outcome!r} from {', '.join(self.modalities)}>"

    def __getstate__(self) -> bytes:
        """So that scikit-learn can copy a fitted estimator. To keep a model, use `save`."""
        return to_bytes(self._record)

    def __setstate__(self, state: bytes) -> None:
        self._record = from_bytes(state, fitted.Model)

    @property
    def settings(self) -> Settings:
        return self._record.settings

    @property
    def modalities(self) -> Mapping[str, tuple[str, ...]]:
        """Each one's columns; for codes, text, images and wide tables, its components."""
        return {each.name: each.columns for each in self._record.schema.modalities}

    def predict(
        self,
        data: "Location | SiteFrames",
        *,
        explain: bool = False,
        accept_units: bool = False,
        warnings: bool = False,
        **settings: Any,
    ) -> pl.DataFrame:
        """One row a subject, sorted by id. A frame without ids keeps its order."""
        with self._site(data) as folder:
            scored = prediction.score(
                self._record,
                folder,
                as_overrides(settings),
                accept_units=accept_units,
                explain=explain,
            )
        _warn(scored.warnings if warnings else [])
        return scored.table

    def calibrate(
        self,
        data: "Location | SiteFrames",
        *,
        accept_units: bool = False,
        warnings: bool = False,
        **settings: Any,
    ) -> "Model":
        """A new model, adapted to the labels of a site that took no part."""
        from mosaic.calibration import calibrate

        with self._saved() as saved, self._site(data) as folder:
            out = saved.with_name("calibrated")
            _, notes = calibrate(
                saved, folder, out, as_overrides(settings), accept_units=accept_units
            )
            _warn(notes if warnings else [])
            return load(out)

    def evaluate(
        self,
        data: "Location | SiteFrames",
        *,
        out: Location | None = None,
        test_only: bool = False,
        accept_units: bool = False,
        warnings: bool = False,
        **settings: Any,
    ) -> "Results":
        """How the model does on labelled rows. With `out`, the report is written there."""
        from mosaic.validation import validate

        with self._saved() as saved, self._site(data) as folder:
            where = saved.with_name("report") if out is None else Path(out)
            results, notes = validate(
                saved,
                folder,
                where,
                as_overrides(settings),
                test_only=test_only,
                accept_units=accept_units,
            )
        _warn(notes if warnings else [])
        return results

    def save(self, out: Location) -> None:
        if Path(out).is_file() or any(Path(out).glob("*")):
            raise MosaicError(f"{out} exists. Give a new folder.")
        save_model(self._record, Path(out))

    def _site(self, data: "Location | SiteFrames") -> AbstractContextManager[Path]:
        fitted_on_one_table = self.settings.modalities or list(self.modalities) == ["features"]
        if not (fitted_on_one_table or isinstance(data, str | os.PathLike | Mapping)):
            data = by_modality(data, self._record.schema, self.settings)
        return site_folder(data, self.settings.reading.id)

    @contextmanager
    def _saved(self) -> Iterator[Path]:
        with scratch_folder() as folder:
            self.save(folder / "model")
            yield folder / "model"


def load(folder: Location) -> Model:
    """Open a saved model, such as RUN/model or RUN/sites/<site>/model."""
    return Model(load_model(Path(folder)))


def _warn(notes: list[str]) -> None:
    for note in notes:
        warn(without_scratch(note), stacklevel=3)
