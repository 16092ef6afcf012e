"""A penalised GLM fitted from summed curvatures, one Newton step a round."""

import numpy as np
from msgspec.structs import replace

from mosaic_shared.arrays import Array, Mask
from mosaic_shared.method.curvature import Curvature
from mosaic_shared.method.evidence import Evidence, group_score, independence
from mosaic_shared.method.families import Family
from mosaic_shared.method.symmetric import Symmetric, invert

# Later steps keep the penalties, so that they descend one convex function and must converge.
STEPS_THAT_TUNE = 10
# In twice the log evidence. Squared loss takes one step; for the rest, the next step tunes on.
FINAL_SLACK, PASSING_SLACK = 1e-6, 0.5
REMEMBERED_STEPS = 20
# Over longer steps than this the curvature changes, and a secant misleads.
SECANT_REACH = 0.5
# After a step this short, in tolerances and in the score, the last Hessian and penalties serve on.
SHORT_STEP_TOLERANCES, SHORT_STEP = 5, 0.1
IDLE_SCORE = 1.0  # in standard errors


class NewtonFit:
    """Ask the sites for the curvature at `coef`, and call `step`, until `converged`.

    Column 0 is the unpenalised intercept. Without a fixed `penalty`, each of `groups` gets the
    one that maximises the marginal likelihood. A multiclass `start` has one row a class.
    """

    def __init__(
        self,
        family: Family,
        start: Array,
        groups: list[slice],
        penalty: float | None,
        tolerance: float,
        design_effect: float = 1.0,  # how many rows are worth one independent row
    ) -> None:
        self.design_effect = design_effect
        self.family, self.coef, self.tolerance = family, start, tolerance
        self.membership = np.zeros((len(groups), start.shape[-1]))
        for members, span in zip(self.membership, groups, strict=True):
            members[span] = 1
        self.tuned: Mask = (self.membership.sum(axis=1) > 0) & (penalty is None)
        self.penalties = np.full(len(groups), penalty or 0.0)
        self.converged, self.wants_hessian = False, True
        self.deviances: list[float] = []  # a row, at the start of each step
        self.system: Array = np.zeros((0, 0))  # the penalised Hessian of the last step
        self.inverse: Array = self.system
        self._hessian: Array = self.system
        self.dispersion = 1.0
        self._accepted: tuple[Array, Curvature] | None = None
        self._secants: list[tuple[Array, Array]] = []

    def step(self, at: Curvature) -> None:
        self.deviances.append(at.deviance / at.rows)
        fresh = bool(at.hessian.triangle.size)
        hessian = self._hessian = at.hessian.full() if fresh else self._hessian
        if not self.family.squared_loss and self._accepted is not None:
            coef, before = self._accepted
            if self.coef.ndim > 1 and _length(self.coef - coef, hessian) < SECANT_REACH:
                self._secants.append((self.coef - coef, before.gradient - at.gradient))
            if self._cost(self.coef, at.deviance) > self._cost(coef, before.deviance) + 1e-6:
                self.coef, self.wants_hessian = (self.coef + coef) / 2, True
                return
        if self.family.overdispersed:
            self.dispersion = max(1.0, at.deviance / at.rows)
        if fresh and self.tuned.any() and len(self.deviances) <= STEPS_THAT_TUNE:
            self._tune(at, hessian)
        ridge = self.penalties @ self.membership
        if fresh:
            self.system = hessian + np.diag(ridge)
            blocks = self.system.reshape(-1, len(ridge), len(ridge))
            self.inverse = np.reshape([invert(block)[0] for block in blocks], hessian.shape)
        change = self._direction(at.gradient - ridge * self.coef, ridge)
        moved = _length(change, hessian)
        change *= min(1, self.family.greatest_step / max(moved, 1e-12))
        if self.family.squared_loss:
            squares = at.deviance - 2 * change @ at.gradient + change @ hessian @ change
            freedom = at.rows - (self.inverse * hessian).sum()
            self.dispersion = max(float(squares), 0) / max(float(freedom), 1)
        self._accepted, self.coef = (self.coef, at), self.coef + change
        self.converged = self.family.squared_loss or moved < self.tolerance
        short = moved < min(SHORT_STEP_TOLERANCES * self.tolerance, SHORT_STEP)
        self.wants_hessian = self.family.squared_loss or self.coef.ndim > 1 or not short

    def drop_idle(self, optional: Mask) -> Mask:
        """After the first step: leave out those `optional` groups that do no better than noise.

        Their penalties all but switch them off, yet they would cost as much as any other in every
        later round and prediction. Where information is scarce, a useful group looks like noise
        too, so all stay. It gives the groups that remain.
        """
        scarce = independence(self._hessian / self._scale(), self.coef.shape[-1]) < 1
        if self._accepted is None or self.coef.ndim > 1 or scarce:
            return np.ones_like(optional)
        (start, at), noise = self._accepted, self.dispersion
        if not self.family.squared_loss:  # its dispersion still counts what the step explains
            noise = max(noise - float((self.coef - start) @ at.gradient) / at.rows, 0.05 * noise)
        idle: Mask = optional & self.tuned
        for group in np.flatnonzero(idle):
            own = self.membership[group] > 0
            block, penalty = self.inverse[np.ix_(own, own)], self.penalties[group]
            idle[group] = group_score(self.coef[own], block, penalty, noise) < IDLE_SCORE
        if idle.any():
            kept = np.flatnonzero(self.membership[idle].sum(axis=0) == 0)
            hessian = Symmetric.of(self._hessian[np.ix_(kept, kept)])
            self.membership = self.membership[~idle][:, kept]
            self.penalties, self.tuned = self.penalties[~idle], self.tuned[~idle]
            self.coef, self.deviances = start[kept], []
            self._accepted = None
            self.step(replace(at, gradient=at.gradient[kept], hessian=hessian))
        return ~idle

    def _direction(self, gradient: Array, ridge: Array) -> Array:
        """Newton's step. Earlier steps supply the curvature between classes, as in L-BFGS."""
        secants = [(s, y + ridge * s) for s, y in self._secants[-REMEMBERED_STEPS:]]
        secants, shares = [(s, y) for s, y in secants if np.vdot(s, y) > 0], []
        for step, bend in reversed(secants):
            shares.append(np.vdot(step, gradient) / np.vdot(step, bend))
            gradient = gradient - shares[-1] * bend
        direction = _times(self.inverse, gradient)
        if direction.ndim > 1:
            # Moving all classes alike changes nothing, and the blocks alone overshoot the rest.
            direction = (direction - direction.mean(axis=0)) * (1 - 1 / len(direction))
        for (step, bend), share in zip(secants, reversed(shares), strict=True):
            direction += (share - np.vdot(bend, direction) / np.vdot(step, bend)) * step
        return direction

    def _cost(self, coef: Array, deviance: float) -> float:
        return deviance + float((self.penalties @ self.membership * coef**2).sum())

    def _scale(self) -> float:
        """By how much the log likelihood overstates the evidence."""
        return self.design_effect * (self.dispersion if self.family.overdispersed else 1.0)

    def _tune(self, at: Curvature, hessian: Array) -> None:
        target = at.gradient + _times(hessian, self.coef)
        squares = at.deviance + float(np.vdot(self.coef, at.gradient + target))
        scale = self._scale()
        evidence = Evidence(
            hessian / scale,
            target / scale,
            self.membership[self.tuned],
            squares / scale if self.family.squared_loss else None,
            at.rows / self.design_effect,
        )
        start = (
            np.log(self.penalties[self.tuned] / scale) if self.penalties[self.tuned].all() else None
        )
        slack = FINAL_SLACK if self.family.squared_loss else PASSING_SLACK
        self.penalties[self.tuned] = scale * np.exp(evidence.maximise(start, slack))


def _times(matrix: Array, vector: Array) -> Array:
    return (matrix @ vector[..., None])[..., 0]


def _length(change: Array, hessian: Array) -> float:
    """How far a change moves the score: its root mean square, weighted by the Hessian."""
    return float(
        np.sqrt(max(np.vdot(change, _times(hessian, change)), 0) / hessian[..., 0, 0].sum())
    )
