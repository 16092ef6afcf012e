"""Cox regression within one site, with Breslow's handling of ties."""

import numpy as np
from numpy.typing import ArrayLike

from mosaic_shared.arrays import Array
from mosaic_shared.method.curvature import Curvature
from mosaic_shared.method.symmetric import Symmetric
from mosaic_shared.records import Record

LEAST_HAZARD = 1e-12
LONGEST_FOLLOW_UP = 20.0  # in means; it keeps one patient's time from dominating a sum


class Baseline(Record, frozen=True):
    """A site's cumulative hazard at a score of zero. Its times are patients', and stay there."""

    times: Array
    cumulative: Array
    events: Array  # up to each time

    @classmethod
    def fit(cls, time: Array, event: Array, score: Array) -> "Baseline":
        times, place = np.unique(time, return_inverse=True)
        events, at_risk = np.bincount(place, event), _from_end(np.bincount(place, np.exp(score)))
        kept = events > 0
        return cls(times[kept], np.cumsum(events / at_risk)[kept], events.cumsum()[kept])

    def log_hazard(self, time: Array | float) -> Array:
        steps = np.searchsorted(self.times, time, side="right")
        return np.log(np.append(LEAST_HAZARD, self.cumulative)[steps])

    def events_by(self, time: float) -> float:
        return float(np.append(0, self.events)[np.searchsorted(self.times, time, side="right")])


def cox_curvature(
    matrix: Array, time: Array, event: Array, coef: Array, *, hessian: bool = True
) -> Curvature:
    """The site's stratum of the partial likelihood. `time` is in units of the pooled mean.

    The partial likelihood has no intercept. That column instead fits a constant baseline hazard
    on the side, for the coordinator's model and for sites with too few events of their own.
    """
    if not len(time):
        return Curvature.zeros(len(coef), hessian=hessian)
    order = np.argsort(-time, kind="stable")
    matrix, time, event = matrix[order], time[order], event[order]
    score = matrix @ coef
    risk = np.exp(score - score.max())
    last_tied = np.searchsorted(-time, -time, side="right") - 1
    failed = last_tied[event > 0]
    at_risk = risk.cumsum()[failed]
    expected = risk * _from_end(np.bincount(failed, 1 / at_risk, minlength=len(time)))
    exposure = np.minimum(time, LONGEST_FOLLOW_UP) @ np.exp(score)
    gradient = (event - expected) @ matrix
    gradient[0] = event.sum() - exposure
    deviance = float(2 * (np.log(at_risk).sum() - event @ (score - score.max())))
    if not hessian:
        return Curvature(len(time), deviance, gradient, Symmetric.zeros(0))

    risk_set_means = (matrix * risk[:, None]).cumsum(axis=0)[failed] / at_risk[:, None]
    scaled = matrix * np.sqrt(expected)[:, None]
    information = scaled.T @ scaled - risk_set_means.T @ risk_set_means
    information[0], information[:, 0] = 0, 0
    information[0, 0] = exposure
    return Curvature(len(time), deviance, gradient, Symmetric.of(information))


def _from_end(values: ArrayLike) -> Array:
    return np.cumsum(np.flip(values), dtype=float)[::-1]
