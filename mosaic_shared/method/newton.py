"""A penalised GLM fitted from summed curvatures, one Newton step a round."""

import numpy as np

from mosaic_shared.arrays import Array
from mosaic_shared.method.curvature import Curvature
from mosaic_shared.method.evidence import Evidence, invert
from mosaic_shared.method.families import Family

# Later steps keep the penalties, so that they descend one convex function and must converge.
STEPS_THAT_TUNE = 10


class NewtonFit:
    """Ask the sites for the curvature at `coef`, and call `step`, until `converged`.

    Column 0 is the unpenalised intercept. Without a fixed `penalty`, each of `groups` gets the
    one that maximises the marginal likelihood.
    """

    def __init__(
        self,
        family: Family,
        start: Array,
        groups: list[slice],
        penalty: float | None,
        tolerance: float,
    ) -> None:
        self.family, self.coef, self.tolerance = family, start, tolerance
        self.membership = np.zeros((len(groups), len(start)))
        for members, span in zip(self.membership, groups, strict=True):
            members[span] = 1
        self.tuned = self.membership.any(axis=1) & (penalty is None)
        self.penalties = np.full(len(groups), penalty or 0.0)
        self.converged = False
        self.deviances: list[float] = []  # a row, at the start of each step
        self.system = np.zeros((0, 0))  # the penalised Hessian of the last step
        self._accepted: tuple[Array, float] | None = None

    def step(self, at: Curvature) -> None:
        self.deviances.append(at.deviance / at.rows)
        if not self.family.squared_loss and self._accepted is not None:
            coef, deviance = self._accepted
            if self._cost(self.coef, at.deviance) > self._cost(coef, deviance) + 1e-6:
                self.coef = (self.coef + coef) / 2
                return
        hessian = at.hessian.full()
        target = at.gradient + hessian @ self.coef
        if self.tuned.any() and len(self.deviances) <= STEPS_THAT_TUNE:
            self._tune(at, hessian, target)
        self.system = hessian + np.diag(self.penalties @ self.membership)
        change = invert(self.system)[0] @ target - self.coef
        self._accepted, self.coef = (self.coef, at.deviance), self.coef + change
        moved = np.sqrt(max(change @ hessian @ change, 0) / hessian[0, 0])
        self.converged = self.family.squared_loss or bool(moved < self.tolerance)

    def _cost(self, coef: Array, deviance: float) -> float:
        return deviance + float(self.penalties @ self.membership @ coef**2)

    def _tune(self, at: Curvature, hessian: Array, target: Array) -> None:
        squares = at.deviance + float(self.coef @ (at.gradient + target))
        evidence = Evidence(
            hessian,
            target,
            self.membership[self.tuned],
            squares if self.family.squared_loss else None,
            at.rows,
        )
        start = None if self._accepted is None else np.log(self.penalties[self.tuned])
        self.penalties[self.tuned] = np.exp(evidence.maximise(start))
