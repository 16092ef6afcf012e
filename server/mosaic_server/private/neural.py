"""Neural encoders from a few noisy gradients, starting at the linear ones.

Radii and step sizes are measured on invented rows, drawn from what is already released.
"""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mosaic_server.neural import architecture_of
from mosaic_server.private.representation import NoisyEncoders
from mosaic_server.private.spending import Purse
from mosaic_server.private.survey import NoisySurvey
from mosaic_shared.arrays import Array, Mask
from mosaic_shared.method.neural.encoder import Branch
from mosaic_shared.method.neural.network import Network, Residual, seeded
from mosaic_shared.method.neural.objective import LossSums, RowObjective
from mosaic_shared.method.neural.row_gradients import RowGradients, move_output_layers
from mosaic_shared.method.representation import Representation
from mosaic_shared.method.symmetric import Symmetric, spectrum
from mosaic_shared.privacy.clipping import entry_weights
from mosaic_shared.protocol.private_neural import PrivateNeuralStep
from mosaic_shared.study.settings import Settings

NEURAL_SHARE = 0.1
STEPS = 4
GREATEST_WIDTH = 16  # every trained weight draws noise
PACE = 0.7  # of a step to the minimum along the stiffest direction
DRIFT = 0.05  # the deviation that all steps' noise may add to a layer's output
INVENTED_ROWS = 1000


def check_trainable(settings: Settings) -> None:
    """Refuse before anything is spent."""
    with seeded(0):
        for module in settings.neural.modules.values():
            Residual(2, 1, Branch(min(settings.neural.width, GREATEST_WIDTH), module))


def neural_encoders(
    purse: Purse, survey: NoisySurvey, linear: NoisyEncoders
) -> tuple[Representation, Array]:
    """With the mean squared length of each modality's code."""
    settings, start = purse.settings, linear.representation
    width = min(settings.neural.width, GREATEST_WIDTH)
    architecture = architecture_of(survey.features, start.layout, settings.neural.modules, width)
    with seeded(settings.seed):
        network = Network(architecture)
        network.start_as(linear.encoders, linear.covariances)
    binary = survey.outcome.family_name == "binomial"
    if binary:
        intercept = survey.outcome.family.link(float(survey.mean_target))
        network.start_head(np.append(intercept, np.zeros(start.layout.fused_width)))
    network.double().eval()

    patients = max(survey.patients, survey.labelled, 1)
    counts = replace(
        LossSums.zeros(start.layout.widths),
        together=linear.moments.counts * patients / _clipped_patients(survey, linear),
        labelled=survey.labelled,
    )
    # Whitening was soft, so the target is the moment of the linear codes, not the identity.
    pairs = zip(linear.encoders, linear.covariances, strict=True)
    targets = [each.weights @ covariance @ each.weights.T for each, covariance in pairs]
    excess, invented = list(map(np.zeros_like, targets)), _Invented.draw(survey, linear, settings)
    for _ in range(STEPS):
        objective = RowObjective.of(counts, excess, start.layout, settings.loss, patients, binary)
        probe = RowGradients.of(
            network, objective, invented.values, invented.observed, invented.target
        )
        query = PrivateNeuralStep(
            purse.take(NEURAL_SHARE / STEPS, PrivateNeuralStep.purpose),
            architecture,
            survey.features,
            survey.outcome,
            network.weights(),
            objective,
            max(float(np.median(probe.lengths())), 1e-6),
            max(float(np.median(probe.moment_lengths())), 1.0),
        )
        total, noise = purse.total(query)
        unit, bends = query.gradient_radius / patients, _bends(network, settings)
        layers = zip(total.gradients, probe.inputs, bends, strict=True)
        move_output_layers(network, [_step(g * unit, noise * unit, x, b) for g, x, b in layers])
        excess = [_excess(m, t, noise) for m, t in zip(total.moments, targets, strict=True)]
    squares = linear.squares + [np.trace(each) for each in excess]
    representation = replace(start, encoders=network.encoders())
    return representation, squares.clip(linear.squares / 2, 2 * linear.squares)


def _clipped_patients(survey: NoisySurvey, linear: NoisyEncoders) -> float:
    """The patients as the moments counted them, after clipping."""
    presence = sum(features.presence for features in survey.features)
    return float(np.trace(linear.moments.counts)) / max(presence, 1e-6)


class _Invented(Struct, frozen=True):
    values: list[Array]
    observed: Mask
    target: Array

    @classmethod
    def draw(cls, survey: NoisySurvey, linear: NoisyEncoders, settings: Settings) -> "_Invented":
        rng, values = np.random.default_rng(settings.seed), []
        presence = [features.presence for features in survey.features]
        observed = rng.random((INVENTED_ROWS, len(presence))) < presence
        for m, covariance in enumerate(linear.covariances):
            variances, axes = spectrum(covariance)
            spread = rng.normal(size=(INVENTED_ROWS, len(axes))) * np.sqrt(variances.clip(0))
            values.append(observed[:, [m]] * (linear.moments.centres[m] + spread @ axes.T))
        target = rng.normal(size=INVENTED_ROWS)
        if survey.outcome.family_name == "binomial":
            target = (rng.random(INVENTED_ROWS) < survey.mean_target).astype(float)
        return cls(values, observed, target)


def _bends(network: Network, settings: Settings) -> list[float]:
    """About the most that the objective curves in each output layer's outputs."""
    loss, towers, shared = settings.loss, len(network.towers), network.layout.shared
    rebuilding = 2 * loss.reconstruction / towers
    head = 2 * loss.supervised * float(network.head["coef"].detach()[1:].square().sum())
    encoders = [
        8 * loss.orthogonality / towers
        + 8 * loss.alignment * bool(rank) / max(sum(map(bool, shared)), 1)
        + rebuilding * _stretch(tower.decoder.weight.detach().numpy())
        + head
        for tower, rank in zip(network.towers, shared, strict=True)
    ]
    return [*encoders, *[rebuilding] * towers, 2 * loss.supervised]


def _stretch(matrix: Array) -> float:
    return float(np.linalg.svd(matrix, compute_uv=False).max(initial=0) ** 2)


def _step(gradient: Array, noise: float, inputs: Array, bend: float) -> Array:
    """The longest that the curvature allows and that keeps the noise's effect within `DRIFT`."""
    if not bend:
        return np.zeros_like(gradient)
    stable = PACE * len(inputs) / (bend * max(_stretch(inputs), len(inputs)))
    quiet = DRIFT / (noise * np.sqrt(STEPS * max((inputs**2).sum(axis=1).mean(), 1)))
    return -min(stable * _signal_share(gradient, noise), quiet) * gradient


def _excess(total: Symmetric, target: Array, noise: float) -> Array:
    """A code's second moment less its target, shrunk as far as noise explains it."""
    weights = entry_weights([1 + len(target)])
    matrix = Symmetric(total.triangle / weights).full()
    if matrix[0, 0] < 3 * noise:
        return np.zeros_like(target)
    excess = matrix[1:, 1:] / matrix[0, 0] - target
    # The count's own noise rescales the whole moment, so it is allowed for as well.
    entries = len(target) * (len(target) + 1) / 2 + (target**2).sum()
    return excess * _signal_share(excess, noise / matrix[0, 0], entries)


def _signal_share(noisy: Array, noise: float, entries: float | None = None) -> float:
    """James–Stein's factor."""
    expected = (noisy.size if entries is None else entries) * noise**2
    return max(1 - expected / max(float((noisy**2).sum()), 1e-300), 0)
