"""A step of the neural encoders under differential privacy. docs/neural.md derives its bound."""

from math import hypot

import numpy as np

from mosaic_shared.arrays import Array
from mosaic_shared.method.features import Features
from mosaic_shared.method.neural.encoder import Architecture
from mosaic_shared.method.neural.objective import RowObjective
from mosaic_shared.method.outcome import Outcome
from mosaic_shared.method.symmetric import Symmetric
from mosaic_shared.protocol.query import PrivateSum
from mosaic_shared.records import Record

MOMENT_LENGTH = 0.6  # beside a gradient of length 1


class NeuralSums(Record, frozen=True):
    gradients: tuple[Array, ...]  # one an output layer, in units of `gradient_radius`
    moments: tuple[Symmetric, ...]  # of each modality's presence and code, weighted


class PrivateNeuralStep(PrivateSum[NeuralSums], frozen=True):
    """A row's whole gradient is clipped to one radius, and all its outer products to another."""

    purpose = "training the neural encoders"

    architecture: Architecture
    features: tuple[Features, ...]
    outcome: Outcome
    weights: tuple[Array, ...]
    objective: RowObjective
    gradient_radius: float
    moment_radius: float

    @property
    def sensitivity(self) -> float:
        return hypot(1, MOMENT_LENGTH)

    def zeros(self) -> NeuralSums:
        return NeuralSums(
            tuple(map(np.zeros, self.architecture.output_shapes)),
            tuple(Symmetric.zeros(1 + width) for width in self.architecture.layout.widths),
        )
