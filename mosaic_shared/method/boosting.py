"""The boosted gap: small trees on the raw features, started from the calibrated score.

It finds interactions at no round and no disclosure, as it never leaves the site.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from mosaic_shared.arrays import Array, Indices
from mosaic_shared.method.families import Family
from mosaic_shared.method.residual_tests import has_structure
from mosaic_shared.study.rows import UNKNOWN_LEVEL, Rows
from mosaic_shared.study.schema import Schema
from mosaic_shared.study.settings import FamilyName

LEAST_ROWS = 300
GREATEST_TREES = 1000
# Rounds without a gain before stopping: few while there has been none, as at most small sites.
LEAST_PATIENCE, GREATEST_PATIENCE = 8, 25
LEADING_COMPONENTS = 16
LEAST_GAIN = 0.5  # in standard errors
# With more rows, trees can find what `has_structure` does not look for.
TESTED_ROWS, TESTED_ROWS_A_COLUMN = 2500, 20
LARGE_SITE = 10_000  # rows, from which one fold is enough to tell that trees find nothing
# LightGBM keeps its thread count in a global, and crashes if that changes while another site's
# call is under way. So every call names the same count.
PREDICTING: dict[str, Any] = {"raw_score": True, "num_threads": 1}
OBJECTIVES: dict[FamilyName, str] = {
    "gaussian": "regression",
    "binomial": "binary",
    "poisson": "poisson",
    "multiclass": "multiclass",
    "survival": "poisson",
}


def tree_inputs(schema: Schema, rows: Rows, score: Array) -> Array:
    """The cells as they are, each modality's presence, and the score so far."""
    blocks = [
        block[:, : LEADING_COMPONENTS if modality.projected else None].copy()
        for modality, block in zip(schema.modalities, rows.cells, strict=True)
    ]
    for modality, block in zip(schema.modalities, blocks, strict=True):
        levels = block[:, len(modality.numeric) :]
        levels[levels == UNKNOWN_LEVEL] = np.nan
    return np.column_stack([*blocks, rows.observed, score])


def boosted_score(trees: str, inputs: Array) -> Array:
    import lightgbm

    return np.asarray(lightgbm.Booster(model_str=trees).predict(inputs, **PREDICTING))


def fit_trees(
    name: FamilyName, family: Family, inputs: Array, target: Array, start: Array, folds: Indices
) -> tuple[str, Array] | None:
    """The trees, and what they add to each row when fitted without its fold.

    None unless those held-out rows gain by more than chance.
    """
    if len(inputs) < LEAST_ROWS or len(np.unique(folds)) < 2 or np.ptp(target, axis=0).max() == 0:
        return None
    testable = len(inputs) <= min(TESTED_ROWS, TESTED_ROWS_A_COLUMN * inputs.shape[1])
    if testable and target.ndim == 1 and not has_structure(inputs, target - family.mean(start)):
        return None
    import lightgbm

    label = target.argmax(axis=1) if target.ndim > 1 else target
    settings = _settings(
        name, len(inputs), inputs.shape[1], start.shape[1] if start.ndim > 1 else 1
    )
    data = lightgbm.Dataset(inputs, label, init_score=start, params=settings, free_raw_data=False)
    splits = [(np.flatnonzero(folds != f), np.flatnonzero(folds == f)) for f in np.unique(folds)]
    if any(np.ptp(label[fitting]) == 0 for fitting, _ in splits):
        return None

    def validated(splits: list[tuple[Indices, Indices]]) -> tuple[int, Array, float]:
        """The best count of trees, what they add to held-out rows, and its gain in errors."""
        fits: Any = lightgbm.cv(
            settings,
            data,
            GREATEST_TREES // settings["num_class"],
            splits,
            callbacks=[_early_stopping()],
            return_cvbooster=True,
        )["cvbooster"]
        count, added = max(fits.best_iteration, 1), np.zeros_like(start)
        for booster, (_, held) in zip(fits.boosters, splits, strict=True):
            added[held] = booster.predict(inputs[held], num_iteration=count, **PREDICTING)
        gains = family.deviance(target, start) - family.deviance(target, start + added)
        return count, added, gains.sum() / max(gains.std() * np.sqrt(len(gains)), 1e-300)

    if len(inputs) >= LARGE_SITE and validated(splits[:1])[2] <= LEAST_GAIN:
        return None
    count, held_out, gain = validated(splits)
    if gain <= LEAST_GAIN:
        return None
    return lightgbm.train(settings, data, count).model_to_string(), held_out


def _early_stopping() -> Callable[[Any], None]:
    from lightgbm import EarlyStopException

    losses: list[float] = []

    def stop_if_idle(progress: Any) -> None:
        losses.append(progress.evaluation_result_list[0][2])
        best = int(np.argmin(losses))
        idle = progress.iteration - best
        last = progress.iteration + 1 == progress.end_iteration
        if last or idle >= min(LEAST_PATIENCE + 2 * best, GREATEST_PATIENCE):
            raise EarlyStopException(best, progress.evaluation_result_list)

    return stop_if_idle


def _settings(name: FamilyName, rows: int, inputs: int, classes: int) -> dict[str, Any]:
    return {
        "objective": OBJECTIVES[name],
        "num_class": classes,
        # A round grows a tree for each class, so there are fewer rounds, with longer steps.
        "learning_rate": min(classes * (0.04 if rows < LARGE_SITE else 0.08), 0.25),
        "num_leaves": int(np.clip(rows // 100, 6, 31)),
        "extra_trees": True,  # random thresholds suit a faint signal left in residuals
        "min_data_in_leaf": 10,
        "lambda_l2": 10,
        "feature_fraction": float(np.clip(30 / inputs, 0.4, 0.9)),
        "bagging_fraction": 0.7,
        "bagging_freq": 1,
        "max_bin": 63,
        "bin_construct_sample_cnt": LARGE_SITE,
        "poisson_max_delta_step": 0.1,
        "force_col_wise": True,
        "deterministic": True,
        "num_threads": 1,
        "verbosity": -1,
    }
