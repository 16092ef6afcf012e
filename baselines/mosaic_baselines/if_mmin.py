"""IF-MMIN (Zuo et al. 2023): imagine the missing embeddings, guided by invariant features.

Departures: MLP encoders of width 32, and five residual autoencoders of one hidden layer each. The
teacher trains on all labelled rows, zero-filled, with moment discrepancies over observed rows.
The student sees sub-masked rows. Imagination is scored on hidden slots, and invariance on slots
that the row has. The invariance weight is tuned over 1 and 100.
"""

import copy

import torch
from torch import Tensor, nn

from mosaic_baselines.layers import Encoders, masked_mean, mlp, sub_mask
from mosaic_baselines.task import Method, Predictor, Task
from mosaic_baselines.trainer import (
    WIDTH,
    Network,
    Problem,
    Rows,
    distil,
)

BLOCKS = 5
MOMENTS = 5
INVARIANCE = (1.0, 100.0)


def moment_discrepancy(features: Tensor, observed: Tensor) -> Tensor:
    """Central moment discrepancy, averaged over pairs of modalities with two rows or more."""
    count = observed.sum(0)
    weight = (observed / count.clamp(min=1))[..., None]
    moments = [(features * weight).sum(0)]
    centred = features - moments[0]
    power = centred * weight
    for _ in range(MOMENTS - 1):
        power = power * centred
        moments.append(power.sum(0))
    stacked = torch.stack(moments)
    gaps = (stacked[:, :, None] - stacked[:, None]).norm(dim=3).sum(0)
    return masked_mean(gaps, ((count[:, None] > 1) & (count > 1)).triu(1))


class Features(nn.Module):
    """Specific embeddings, and one invariant encoder applied to each of them."""

    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.encoders = Encoders(widths)
        self.invariant = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Sigmoid())  # CMD needs bounds

    def forward(self, x: Tensor, observed: Tensor) -> tuple[Tensor, Tensor]:
        specific = self.encoders(x, observed)
        return specific, self.invariant(specific) - 0.5


class Teacher(Network):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.features = Features(problem.widths)
        self.head = mlp(2 * len(problem.widths) * WIDTH, problem.outputs)

    def forward(self, x: Tensor, observed: Tensor) -> Tensor:
        return self.head(torch.cat(self.features(x, observed), 2).flatten(1))

    def loss(self, batch: Rows, epoch: int) -> Tensor:
        specific, invariant = self.features(batch.x, batch.observed)
        output = self.head(torch.cat([specific, invariant], 2).flatten(1))
        return self.problem.loss(output, batch.y) + moment_discrepancy(invariant, batch.observed)


class Student(Network):
    def __init__(self, teacher: Teacher, invariance: float, imagination: float = 1.0) -> None:
        super().__init__(teacher.problem)
        self.invariance, self.imagination = invariance, imagination
        self.teacher = copy.deepcopy(teacher.features).requires_grad_(False)
        self.features = copy.deepcopy(teacher.features)
        size = len(self.problem.widths) * WIDTH
        self.down = nn.ModuleList(nn.Linear(size, WIDTH) for _ in range(BLOCKS))
        self.up = nn.ModuleList(nn.Linear(WIDTH, size) for _ in range(BLOCKS))
        self.head = mlp(BLOCKS * WIDTH, self.problem.outputs)

    def imagine(self, specific: Tensor, invariant: Tensor) -> tuple[Tensor, Tensor]:
        """Return the imagined embeddings, and the codes with shape (n, BLOCKS, width)."""
        running, guide, codes = specific.flatten(1), invariant.flatten(1), []
        for down, up in zip(self.down, self.up, strict=True):
            codes.append(down(running + guide))
            running = running + up(codes[-1].relu())
        return running.view_as(specific), torch.stack(codes, 1)

    def forward(self, x: Tensor, observed: Tensor) -> Tensor:
        return self.head(self.imagine(*self.features(x, observed))[1].flatten(1))

    def loss(self, batch: Rows, epoch: int) -> Tensor:
        observed, visible = batch.observed, sub_mask(batch.observed)
        target, invariant_target = self.teacher.eval()(batch.x, observed)
        specific, invariant = self.features(batch.x, visible)
        imagined, codes = self.imagine(specific, invariant)
        imagination = masked_mean((imagined - target).square().mean(2), observed & ~visible)
        invariance = masked_mean((invariant - invariant_target).square().mean(2), observed)
        task = self.problem.loss(self.head(codes.flatten(1)), batch.y)
        return task + self.imagination * imagination + self.invariance * invariance


def fit(training: Task, validation: Task, seed: int) -> Predictor:
    return distil(
        lambda problem, _: Teacher(problem), Student, INVARIANCE, (training, validation), seed
    )


METHOD = Method(fit, sees="pooled rows", neural=True)
