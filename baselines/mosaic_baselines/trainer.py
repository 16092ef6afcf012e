"""The one trainer, stopping rule and tuning budget that the comparison methods share.

`train` is `early_stop` over pooled `descend` steps. A federated loop gives `early_stop` its own
round instead, and calls `descend` at each site.
"""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mosaic_baselines.task import Predictor, Task, TaskFamily
from mosaic_shared.arrays import Array

CANDIDATES = 2  # settings that any method may try
RATES = (1e-2, 3e-3)  # the candidates of a method with no setting of its own
RATE = 5e-3  # the rate of a method that spends its candidates on something else
WIDTH = 32
BATCH = 128
DECAY = 0.1
MAX_STEPS = 250
PATIENCE = 5  # validation checks without a new best
CHUNK = 1024  # rows scored at once

Setting = TypeVar("Setting")
Teacher = TypeVar("Teacher", bound="Network")
Fitted = TypeVar("Fitted")


@dataclass(frozen=True)
class Rows:
    x: Tensor  # (n, all columns), zero where absent
    observed: Tensor  # (n, L)
    y: Tensor  # (n,), on the scale of the loss

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Tensor | slice) -> "Rows":
        return Rows(self.x[rows], self.observed[rows], self.y[rows])


@dataclass(frozen=True)
class Problem:
    """A task's shapes, link and loss. A network's zero output predicts the training mean."""

    widths: tuple[int, ...]
    family: TaskFamily
    offset: Tensor  # (outputs,), on the scale of the link
    scale: float  # of a continuous outcome

    @classmethod
    def of(cls, task: Task) -> Self:
        if not len(task):
            raise ValueError("There are no labelled rows to train on.")
        y, scale = task.y, 1.0
        match task.family:
            case "gaussian":
                offset, scale = [y.mean()], float(y.std()) or 1.0
            case "binomial":
                offset = [np.log((y.sum() + 0.5) / (len(y) - y.sum() + 0.5))]
            case "poisson":
                offset = [np.log((y.sum() + 0.5) / len(y))]
            case "multiclass":
                offset = list(np.log(np.bincount(y.astype(int), minlength=task.classes) + 0.5))
        widths = tuple(block.shape[1] for block in task.x)
        return cls(widths, task.family, torch.tensor(offset, dtype=torch.float64), scale)

    @property
    def outputs(self) -> int:
        return len(self.offset)

    def inputs(self, task: Task) -> Rows:
        """Convert a task without reading its outcome or its absent blocks."""
        x = np.hstack([np.where(task.observed[:, [m]], x, 0) for m, x in enumerate(task.x)])
        observed = torch.tensor(np.ascontiguousarray(task.observed))
        return Rows(torch.tensor(x, dtype=torch.float32), observed, torch.zeros(len(x)))

    def rows(self, task: Task) -> Rows:
        y = (task.y - float(self.offset)) / self.scale if self.family == "gaussian" else task.y
        return replace(self.inputs(task), y=torch.from_numpy(y.astype(np.float32)))

    def loss(self, output: Tensor, y: Tensor) -> Tensor:
        """Squared error, cross-entropy or half the Poisson deviance over the training mean."""
        if self.family == "gaussian":
            return F.mse_loss(output[:, 0], y)
        eta = output + self.offset.float()
        if self.family == "multiclass":
            return F.cross_entropy(eta, y.long())
        if self.family == "binomial":
            return F.binary_cross_entropy_with_logits(eta[:, 0], y)
        deviance = eta[:, 0].exp() - y - y * eta[:, 0] + torch.xlogy(y, y)
        return deviance.mean() / math.exp(float(self.offset))

    def mean(self, output: Tensor) -> Array:
        eta = output.double() * self.scale + self.offset
        if self.family == "multiclass":
            return eta.softmax(1).numpy()
        if self.family == "binomial":
            return eta[:, 0].sigmoid().numpy()
        return (eta.exp() if self.family == "poisson" else eta)[:, 0].numpy()


class Network(nn.Module):
    """`forward(x, observed)` gives (n, outputs). Override `loss` to add a method's own terms."""

    def __init__(self, problem: Problem) -> None:
        super().__init__()
        self.problem = problem

    def loss(self, batch: Rows, epoch: int) -> Tensor:
        return self.problem.loss(self(batch.x, batch.observed), batch.y)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Run on one thread from `seed`, and put the caller's threads and generator back."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)


