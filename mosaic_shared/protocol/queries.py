"""The closed set of things that a coordinator may ask.

Each query carries all that a site needs to answer it. To add one: a class here, its name in
`Query`, a function in mosaic_client/answers.py, and a test.
"""

import numpy as np

from mosaic_shared.arrays import Array, Mask
from mosaic_shared.evaluation.ranking import Ranking, RankSums
from mosaic_shared.evaluation.scored import Scored, Yardstick
from mosaic_shared.evaluation.totals import Cells, EvaluationSums
from mosaic_shared.method.curvature import Curvature
from mosaic_shared.method.design import Design
from mosaic_shared.method.distributions import BINS, PowerSums, Ruler
from mosaic_shared.method.features import Features
from mosaic_shared.method.first_stage import GroupedRidge
from mosaic_shared.method.moments import PairSums
from mosaic_shared.method.neural.encoder import Architecture
from mosaic_shared.method.neural.objective import LossSums
from mosaic_shared.method.outcome import Outcome
from mosaic_shared.method.projection import Projection, Sketch, Vocabulary
from mosaic_shared.method.representation import Representation
from mosaic_shared.method.weighting import NoiseSums, Weighting
from mosaic_shared.model.model import Model
from mosaic_shared.protocol.declarations import Description, SiteResults
from mosaic_shared.protocol.private_neural import PrivateNeuralStep
from mosaic_shared.protocol.private_queries import (
    PrivateCounts,
    PrivateEvaluate,
    PrivateGradient,
    PrivateGram,
    PrivateLevels,
    PrivateMoments,
)
from mosaic_shared.protocol.query import DeclarationQuery, SumQuery
from mosaic_shared.records import Record
from mosaic_shared.study.schema import Schema
from mosaic_shared.study.settings import FamilyName


class Describe(DeclarationQuery[Description], frozen=True):
    purpose = "agreeing on columns and levels"
    declares = Description


class ColumnSums(Record, frozen=True):
    rows: float
    holders: Array  # the rows with each term
    measures: PowerSums


class WideColumns(SumQuery[tuple[ColumnSums, ...]], frozen=True):
    purpose = "scaling the columns of wide modalities"
    wide = True

    vocabularies: dict[str, Vocabulary]

    def zeros(self) -> tuple[ColumnSums, ...]:
        return tuple(
            ColumnSums(0, np.zeros(len(v.terms)), PowerSums.zeros(len(v.measures)))
            for v in self.vocabularies.values()
        )


class Sketches(SumQuery[tuple[Sketch, ...]], frozen=True):
    purpose = "finding the main components of wide modalities"

    trials: dict[str, Projection]

    def zeros(self) -> tuple[Sketch, ...]:
        shapes = (trial.axes.shape for trial in self.trials.values())
        return tuple(Sketch(0, np.zeros(shape[0]), np.zeros(shape)) for shape in shapes)


class PilotSums(Record, frozen=True):
    rows: float
    present: Array  # (2, modalities): the rows with each, and the labelled ones among them
    columns: PowerSums  # all numeric columns, then the outcome
    duration: float  # all follow-up or exposure, added up
    contributing_sites: float
    coarsening_sites: float
    labelled_patients: float
    ineligible: Array  # the subjects that each eligibility rule removed


class Pilot(SumQuery[PilotSums], frozen=True):
    purpose = "finding each column's location and scale"
    wide = True

    schema: Schema
    family: FamilyName
    bounds: Array  # (2, columns): infinite, unless an earlier pilot met gross outliers
    rules: int = 0  # of eligibility
    projections: dict[str, Projection] = {}  # noqa: RUF012 (sent once; the site keeps them)

    def zeros(self) -> PilotSums:
        columns = PowerSums.zeros(self.bounds.shape[1])
        present = np.zeros((2, len(self.schema.modalities)))
        return PilotSums(0, present, columns, 0, 0, 0, 0, np.zeros(self.rules))


class Counts(Record, frozen=True):
    bins: Array  # (columns, BINS), for the pilot's columns
    levels: tuple[Array, ...]  # one array a modality
    patterns: Array


class Histograms(SumQuery[Counts], frozen=True):
    purpose = "counting values, levels and patterns"

    pilot: Pilot
    ruler: Ruler
    patterns: Mask  # (patterns, modalities)

    def zeros(self) -> Counts:
        levels = tuple(np.zeros(modality.level_count) for modality in self.pilot.schema.modalities)
        bins = np.zeros((len(self.ruler.centre), BINS))
        return Counts(bins, levels, np.zeros(len(self.patterns)))


