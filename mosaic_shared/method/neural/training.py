"""A site's part in minimising the pooled Eq. (2.7)."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.lr_scheduler import LambdaLR

from mosaic_shared.arrays import Array
from mosaic_shared.errors import DivergenceError, SettingsError
from mosaic_shared.method.neural.losses import Batch, Terms, codes_of
from mosaic_shared.method.neural.network import Network
from mosaic_shared.method.neural.objective import LossSums
from mosaic_shared.study.settings import Settings

# Far beyond any sound value of a loss or a weight, and still within a sum's range.
DIVERGED = 1e4
# Adam moves every weight at one pace. That would shake linear maps that are nearly right, and
# let an encoder's branch learn its training rows by heart.
PACES = {"decoder.branch": 1.0, "encoder.branch": 0.33}
LINEAR_PACE = 0.1


def choose_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise SettingsError("device=cuda, but torch finds no CUDA device here. Use device=auto.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def check_bounded(values: Array) -> None:
    if not (np.abs(values) < DIVERGED).all():
        raise DivergenceError


@torch.no_grad()
def measure(network: Network, rows: Batch, settings: Settings) -> Iterator[LossSums]:
    """Sums for consecutive batches. Only the contrastive loss depends on their size."""
    network.eval()
    size = settings.neural.batch_size if settings.loss.align_by == "contrastive" else 8192
    for members in torch.split(torch.arange(len(rows)), size):
        batch = rows.take(members)
        yield Terms.of(network, batch, settings).sums(batch)


@dataclass
class LocalObjective:
    """The site's share of the pooled objective, around the weights of the last measurement.

    Eq. (2.5) concerns the pooled second moment. A site that whitened its own rows would erase
    real differences between hospitals, so it adds to the pooled moment only the change in its
    own. It takes that change as a mean, as if every site moved alike: as a share of the pooled
    sum, each site would try to mend the whole error alone, and their average would overshoot.
    """

    network: Network
    rows: Batch
    pooled: LossSums
    measured: Network  # as it was when `pooled` was measured
    settings: Settings

    def __post_init__(self) -> None:
        tensor = self.rows.observed.new_tensor
        self.own_rows = torch.cat([self.rows.observed.sum(dim=0), self.rows.labelled.sum()[None]])
        self.shares = self.own_rows / tensor(self.pooled.part_rows).clamp(min=1)
        self.per_pair = tensor(self.pooled.per_pair(self.network.layout))
        self.per_modality = tensor(self.pooled.per_modality)
        self.excess = [tensor(excess) for excess in self.pooled.excess_moments()]
        with torch.no_grad():
            self.start = codes_of(self.measured.eval(), self.rows)

    def __call__(self, members: Tensor) -> Tensor:
        terms = Terms.of(self.network, self.rows.take(members), self.settings)
        scale = len(self.rows) / len(members)
        per_row = scale / self.own_rows.clamp(min=1)
        distances = []
        for modality, (moment, excess) in enumerate(zip(terms.moments, self.excess, strict=True)):
            start = self.start[modality][members]
            change = per_row[modality] * (moment - start.T @ start)
            distances.append((excess + change).square().sum())
        orthogonality = (self.shares[:-1] * torch.stack(distances)).mean()
        weights = self.settings.loss
        return weights.orthogonality * orthogonality + scale * (
            weights.alignment * (self.per_pair * terms.alignment).sum()
            + weights.reconstruction * self.per_modality @ terms.reconstruction
            + weights.supervised * terms.deviance / max(self.pooled.labelled, 1)
        )


def _optimiser(network: Network, name: str, rate: float) -> torch.optim.Optimizer:
    if name == "sgd":
        return torch.optim.SGD(network.parameters(), rate)
    paced = defaultdict(list)
    for key, value in network.named_parameters():
        paced[next((PACES[part] for part in PACES if part in key), LINEAR_PACE)].append(value)
    groups: list[dict[str, Any]] = [{"params": v, "lr": rate * pace} for pace, v in paced.items()]
    return torch.optim.Adam(groups, rate, fused=True)


def train(objective: LocalObjective, learning_rate: float) -> tuple[Array, ...]:
    """Take the local steps. Returns each part's change, times the site's rows for that part."""
    network, before = objective.network.train(), objective.network.weights()
    settings = objective.settings.neural
    optimiser = _optimiser(network, settings.optimiser, learning_rate)
    # A fresh optimiser's first steps are wild, and its last ones leave their noise in the average.
    steps, ramp = settings.local_steps, max(settings.local_steps // 4, 1)
    schedule = LambdaLR(optimiser, lambda step: min(step + 1, steps - step, ramp) / ramp)
    # Scaled by N_l / n_l here and averaged by n_l later, the shares add up to the pooled gradient.
    boosts = [1 / share if share else 0.0 for share in objective.shares.tolist()]
    for _ in range(steps):
        optimiser.zero_grad()
        members = torch.randperm(len(objective.rows))[: settings.batch_size]
        torch.autograd.backward(objective(members))
        for part, boost in zip(network.parts, boosts, strict=True):
            for parameter in part.parameters():
                if parameter.grad is not None:
                    parameter.grad *= boost
        optimiser.step()
        schedule.step()
    changes = [after - start for after, start in zip(network.weights(), before, strict=True)]
    check_bounded(np.concatenate(changes))
    return tuple(c * rows for c, rows in zip(changes, objective.own_rows.tolist(), strict=True))