def batches(rows: Rows, size: int = BATCH) -> Iterator[tuple[Rows, int]]:
    """Yield shuffled batches of near-equal size, each with its epoch, without end."""
    epoch = 0
    while True:
        for index in torch.randperm(len(rows)).tensor_split(math.ceil(len(rows) / size)):
            yield rows.take(index), epoch
        epoch += 1


def adam(network: nn.Module, rate: float) -> torch.optim.Optimizer:
    free = [weight for weight in network.parameters() if weight.requires_grad]
    return torch.optim.AdamW(free, rate, weight_decay=DECAY, fused=True)


def descend(
    network: Network,
    optimiser: torch.optim.Optimizer,
    stream: Iterator[tuple[Rows, int]],
    steps: int,
    penalty: Callable[[], Tensor] | None = None,
) -> None:
    network.train()
    for batch, epoch in islice(stream, steps):
        optimiser.zero_grad()
        loss = network.loss(batch, epoch)
        torch.autograd.backward(loss if penalty is None else loss + penalty())
        optimiser.step()


@torch.no_grad()
def outputs(network: Network, rows: Rows) -> Tensor:
    network.eval()
    chunks = zip(torch.split(rows.x, CHUNK), torch.split(rows.observed, CHUNK), strict=True)
    return torch.cat([network(x, observed) for x, observed in chunks])


def validation_loss(network: Network, rows: Rows) -> float:
    loss = float(network.problem.loss(outputs(network, rows), rows.y))
    return loss if math.isfinite(loss) else math.inf


def early_stop(
    network: Network, advance: Callable[[], None], validation: Rows, rounds: int
) -> float:
    """Call `advance` until validation stalls. Keep the best weights, and return their loss."""
    if not len(validation):
        raise ValueError("Early stopping needs at least one validation row.")
    best, state, stale = math.inf, copy.deepcopy(network.state_dict()), 0
    for _ in range(rounds):
        advance()
        if (loss := validation_loss(network, validation)) < best:
            best, stale = loss, 0
            state = {name: value.clone() for name, value in network.state_dict().items()}
        elif (stale := stale + 1) == PATIENCE:
            break
    network.load_state_dict(state)
    network.eval()
    return best


def train(
    network: Network, rows: Rows, validation: Rows, rate: float = RATE, steps: int = MAX_STEPS
) -> float:
    """Fit on pooled rows, checking about once an epoch. Return the best validation loss."""
    optimiser, stream = adam(network, rate), batches(rows)
    between = min(max(math.ceil(len(rows) / BATCH), 5), 25)
    return early_stop(
        network, lambda: descend(network, optimiser, stream, between), validation, steps // between
    )


def tune(
    fit: Callable[[Setting], tuple[Fitted, float]],
    settings: Sequence[Setting],
    seed: int,
    candidates: int = CANDIDATES,
) -> Fitted:
    """Fit the first `candidates` settings from one seed, and keep the least validation loss."""
    fits = []
    for setting in settings[:candidates]:
        with seeded(seed):
            fits.append(fit(setting))
    fitted, loss = min(fits, key=lambda pair: pair[1])
    if not math.isfinite(loss):
        raise FloatingPointError("No candidate reached a finite validation loss.")
    return fitted


def predictor(network: Network) -> Predictor:
    def predict(task: Task) -> Array:
        with seeded(0):
            return network.problem.mean(outputs(network, network.problem.inputs(task)))

    return predict


def tune_rate(
    build: Callable[[Problem, Rows], Network], training: Task, validation: Task, seed: int
) -> Predictor:
    """The whole fit of a one-stage method whose only setting is the rate."""
    problem = Problem.of(training)
    rows, held_out = problem.rows(training), problem.rows(validation)

    def fit(rate: float) -> tuple[Network, float]:
        network = build(problem, rows)
        return network, train(network, rows, held_out, rate)

    return predictor(tune(fit, RATES, seed))


def distil(
    teacher_of: Callable[[Problem, Rows], Teacher],
    student_of: Callable[[Teacher, float], Network],
    settings: Sequence[float],
    tasks: tuple[Task, Task],
    seed: int,
) -> Predictor:
    """The whole fit of a method that trains a teacher, and then a student for each setting."""
    problem = Problem.of(tasks[0])
    rows, held_out = map(problem.rows, tasks)
    with seeded(seed):
        teacher = teacher_of(problem, rows)
        train(teacher, rows, held_out, steps=MAX_STEPS // 2)

    def teach(setting: float) -> tuple[Network, float]:
        student = student_of(teacher, setting)
        return student, train(student, rows, held_out)

    return predictor(tune(teach, settings, seed))
