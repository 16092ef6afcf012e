"""FedAvg (McMahan et al. 2017) and FedProx (Li et al. 2020) on one zero-filled MLP."""

import copy
import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

from mosaic_baselines import trainer
from mosaic_baselines.layers import DROPOUT
from mosaic_baselines.task import Method, Predictor, Task
from mosaic_baselines.trainer import RATE, RATES, WIDTH, Network, Problem, Rows

LOCAL_STEPS = 5
SITES_A_ROUND = 10
PROXIMAL_WEIGHTS = (0.01, 1.0)


class ZeroFilled(Network):
    """A residual MLP on the zero-filled blocks, with the modality flags appended."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.stem = nn.Linear(sum(problem.widths) + len(problem.widths), 2 * WIDTH)
        self.hidden = nn.Linear(2 * WIDTH, 2 * WIDTH)
        self.head = nn.Sequential(nn.Dropout(DROPOUT), nn.Linear(2 * WIDTH, problem.outputs))

    def forward(self, x: Tensor, observed: Tensor) -> Tensor:
        h = self.stem(torch.cat([x, observed], dim=1))
        return self.head(h + self.hidden(h.relu()))


class Site:
    """A site's rows, with its copy of the network and its optimiser, which never leaves it."""

    def __init__(
        self, network: Network, rows: Rows, optimiser: Callable[[Network], torch.optim.Optimizer]
    ) -> None:
        self.network, self.size = copy.deepcopy(network), len(rows)
        self.optimiser, self.stream = optimiser(self.network), trainer.batches(rows)

    def update(self, start: Tensor, steps: int, mu: float) -> Tensor:
        """Descend from the global weights, adding `mu (w - start)` to each gradient."""

        def proximal() -> Tensor:
            return mu / 2 * (_weights(self.network) - start).square().sum()

        _load(self.network, start)
        trainer.descend(self.network, self.optimiser, self.stream, steps, proximal if mu else None)
        return _weights(self.network).detach()


def average_round(network: Network, sites: Sequence[Site], steps: int, mu: float) -> None:
    """Replace the weights by the row-weighted mean of a sample of sites' updates."""
    chosen = [sites[index] for index in torch.randperm(len(sites))[:SITES_A_ROUND].tolist()]
    start = _weights(network).detach()
    sizes = torch.tensor([float(site.size) for site in chosen])
    updates = torch.stack([site.update(start, steps, mu) for site in chosen])
    _load(network, sizes / sizes.sum() @ updates)


def fit_federated(
    train: Task, validation: Task, seed: int, settings: Sequence[tuple[float, float]]
) -> Predictor:
    """Tune over `settings`, each a rate and a mu. A site takes as many steps as a pooled fit."""
    problem = Problem.of(train)
    held_out = problem.rows(validation)
    local = [problem.rows(train.take(train.site == site)) for site in np.unique(train.site)]
    between = min(math.ceil(len(train) / trainer.BATCH / LOCAL_STEPS), 5)

    def fit(setting: tuple[float, float]) -> tuple[Network, float]:
        rate, mu = setting
        network = ZeroFilled(problem)
        sites = [Site(network, rows, lambda own: trainer.adam(own, rate)) for rows in local]

        def advance() -> None:
            for _ in range(between):
                average_round(network, sites, LOCAL_STEPS, mu)

        checks = trainer.MAX_STEPS // (LOCAL_STEPS * between)
        return network, trainer.early_stop(network, advance, held_out, checks)

    return trainer.predictor(trainer.tune(fit, settings, seed))


def fit_fedavg(train: Task, validation: Task, seed: int) -> Predictor:
    return fit_federated(train, validation, seed, [(rate, 0.0) for rate in RATES])


def fit_fedprox(train: Task, validation: Task, seed: int) -> Predictor:
    return fit_federated(train, validation, seed, [(RATE, mu) for mu in PROXIMAL_WEIGHTS])


def _weights(network: Network) -> Tensor:
    return parameters_to_vector(network.parameters())


@torch.no_grad()
def _load(network: Network, vector: Tensor) -> None:
    """Copy in place: torch's `vector_to_parameters` would alias the vector."""
    weights = list(network.parameters())
    for weight, part in zip(
        weights, vector.split_with_sizes([w.numel() for w in weights]), strict=True
    ):
        weight.copy_(part.view_as(weight))


FEDAVG = Method(fit_fedavg, sees="averaged weights", neural=True)
FEDPROX = Method(fit_fedprox, sees="averaged weights", neural=True)