class FeatureMoments(SumQuery[PairSums], frozen=True):
    purpose = "measuring how the modalities vary together"

    features: tuple[Features, ...]

    def zeros(self) -> PairSums:
        return PairSums.zeros([features.width for features in self.features])


class NetworkState(Record, frozen=True):
    architecture: Architecture
    features: tuple[Features, ...]
    outcome: Outcome
    weights: tuple[Array, ...]  # one vector a modality, then the supervised head's


class SplitLosses(Record, frozen=True):
    fitting: LossSums
    validation: LossSums


class EncoderLosses(SumQuery[SplitLosses], frozen=True):
    purpose = "measuring the neural encoders' losses"

    state: NetworkState

    def zeros(self) -> SplitLosses:
        zeros = LossSums.zeros(self.state.architecture.layout.widths)
        return SplitLosses(zeros, zeros)


class Update(Record, frozen=True):
    changes: tuple[Array, ...]  # of each part's weights, times the site's rows for that part
    losses: tuple[SplitLosses, ...]  # before the change, if they were asked for


class EncoderUpdate(SumQuery[Update], frozen=True):
    purpose = "training the neural encoders"

    state: NetworkState
    pooled: LossSums
    pooled_at: tuple[Array, ...] | None  # the weights that `pooled` was measured at, if earlier
    step: int
    learning_rate: float

    @property
    def measure(self) -> bool:
        """Whether the losses at `state` are still unknown, and so go with the update."""
        return self.pooled_at is not None

    def zeros(self) -> Update:
        losses = (EncoderLosses(self.state).zeros(),) if self.measure else ()
        return Update(tuple(map(np.zeros_like, self.state.weights)), losses)


class CodeMoments(SumQuery[PairSums], frozen=True):
    purpose = "measuring how the neural codes vary together"

    representation: Representation

    def zeros(self) -> PairSums:
        return PairSums.zeros(self.representation.layout.widths)


class Regression(Record, frozen=True):
    columns: Mask  # of the design
    coef: Array  # one for each column that is kept
    hessian: bool = True

    def select(self, matrix: Array) -> Array:
        return matrix if self.columns.all() else matrix[:, self.columns]


class Curvatures(SumQuery[tuple[Curvature, ...]], frozen=True):
    purpose = "fitting the first stage"

    design: Design
    outcome: Outcome
    regressions: tuple[Regression, ...]
    weighting: Weighting | None = None

    def zeros(self) -> tuple[Curvature, ...]:
        return tuple(
            Curvature.zeros(*fit.coef.shape, hessian=fit.hessian) for fit in self.regressions
        )


class ResidualNoise(SumQuery[NoiseSums], frozen=True):
    purpose = "weighing subjects by how much of them is observed"

    first_stage: GroupedRidge
    outcome: Outcome

    def zeros(self) -> NoiseSums:
        return NoiseSums.of(np.zeros(0), np.zeros(0))


class Calibrate(DeclarationQuery[SiteResults], frozen=True):
    purpose = "calibrating at each site"
    declares = SiteResults

    model: Model
    training_rows: int  # at all sites
    labelled_rows: int


class RankScores(SumQuery[tuple[RankSums, ...]], frozen=True):
    purpose = "ranking the test rows' scores"

    yardstick: Yardstick
    cells: Cells

    def zeros(self) -> tuple[RankSums, ...]:
        return (RankSums.of(Scored.none(self.yardstick), self.cells.nobody(), None),) * 2


class Evaluate(SumQuery[EvaluationSums], frozen=True):
    purpose = "evaluating on the test rows"

    yardstick: Yardstick
    cells: Cells
    modalities: int
    rankings: tuple[Ranking, ...]  # the first stage's, then the calibrated models'

    def zeros(self) -> EvaluationSums:
        return EvaluationSums.zeros(self.yardstick, self.cells, self.modalities)


Query = (
    Describe
    | WideColumns
    | Sketches
    | Pilot
    | Histograms
    | FeatureMoments
    | EncoderLosses
    | EncoderUpdate
    | CodeMoments
    | Curvatures
    | ResidualNoise
    | Calibrate
    | RankScores
    | Evaluate
    | PrivateLevels
    | PrivateCounts
    | PrivateMoments
    | PrivateNeuralStep
    | PrivateGram
    | PrivateGradient
    | PrivateEvaluate
)
