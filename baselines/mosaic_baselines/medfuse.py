"""MedFuse (Hayat et al. 2022): an LSTM reads the observed modalities as a short sequence.

Departures: MLP encoders of width 32, and any number of modalities, none of them always present.
They are packed in a fixed order with a learned modality embedding. Each encoder is pretrained on
the labelled rows that have it, side by side and under one stopping rule.
"""

import copy

import torch
from torch import Tensor, nn

from mosaic_baselines.layers import Each, Encoders
from mosaic_baselines.task import Method, Predictor, Task
from mosaic_baselines.trainer import (
    MAX_STEPS,
    RATES,
    WIDTH,
    Network,
    Problem,
    Rows,
    predictor,
    seeded,
    train,
    tune,
)


class Unimodal(Network):
    """Each encoder under its own head. They share no weight; only validation averages them."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.encoders = Encoders(problem.widths)
        self.heads = Each(len(problem.widths), WIDTH, problem.outputs)

    def forward(self, x: Tensor, observed: Tensor) -> Tensor:
        each = self.heads(self.encoders(x, observed)) * observed[..., None]
        return each.sum(1) / observed.sum(1, keepdim=True).clamp(min=1)

    def loss(self, batch: Rows, epoch: int) -> Tensor:
        each = self.heads(self.encoders(batch.x, batch.observed))
        y = batch.y[:, None].expand_as(batch.observed)
        return self.problem.loss(each[batch.observed], y[batch.observed])


class MedFuse(Network):
    def __init__(self, problem: Problem, encoders: Encoders) -> None:
        super().__init__(problem)
        self.encoders = copy.deepcopy(encoders)
        self.kind = nn.Parameter(0.1 * torch.randn(len(problem.widths), WIDTH))
        self.lstm = nn.LSTM(WIDTH, WIDTH, batch_first=True)
        self.head = nn.Linear(WIDTH, problem.outputs)
        with torch.no_grad():  # an open forget gate, so that early modalities reach the end
            self.lstm.get_parameter("bias_hh_l0")[WIDTH : 2 * WIDTH] = 2.0

    def forward(self, x: Tensor, observed: Tensor) -> Tensor:
        tokens = self.encoders(x, observed) + self.kind
        order = (~observed).int().argsort(dim=1, stable=True)
        states, _ = self.lstm(tokens.gather(1, order[..., None].expand_as(tokens)))
        length = observed.sum(1)
        return self.head(states[torch.arange(len(x)), length - 1] * (length > 0)[:, None])


def fit(training: Task, validation: Task, seed: int) -> Predictor:
    problem = Problem.of(training)
    rows, held_out = problem.rows(training), problem.rows(validation)
    with seeded(seed):
        unimodal = Unimodal(problem)
        train(unimodal, rows, held_out, steps=MAX_STEPS // 2)

    def fine_tune(rate: float) -> tuple[Network, float]:
        network = MedFuse(problem, unimodal.encoders)
        return network, train(network, rows, held_out, rate)

    return predictor(tune(fine_tune, RATES, seed))


METHOD = Method(fit, sees="pooled rows", neural=True)
