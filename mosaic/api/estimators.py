"""scikit-learn estimators for one site's rows: a federation of one."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from mosaic.api.frames import as_polars, row_ids
from mosaic.api.study import simulate
from mosaic_shared.arrays import Array
from mosaic_shared.errors import DataError, MosaicError

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import (
        check_consistent_length,
        check_is_fitted,
        column_or_1d,
        validate_data,
    )
except ImportError as error:
    raise MosaicError("The estimators need scikit-learn: pip install scikit-learn") from error

OUTCOME = "outcome of the fit"
TAKEN = ("id", "split", "patient", OUTCOME)


class _Estimator(BaseEstimator):  # type: ignore[misc]
    """`modalities` gives each one's columns, by name or place; without it, all form one.

    NaN is a missing cell, and a modality with none filled is unobserved. Text is categorical.
    `settings` are as for `mosaic.simulate`. Nothing is shared, so the disclosure limits are off.
    """

    def __init__(
        self,
        modalities: Mapping[str, Sequence[str | int]] | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.modalities, self.settings = modalities, settings

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _fit(self, X: Any, outcome: NDArray[Any], groups: ArrayLike | None, family: str) -> Self:
        check_consistent_length(X, outcome, groups)
        frames = self._frames(X, reset=True)
        labels = {"id": row_ids(len(outcome)), OUTCOME: pl.Series(outcome, nan_to_null=True)}
        if groups is not None:
            labels["patient"] = pl.Series(np.unique(np.asarray(groups), return_inverse=True)[1])
        own: dict[str, Any] = {
            "family": family,
            "test_fraction": 0,
            "report": False,
            "privacy.min_count": 1,
        }
        own["kinds"] = {name: "table" for name, each in frames.items() if each.width <= 1001}
        data = {"site": frames | {"labels": pl.DataFrame(labels)}}
        self.model_ = simulate(data, OUTCOME, **(own | dict(self.settings or {}))).site_models[
            "site"
        ]
        return self

    def _predictions(self, X: Any) -> pl.DataFrame:
        check_is_fitted(self)
        return self.model_.predict(self._frames(X, reset=False), accept_units=True)

    def _frames(self, X: Any, *, reset: bool) -> dict[str, pl.DataFrame]:
        if hasattr(X, "columns"):
            validate_data(self, X, reset=reset, skip_check_array=True)
            table = as_polars(X.reset_index(drop=True) if hasattr(X, "iloc") else X)
        else:
            array = validate_data(self, X, reset=reset, dtype=float, ensure_all_finite="allow-nan")
            names = getattr(self, "feature_names_in_", [f"x{at}" for at in range(array.shape[1])])
            table = pl.DataFrame(array, list(names), orient="row").fill_nan(None)
        frames = {}
        for name, columns in (self.modalities or {"features": table.columns}).items():
            if absent := [
                c for c in columns if c not in table.columns and c not in range(table.width)
            ]:
                raise DataError(
                    f"modalities gives {name!r} the column {absent[0]!r}, which X lacks."
                )
            own = (
                table.get_column(c) if isinstance(c, str) else table.to_series(c) for c in columns
            )
            renamed = [c.alias(f"{c.name}_") if c.name.casefold() in TAKEN else c for c in own]
            frames[name] = pl.DataFrame([row_ids(len(table)), *renamed])
        return frames


class MosaicClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    __doc__ = _Estimator.__doc__

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """`groups` names each row's patient."""
        check_classification_targets(y := column_or_1d(y, warn=True))
        self.classes_, codes = np.unique(y, return_inverse=True)
        return self._fit(X, codes, groups, "multiclass" if len(self.classes_) > 2 else "binomial")

    def predict_proba(self, X: Any) -> Array:
        scored = self._predictions(X)
        if len(self.classes_) > 2:
            return scored.select(f"p_{code}" for code in range(len(self.classes_))).to_numpy()
        return np.column_stack([1 - scored["prediction"], scored["prediction"]])

    def predict(self, X: Any) -> NDArray[Any]:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


class MosaicRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    __doc__ = _Estimator.__doc__

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """A row whose `y` is NaN trains the representation only."""
        return self._fit(X, column_or_1d(y, dtype=float, warn=True), groups, "gaussian")

    def predict(self, X: Any) -> Array:
        return self._predictions(X)["prediction"].to_numpy(writable=True)
