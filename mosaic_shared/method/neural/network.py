"""Encoders U and V and decoder T for each modality: a linear map plus a residual branch."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import entry_points

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from mosaic_shared.arrays import Array
from mosaic_shared.errors import SettingsError
from mosaic_shared.method.linear_encoders import LinearEncoder
from mosaic_shared.method.neural.encoder import Architecture, Branch, NeuralEncoder

ENTRY_POINTS = "mosaic.encoders"
STEEPNESS = 2.0
_generator_lock = threading.RLock()


@contextmanager
def seeded(*keys: int) -> Iterator[None]:
    """torch has one generator a process, so simulated sites take turns with it."""
    # Saving a GPU's generator would start CUDA, even for a study that stays on the CPU.
    started = torch.cuda.is_initialized()  # type: ignore[no-untyped-call]
    devices = range(torch.cuda.device_count() if started else 0)
    with _generator_lock, torch.random.fork_rng(devices):
        torch.manual_seed(int(np.random.SeedSequence(keys).generate_state(1)[0]))
        yield


class BuiltInBranch(nn.Linear):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.start_from(torch.eye(inputs))

    def start_from(self, directions: Tensor) -> None:
        """Random blends of `directions`, steep enough to reach where the activation bends."""
        blend = torch.randn(self.out_features, len(directions)) / max(len(directions), 1) ** 0.5
        self.weight.data = STEEPNESS * blend @ directions
        nn.init.normal_(self.bias, std=0.7)

    def forward(self, values: Tensor) -> Tensor:
        return nn.functional.silu(super().forward(values))


def row_by_row(branch: nn.Module, values: Tensor, width: int) -> Tensor:
    """An installed module sees each row as a batch of its own, so it cannot couple rows."""
    if isinstance(branch, BuiltInBranch):
        return branch(values)

    def alone(row: Tensor) -> Tensor:
        return branch(row[None])[0]

    if not len(values):
        return values.new_zeros(0, width)
    with torch.no_grad():
        try:
            return torch.vmap(alone)(values)
        except Exception:  # it draws random numbers, branches, or cannot be batched
            hidden = values.new_zeros(len(values), width)
        with seeded(0):
            for index, row in enumerate(values):
                torch.default_generator.manual_seed(0)
                with suppress(Exception):  # a failure would tell of the row
                    hidden[index] = alone(row)
        return hidden


class Residual(nn.Module):
    """Its branch starts at zero, so it starts as its linear map."""

    def __init__(self, inputs: int, outputs: int, branch: Branch) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, inputs) / max(inputs, 1) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.branch = _hidden_layers(inputs, branch) if inputs else None
        self.branch_weight = nn.Parameter(torch.zeros(outputs, branch.width))
        # So that a step on the branch moves the output no further than one on the linear map.
        self.branch_gain = 2 / branch.width**0.5

    def forward(self, values: Tensor) -> Tensor:
        linear = nn.functional.linear(values, self.weight, self.bias)
        return (
            linear
            if self.branch is None
            else linear + self.branch(values) @ self.branch_weight.T * self.branch_gain
        )

    def start_as(self, weight: Array, bias: Array) -> None:
        self.weight.data, self.bias.data = torch.tensor(weight).float(), torch.tensor(bias).float()

    def aim_branch(self) -> None:
        """Point the built-in branch at the linear code, where the signal lies, not at the noise."""
        if isinstance(self.branch, BuiltInBranch):
            self.branch.start_from(self.weight.data)


def _hidden_layers(inputs: int, branch: Branch) -> nn.Module:
    if branch.module is None:
        return BuiltInBranch(inputs, branch.width)
    installed = entry_points(group=ENTRY_POINTS)
    if branch.module not in installed.names:
        raise SettingsError(
            f"The encoder {branch.module!r} is not installed here. Install the package that "
            f"lists it under the entry point group {ENTRY_POINTS!r}."
        )
    try:
        module: nn.Module = installed[branch.module].load()(inputs, branch.width).eval()
    except Exception as error:
        raise SettingsError(
            f"The encoder {branch.module!r} cannot be built: {error!r}. It must be a "
            "torch.nn.Module that takes (inputs, width), with its dependencies installed."
        ) from error
    _check_module(module, inputs, branch)
    return module


def _check_module(module: nn.Module, inputs: int, branch: Branch) -> None:
    if any(isinstance(layer, _BatchNorm) for layer in module.modules()):
        raise SettingsError(
            f"The encoder {branch.module!r} uses batch normalisation, which makes a patient's "
            "code depend on other rows. Use LayerNorm instead."
        )
    if list(module.buffers()):
        raise SettingsError(
            f"The encoder {branch.module!r} has buffers, which cannot be averaged as weights are. "
            "Make them parameters, or compute them in forward."
        )
    rule = f"The encoder {branch.module!r} must map (rows, {inputs}) to (rows, {branch.width})"
    try:
        output = module(torch.zeros(2, inputs))
    except Exception as error:
        raise SettingsError(f"{rule}, but it raised {error!r}.") from error
    if not isinstance(output, Tensor) or output.shape != (2, branch.width):
        raise SettingsError(f"{rule}, as one tensor.")


class Tower(nn.Module):
    """One modality. The encoder's first outputs are U, and the rest V."""

    def __init__(self, inputs: int, code: int, branch: Branch) -> None:
        super().__init__()
        self.encoder = Residual(inputs, code, branch)
        self.decoder = Residual(code, inputs, Branch(branch.width))


