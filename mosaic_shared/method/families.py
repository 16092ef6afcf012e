"""Kinds of outcome. A score is the linear predictor, under the family's canonical link."""

from typing import Protocol

import numpy as np

from mosaic_shared.arrays import Array
from mosaic_shared.study.settings import FamilyName


class Family(Protocol):
    squared_loss: bool

    def link(self, mean: float) -> float: ...

    def mean(self, score: Array) -> Array: ...

    def curvature(self, score: Array) -> Array:
        """Half the second derivative of the deviance in the score."""

    def deviance(self, target: Array, score: Array) -> Array: ...


class Gaussian:
    squared_loss = True

    def link(self, mean: float) -> float:
        return mean

    def mean(self, score: Array) -> Array:
        return score

    def curvature(self, score: Array) -> Array:
        return np.ones_like(score)

    def deviance(self, target: Array, score: Array) -> Array:
        return (target - score) ** 2


class Binomial:
    squared_loss = False

    def link(self, mean: float) -> float:
        return float(np.log(mean / (1 - mean)))

    def mean(self, score: Array) -> Array:
        return np.exp(-np.logaddexp(0, -score))

    def curvature(self, score: Array) -> Array:
        return self.mean(score) * self.mean(-score)

    def deviance(self, target: Array, score: Array) -> Array:
        return 2 * (np.logaddexp(0, score) - target * score)


FAMILIES: dict[FamilyName, Family] = {"gaussian": Gaussian(), "binomial": Binomial()}
