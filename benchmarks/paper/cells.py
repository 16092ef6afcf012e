"""One cell is one fit: an arm, at a point of a sweep, in one replication."""

from dataclasses import astuple, dataclass
from typing import Literal

import numpy as np

from benchmarks.harness import EXACT
from benchmarks.simulation import RANK, Family, Population, Regime, Sample

# For each method that the fit yields, its measures.
Outcome = dict[str, dict[str, float]]

# Masks cancel in the totals, so leaving them off changes only the time taken.
QUIET = (*EXACT, "report=false", "privacy.masking=false")
PAPER = ("preset=paper", f"ranks.shared={RANK}", f"ranks.specific={RANK}")
SHORT_TRAINING = ("neural.averagings=6", "neural.local_steps=12")


@dataclass(frozen=True)
class Cell:
    experiment: Literal["recovery", "prediction"]
    arm: str
    regime: Regime = "linear"
    unlabelled: int = 5000  # the paper's N
    q: float = 0.6
    n: int = 0
    rho: float = 0.0
    family: Family = "gaussian"
    short: bool = False  # whether neural encoders take `SHORT_TRAINING`
    seed: int = 0

    @property
    def key(self) -> str:
        return "_".join(map(str, astuple(self))).replace("/", "").replace(" ", "-")

    @property
    def settings(self) -> tuple[str, ...]:
        short = SHORT_TRAINING if self.short else ()
        return (*QUIET, f"seed={self.seed}", f"family={self.family}", *short)

    def population(self) -> Population:
        return Population.draw(np.random.default_rng([self.seed, 0]), self.regime, self.rho)

    def training(self, labelled: int, unlabelled: int) -> Sample:
        rng = np.random.default_rng([self.seed, 1])
        return self.population().sample(
            rng, labelled, unlabelled=unlabelled, q=self.q, family=self.family
        )

    def test(self) -> Sample:
        rng = np.random.default_rng([self.seed, 2])
        return self.population().balanced_test(rng, family=self.family)