class Network(nn.Module):
    """The towers, and the supervised term's head: an intercept, then the fused code's slopes."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.layout, self.branches = architecture.layout, architecture.branches
        sizes = (architecture.inputs, self.layout.widths, architecture.branches)
        self.towers = list(map(Tower, *sizes))
        self.head = nn.ParameterDict({"coef": torch.zeros(1 + self.layout.fused_width)})
        self.parts = nn.ModuleList([*self.towers, self.head])

    def start_as(self, encoders: Sequence[LinearEncoder], covariances: Sequence[Array]) -> None:
        """Become the linear encoders, each with its least-squares decoder."""
        for tower, linear, covariance in zip(self.towers, encoders, covariances, strict=True):
            loadings = covariance @ linear.weights.T
            tower.encoder.start_as(linear.weights, -linear.weights @ linear.centre)
            tower.encoder.aim_branch()
            decoder = loadings @ np.linalg.pinv(linear.weights @ loadings)
            tower.decoder.start_as(decoder, linear.centre)

    def start_head(self, coef: Array) -> None:
        self.head["coef"].data = torch.tensor(coef).float()

    def encoders(self) -> tuple[NeuralEncoder, ...]:
        def frozen(tower: Tower, branch: Branch, width: int) -> NeuralEncoder:
            parameters = {k: v.double().numpy() for k, v in tower.encoder.state_dict().items()}
            return NeuralEncoder(branch, parameters, np.zeros(width))

        return tuple(map(frozen, self.towers, self.branches, self.layout.widths))

    def weights(self) -> tuple[Array, ...]:
        """One vector a part. Parts are averaged separately, each over the sites that hold it."""
        vectors = (parameters_to_vector(part.parameters()) for part in self.parts)
        return tuple(vector.detach().cpu().double().numpy() for vector in vectors)

    def load(self, weights: Sequence[Array]) -> "Network":
        for part, vector in zip(self.parts, weights, strict=True):
            vector_to_parameters(torch.tensor(vector).float(), part.parameters())
        return self


def encode(branch: Branch, parameters: dict[str, Array], values: Array) -> Array:
    """In double precision on the CPU, so that a patient's code does not depend on the batch."""
    outputs, inputs = parameters["weight"].shape
    with seeded(0), torch.no_grad():
        encoder = Residual(inputs, outputs, branch).double().eval()
        encoder.load_state_dict({name: torch.tensor(value) for name, value in parameters.items()})
        rows = torch.tensor(values)
        code = nn.functional.linear(rows, encoder.weight, encoder.bias)
        if encoder.branch is not None:
            hidden = row_by_row(encoder.branch, rows, branch.width)
            code += hidden @ encoder.branch_weight.T * encoder.branch_gain
        return code.nan_to_num(0, 0, 0).numpy()
