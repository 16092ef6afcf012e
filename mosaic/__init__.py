"""MOSAIC: one clinical prediction model from many hospitals, with no row shared."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mosaic.api.estimators import MosaicClassifier, MosaicRegressor
    from mosaic.api.model import Model, load
    from mosaic.api.study import Run, simulate
    from mosaic_shared.errors import MosaicError

__all__ = ["Model", "MosaicClassifier", "MosaicError", "MosaicRegressor", "Run", "load", "simulate"]

# Each is imported when first used, so that the command starts quickly.
_HOMES = {
    "Model": "mosaic.api.model",
    "MosaicClassifier": "mosaic.api.estimators",
    "MosaicError": "mosaic_shared.errors",
    "MosaicRegressor": "mosaic.api.estimators",
    "Run": "mosaic.api.study",
    "load": "mosaic.api.model",
    "simulate": "mosaic.api.study",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mosaic' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
