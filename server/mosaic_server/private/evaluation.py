"""The coordinator's model on the test rows, from noisy counts. Intervals allow for the noise."""

import numpy as np

from mosaic_server.private.spending import Purse
from mosaic_shared.arrays import Array
from mosaic_shared.evaluation.metrics import Curve, Metrics, Performance
from mosaic_shared.evaluation.tally import Figures, with_figures
from mosaic_shared.method.outcome import Outcome
from mosaic_shared.model.model import Model
from mosaic_shared.protocol.private_queries import NoisyTally, PrivateEvaluate

SCORE_EDGES = np.linspace(-2.4, 2.8, 11)  # about the mean's
DRAWS = 2000
LEAST_DEVIATIONS = 8  # of noise, that the rows of a class must amount to


def private_performance(purse: Purse, model: Model, mean: float | Array) -> Performance:
    outcome, edges = model.outcome, np.zeros(0)
    bound = max(12.0, 2 * outcome.high) if outcome.family_name == "poisson" else 12.0
    if outcome.family_name == "binomial":
        edges = outcome.family.link(float(mean)) + SCORE_EDGES * np.copysign(1, 0.5 - mean)
    tally, noise = purse.total(PrivateEvaluate(purse.whole, model, np.sort(edges), bound))
    note = "the sites shared too few test patients to see through the noise"
    overall, curves = Metrics(note=note), {}
    binary = outcome.family_name == "binomial"
    fewest = tally.cells.sum(axis=1).min() if binary else tally.cells.sum()
    if fewest > LEAST_DEVIATIONS * noise:
        overall = with_figures(
            Metrics(round(tally.cells.sum())), _figures(tally, noise, outcome, bound)
        )
        curves = {"roc": _roc(tally.cells)} if binary else {}
    return Performance(
        overall=overall,
        by_site={},
        by_pattern={},
        by_subgroup={},
        heterogeneity=None,
        curves=curves,
    )


def _figures(tally: NoisyTally, noise: float, outcome: Outcome, bound: float) -> Figures:
    """The first draw is the tally itself. The rest add sampling error and noise like its own."""
    rng, rows = np.random.default_rng(0), tally.cells.sum()

    def draws(total: Array, variance: Array) -> Array:
        errors = rng.normal(size=(DRAWS, *total.shape)) * np.sqrt(variance.clip(0) + noise**2)
        errors[0] = 0
        return total + errors

    cells = draws(tally.cells, tally.cells)
    # A loss lies between 0 and 1, and is taken to vary at most as a squared normal error does.
    spread = np.minimum(tally.losses * (1 - tally.losses / rows), 3 * tally.losses**2 / rows)
    loss, other = (draws(tally.losses, spread) / draws(np.array([rows]), np.zeros(1))).clip(1e-9).T
    values = {
        "binomial": {"auroc": _auroc(cells), "log_loss": loss * bound / 2, "brier": other},
        "multiclass": {
            "accuracy": (cells[:, 1, 0] / cells.sum(axis=(1, 2))).clip(0, 1),
            "log_loss": loss * bound / 2,
        },
        "gaussian": {"mse": loss * bound * outcome.scale**2, "r2": 1 - loss / other},
        "poisson": {"deviance": loss * bound},
    }[outcome.family_name]
    return {
        name: (each[0], tuple(np.quantile(each, [0.025, 0.975]))) for name, each in values.items()
    }


def _auroc(cells: Array) -> Array:
    others, events = np.moveaxis(cells / cells.sum(axis=-1, keepdims=True), 1, 0)
    return (events * (others.cumsum(axis=-1) - others / 2)).sum(axis=-1).clip(0, 1)


def _roc(cells: Array) -> Curve:
    flagged = np.pad(cells.clip(0)[:, ::-1], ((0, 0), (1, 0))).cumsum(axis=1)
    return Curve(*(flagged / flagged[:, -1:]).tolist())
