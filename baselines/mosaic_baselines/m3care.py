"""M3Care (Zhang et al. 2022): a missing modality's embedding is filled from similar subjects.

Departures: MLP encoders of width 32. The adjacency masks donors only and its rows sum to one;
the original's mask leaves a subject who lacks the modality with no neighbour. Donors are a
bounded sample of training rows, fixed at prediction, so test rows never influence one another;
they also set the kernels' normalisation and bandwidths. The threshold starts at 0.5 and learns
through a straight-through gradient. The second graph convolution reads the donors' own graph.
"""

import torch
from torch import Tensor, nn

from mosaic_baselines.layers import Attention, Each, Encoders, mlp
from mosaic_baselines.task import Method, Predictor, Task
from mosaic_baselines.trainer import WIDTH, Network, Problem, Rows, tune_rate

BANK = 64  # donors at prediction
BATCH_DONORS = 32  # donors in a training step
STABILITY = 1e-7


def choose_donors(observed: Tensor, size: int) -> Tensor:
    """Sample rows so that each modality, however rare, has its share of donors."""
    order = torch.randperm(len(observed))
    seen = observed[order]
    turn = torch.where(seen, seen.cumsum(0), len(seen) + 1).amin(1)
    return order[turn.argsort(stable=True)[:size]]


def kernel(h: Tensor, donors: Tensor, has: Tensor) -> Tensor:
    """Mean of three Gaussian kernels, (L, n, donors), standardised by the donors that `has`."""
    with torch.no_grad():
        weight = (has / has.sum(0).clamp(min=1))[..., None]
        centre = (donors * weight).sum(0)
        variance = ((donors - centre).square() * weight).sum(0) + 1e-3
        # The mean squared distance is 2 * WIDTH, so `wide` has twice that as its bandwidth.
        scale = (4 * WIDTH * variance).rsqrt()
    a, b = ((h - centre) * scale).transpose(0, 1), ((donors - centre) * scale).permute(1, 2, 0)
    norms = a.square().sum(2, keepdim=True) + b.square().sum(1, keepdim=True)
    wide = torch.baddbmm(norms, a, b, beta=-1, alpha=2).clamp(-20, 0).exp()
    middle = wide * wide
    return (wide + middle + middle * middle) / 3


class M3Care(Network):
    def __init__(self, problem: Problem, rows: Rows) -> None:
        super().__init__(problem)
        count = len(problem.widths)
        self.bank = rows.take(choose_donors(rows.observed, BANK))
        self.encoders = Encoders(problem.widths)
        self.phi = nn.Sequential(Each(count), nn.ReLU(), Each(count), nn.ReLU(), Each(count))
        self.floor = nn.Parameter(torch.zeros(count, 1, 1))
        self.threshold = nn.Parameter(torch.zeros(()))
        self.first, self.second = Each(count), Each(count)
        self.gate = Each(count, 2 * WIDTH, 1)
        self.kind = nn.Parameter(0.1 * torch.randn(count, WIDTH))
        self.transformer = nn.Sequential(Attention(4), Attention(1))
        self.head = mlp(count * WIDTH, problem.outputs)

    def neighbours(self, h: Tensor, deep: Tensor, observed: Tensor, donors: Tensor) -> Tensor:
        """Estimate every embedding from the rows `donors`. No row is its own donor."""
        has, floor = observed[donors], self.floor.sigmoid()
        each = ((1 - floor) * kernel(deep, deep[donors], has) + floor) * kernel(h, h[donors], has)
        shared = observed.T.float()[:, :, None] * has.T.float()[:, None]
        similarity = (each * shared).sum(0) / shared.sum(0).clamp(min=1)
        soft = (10 * (similarity - self.threshold.sigmoid())).sigmoid()
        kept = (soft > 0.5).float() + soft - soft.detach()
        other = torch.arange(len(h))[:, None] != donors
        adjacency = (similarity * kept * other) * has.T.float()[:, None]
        total = adjacency.sum(2, keepdim=True)
        adjacency = adjacency / torch.where(total > 0, total, 1)
        hop = (adjacency[:, donors] @ self.first(h[donors]).transpose(0, 1)).relu()
        return (adjacency @ self.second(hop.transpose(0, 1)).transpose(0, 1)).transpose(0, 1)

    def fill(self, x: Tensor, observed: Tensor) -> tuple[Tensor, Tensor]:
        """Return the filled embeddings and the stability term."""
        n = len(x)
        if self.training:
            donors = choose_donors(observed, BATCH_DONORS)
        else:
            x, observed = torch.cat([x, self.bank.x]), torch.cat([observed, self.bank.observed])
            donors = torch.arange(n, len(x))
        h = self.encoders(x, observed)
        deep = self.phi(h) * observed[..., None]
        estimate = self.neighbours(h, deep, observed, donors)
        own = self.gate(torch.cat([h, estimate], 2)).sigmoid() * observed[..., None]
        gap = deep.norm(dim=(0, 2)) - h.norm(dim=(0, 2))
        return torch.lerp(estimate, h, own)[:n], gap.abs().sum()

    def read(self, filled: Tensor) -> Tensor:
        return self.head(self.transformer(filled + self.kind).flatten(1))

    def forward(self, x: Tensor, observed: Tensor) -> Tensor:
        return self.read(self.fill(x, observed)[0])

    def loss(self, batch: Rows, epoch: int) -> Tensor:
        filled, stability = self.fill(batch.x, batch.observed)
        return self.problem.loss(self.read(filled), batch.y) + STABILITY * stability


def fit(training: Task, validation: Task, seed: int) -> Predictor:
    return tune_rate(M3Care, training, validation, seed)


METHOD = Method(fit, sees="pooled rows", neural=True)
