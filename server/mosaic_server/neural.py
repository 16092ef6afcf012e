"""Training neural encoders: the sites take local steps, and the coordinator averages them."""

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from mosaic_server.federation import Federation
from mosaic_server.first_stage import full_pattern_coef
from mosaic_server.results import TrainingStep
from mosaic_server.survey import Survey
from mosaic_shared.errors import DivergenceError, SettingsError
from mosaic_shared.method.features import Features
from mosaic_shared.method.linear_encoders import LinearEncoder
from mosaic_shared.method.moments import PairMoments
from mosaic_shared.method.neural.encoder import Architecture, Branch, NeuralEncoder
from mosaic_shared.method.neural.network import Network, seeded
from mosaic_shared.method.neural.objective import Losses
from mosaic_shared.method.ranks import CodeLayout
from mosaic_shared.method.representation import Representation
from mosaic_shared.protocol.queries import EncoderLosses, EncoderUpdate, NetworkState, SplitLosses
from mosaic_shared.study.settings import Settings

DIVERGED_RATIO = 10
LEAST_GAIN = 0.001


def train_neural_encoders(
    federation: Federation,
    survey: Survey,
    layout: CodeLayout,
    linear: tuple[LinearEncoder, ...],
    moments: PairMoments,
) -> tuple[tuple[NeuralEncoder, ...], list[TrainingStep]]:
    settings = federation.settings
    neural = settings.neural
    architecture = architecture_of(survey.features, layout, neural.modules, neural.width)
    with seeded(settings.seed):
        network = Network(architecture)
        if settings.neural.start == "linear":
            network.start_as(linear, [moments.own[m][m] for m in moments.modalities])
    if settings.neural.start == "linear" and settings.loss.supervised:
        representation = Representation(survey.features, layout, linear)
        network.start_head(full_pattern_coef(federation, survey, representation))
    start = NetworkState(architecture, survey.features, survey.outcome, network.weights())
    best, curve = _descend(federation, start)
    return network.load(best.weights).encoders(), curve


def architecture_of(
    features: tuple[Features, ...], layout: CodeLayout, chosen: dict[str, str], width: int
) -> Architecture:
    names = [each.modality.name for each in features]
    modules = {name.casefold(): module for name, module in chosen.items()}
    if unknown := sorted(modules.keys() - names):
        raise SettingsError(
            f"neural.modules names {unknown[0]!r}, but the modalities are {', '.join(names)}."
        )
    branches = tuple(Branch(width, modules.get(name)) for name in names)
    return Architecture(tuple(each.width for each in features), layout, branches)


def _descend(
    federation: Federation, state: NetworkState
) -> tuple[NetworkState, list[TrainingStep]]:
    neural, stopping = federation.settings.neural, _EarlyStopping(federation.settings, state)
    sums = federation.total(EncoderLosses(state))
    stopping.record(state, sums, federation.rounds)
    velocity = [np.zeros_like(weights) for weights in state.weights]
    earlier = None
    for step in range(neural.averagings):
        rate = neural.learning_rate * (1 + np.cos(np.pi * step / neural.averagings)) / 2
        update = federation.total(EncoderUpdate(state, sums.fitting, earlier, step, float(rate)))
        if update.losses:
            stopping.record(state, sums := update.losses[0], federation.rounds)
        earlier = None if neural.exact else state.weights
        parts = zip(velocity, update.changes, sums.fitting.part_rows, strict=True)
        velocity = [neural.momentum * v + change / max(n, 1) for v, change, n in parts]
        state = replace(state, weights=tuple(map(np.add, state.weights, velocity)))
        if neural.exact or step == neural.averagings - 1:
            sums = federation.total(EncoderLosses(state))
            stopping.record(state, sums, federation.rounds)
        if stopping.stale >= neural.patience:
            break
    return stopping.best, stopping.finished_curve()


class _EarlyStopping(Struct):
    """Keeps the weights that do best on the validation rows; without any, the last."""

    settings: Settings
    best: NetworkState
    least: float = np.inf
    stale: int = 0
    curve: list[TrainingStep] = field(default_factory=list)

    def record(self, state: NetworkState, sums: SplitLosses, round_number: int) -> None:
        layout, validated = state.architecture.layout, sums.validation.together.any()
        fitting = Losses.of(sums.fitting, layout, self.settings)
        validation = Losses.of(sums.validation, layout, self.settings) if validated else None
        self.curve.append(TrainingStep(round_number, fitting, validation))
        if fitting.total > DIVERGED_RATIO * (1 + self.curve[0].training.total):
            raise DivergenceError
        self.stale += 1
        if validation is None:
            self.best, self.stale = state, 0
            return
        if validation.total < self.least * (1 - LEAST_GAIN):
            self.best, self.least, self.stale = state, validation.total, 0

    def finished_curve(self) -> list[TrainingStep]:
        kept = len(self.curve) - 1 - self.stale
        return [replace(step, kept=index == kept) for index, step in enumerate(self.curve)]
