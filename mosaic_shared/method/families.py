"""Kinds of outcome. A score is the linear predictor, under the family's canonical link.

A score has one number a row, or one a class for a multiclass outcome.
"""

from abc import ABC, abstractmethod

import numpy as np

from mosaic_shared.arrays import Array
from mosaic_shared.study.settings import FamilyName


class Family(ABC):
    squared_loss = False
    greatest_step = np.inf  # of Newton's method, in the score's root mean square
    overdispersed = False  # whether the variance may exceed what the mean implies

    @abstractmethod
    def link(self, mean: float) -> float: ...

    @abstractmethod
    def mean(self, score: Array) -> Array: ...

    @abstractmethod
    def curvature(self, score: Array) -> Array:
        """Half the second derivative of the deviance in the score."""

    @abstractmethod
    def deviance(self, target: Array, score: Array) -> Array: ...


class Gaussian(Family):
    squared_loss = True

    def link(self, mean: float) -> float:
        return mean

    def mean(self, score: Array) -> Array:
        return score

    def curvature(self, score: Array) -> Array:
        return np.ones_like(score)

    def deviance(self, target: Array, score: Array) -> Array:
        return (target - score) ** 2


class Binomial(Family):
    def link(self, mean: float) -> float:
        return float(np.log(mean / (1 - mean)))

    def mean(self, score: Array) -> Array:
        return np.exp(-np.logaddexp(0, -score))

    def curvature(self, score: Array) -> Array:
        odds = np.exp(-np.abs(score))
        return odds / (1 + odds) ** 2

    def deviance(self, target: Array, score: Array) -> Array:
        return 2 * (np.logaddexp(0, score) - target * score)


class Poisson(Family):
    """The score includes the log of the exposure."""

    greatest_step = 1.0
    overdispersed = True

    def link(self, mean: float) -> float:
        return float(np.log(mean))

    def mean(self, score: Array) -> Array:
        return np.exp(np.minimum(score, 50))

    def curvature(self, score: Array) -> Array:
        return self.mean(score)

    def deviance(self, target: Array, score: Array) -> Array:
        saturated = np.log(np.where(target > 0, target, 1))
        return 2 * (target * (saturated - score) - target + self.mean(score))


class Survival(Poisson):
    """Given its baseline, a Cox model is a Poisson one whose exposure is the cumulative hazard."""

    overdispersed = False


class Multiclass(Family):
    """The target has one indicator a class. The curvature leaves out the terms between classes."""

    def link(self, mean: float) -> float:
        return 0.0

    def mean(self, score: Array) -> Array:
        return np.exp(score - np.logaddexp.reduce(score, axis=1, keepdims=True))

    def curvature(self, score: Array) -> Array:
        share = self.mean(score)
        return share * (1 - share)

    def deviance(self, target: Array, score: Array) -> Array:
        return 2 * (np.logaddexp.reduce(score, axis=1) - (target * score).sum(axis=1))


FAMILIES: dict[FamilyName, Family] = {
    "gaussian": Gaussian(),
    "binomial": Binomial(),
    "poisson": Poisson(),
    "multiclass": Multiclass(),
    "survival": Survival(),
}
