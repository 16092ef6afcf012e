"""What a coordinator may ask under differential privacy. docs/differential-privacy.md derives
each sensitivity. A patient's rows share a weight of 1, so a bound on a row bounds the patient.
"""

from math import hypot, sqrt

import numpy as np

from mosaic_shared.arrays import Array
from mosaic_shared.method.design import Design
from mosaic_shared.method.features import Features
from mosaic_shared.method.outcome import Outcome
from mosaic_shared.method.symmetric import Symmetric
from mosaic_shared.model.model import Model
from mosaic_shared.protocol.query import DeclarationQuery, PrivateSum
from mosaic_shared.records import Record
from mosaic_shared.study.schema import Schema

NAMES_A_PATIENT = 9
Column = tuple[str, str]  # a modality and a column; the outcome's modality is ""


class NamedLevels(Record, frozen=True):
    levels: tuple[tuple[str, str, str], ...]  # modality, column, level


class PrivateLevels(DeclarationQuery[NamedLevels], frozen=True):
    """The site counts each level's patients, and the gate lets only the common names out."""

    purpose = "naming the common levels"
    declares = NamedLevels

    rho: float
    columns: tuple[Column, ...]


class NoisyCounts(Record, frozen=True):
    bins: Array  # (columns, bins): every numeric column, the exposure, then the outcome
    levels: tuple[Array, ...]  # a modality's levels, then the filled cells of each such column
    present: Array
    patients: float
    labels: Array  # of each class; or of 0, of 1 and of any other outcome


class PrivateCounts(PrivateSum[NoisyCounts], frozen=True):
    """The outcome's bins, `patients` and `labels` are multiplied by `emphasis`."""

    purpose = "finding each column's location and scale"

    schema: Schema
    edges: Array  # (columns, bins − 1): the outer bins are open
    classes: tuple[str, ...]

    @property
    def emphasis(self) -> float:
        return max(1.0, sqrt(len(self.schema.columns)) / 4)

    @property
    def sensitivity(self) -> float:
        cells = sum(len(m.numeric) + 2 * len(m.categorical) + 1 for m in self.schema.modalities)
        return sqrt(cells + 1 + 3 * self.emphasis**2)

    def zeros(self) -> NoisyCounts:
        modalities = self.schema.modalities
        return NoisyCounts(
            np.zeros((len(self.edges), self.edges.shape[1] + 1)),
            tuple(np.zeros(m.level_count + len(m.categorical)) for m in modalities),
            np.zeros(len(modalities)),
            0,
            np.zeros(len(self.classes) or 3),
        )


class PrivateMoments(PrivateSum[Symmetric], frozen=True):
    """Outer products of each modality's presence and features, clipped to `radius`."""

    purpose = "measuring how the modalities vary together"

    features: tuple[Features, ...]
    cross_weight: float  # of the blocks between modalities
    radius: float

    @property
    def sensitivity(self) -> float:
        return self.radius

    @property
    def widths(self) -> list[int]:
        return [1 + each.width for each in self.features]

    def zeros(self) -> Symmetric:
        return Symmetric.zeros(sum(self.widths))


class PrivateGram(PrivateSum[Symmetric], frozen=True):
    """Outer products of the labelled rows' design, clipped to `radius` squared."""

    purpose = "measuring the first stage's curvature"

    design: Design
    outcome: Outcome
    radius: float

    @property
    def sensitivity(self) -> float:
        return self.radius**2

    def zeros(self) -> Symmetric:
        return Symmetric.zeros(1 + sum(self.design.widths()))


class Slope(Record, frozen=True):
    gradient: Array
    curvature: float  # the sum of the rows', times `PrivateGradient.curvature_gain`


class PrivateGradient(PrivateSum[Slope], frozen=True):
    """Rows are clipped to `radius`, and residuals to `residual_bound`.

    The intercept gets a wider bound, so that clipping does not shift the mean prediction.
    """

    purpose = "fitting the first stage"

    design: Design
    outcome: Outcome
    coef: Array
    radius: float
    residual_bound: float
    curvature_bound: float

    @property
    def intercept_bound(self) -> float:
        return 2 * self.residual_bound

    @property
    def curvature_gain(self) -> float:
        return 0.2 * self.radius * self.residual_bound / self.curvature_bound

    @property
    def sensitivity(self) -> float:
        return hypot(self.radius * self.residual_bound * hypot(1, 0.2), self.intercept_bound)

    def zeros(self) -> Slope:
        return Slope(np.zeros_like(self.coef), 0)


class NoisyTally(Record, frozen=True):
    cells: Array  # a binary outcome's rows by class and score; else the rows, and those right
    losses: Array  # each in units of its bound


class PrivateEvaluate(PrivateSum[NoisyTally], frozen=True):
    purpose = "evaluating on the test rows"
    side = "test"

    model: Model
    edges: Array  # of a binary outcome's scores
    loss_bound: float

    @property
    def sensitivity(self) -> float:
        return sqrt(3)

    def zeros(self) -> NoisyTally:
        return NoisyTally(np.zeros((2, len(self.edges) + 1)), np.zeros(2))
