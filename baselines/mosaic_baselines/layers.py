"""Layers and masks that the neural methods share. Embeddings have shape (n, L, width)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mosaic_baselines.trainer import WIDTH

DROPOUT = 0.1


class Stems(nn.Module):
    """One linear map a modality, from that modality's own columns."""

    def __init__(self, widths: tuple[int, ...], width: int = WIDTH) -> None:
        super().__init__()
        self.widths = list(widths)
        self.maps = nn.ModuleList(nn.Linear(columns, width) for columns in widths)

    def forward(self, x: Tensor) -> Tensor:
        blocks = torch.split(x, self.widths, dim=1)
        return torch.stack([stem(b) for stem, b in zip(self.maps, blocks, strict=True)], dim=1)


class Each(nn.Module):
    """One linear map a modality, all of one shape and applied in one product."""

    def __init__(self, modalities: int, inputs: int = WIDTH, outputs: int = WIDTH) -> None:
        super().__init__()
        bound = inputs**-0.5
        self.weight = nn.Parameter(torch.empty(modalities, inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(modalities, 1, outputs))

    def forward(self, h: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, h.transpose(0, 1), self.weight).transpose(0, 1)


class Encoders(nn.Module):
    """One small residual MLP a modality. A modality that is not `observed` embeds as zero."""

    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.stems, self.hidden = Stems(widths), Each(len(widths))

    def forward(self, x: Tensor, observed: Tensor) -> Tensor:
        h = self.stems(x)
        h = h + self.hidden(h.relu())
        if self.training:
            h = h * ((torch.rand_like(h) > DROPOUT) / (1 - DROPOUT))
        return h * observed[..., None]


class Attention(nn.Module):
    """A pre-norm transformer layer over (n, tokens, width)."""

    def __init__(self, heads: int, width: int = WIDTH) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.feed = nn.Sequential(nn.LayerNorm(width), mlp(width, width, width))

    def forward(self, tokens: Tensor, allowed: Tensor | None = None) -> Tensor:
        q, k, v = self.project(tokens).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(q, k, v, allowed)
        tokens = tokens + self.merge(attended.transpose(1, 2).flatten(2))
        return tokens + self.feed(tokens)


def mlp(inputs: int, outputs: int, hidden: int = WIDTH) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


def sub_mask(observed: Tensor) -> Tensor:
    """Return what stays visible after hiding a random proper subset of each row's modalities.

    Half the rows hide nothing, or the patterns met at test time would seldom be trained on.
    """
    draw = torch.rand(observed.shape) * observed
    keep = (draw > 0.5) | (draw == draw.amax(1, keepdim=True))
    return observed & (keep | (torch.rand(len(observed), 1) < 0.5))


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Average `values` where `mask`, of the same shape, holds. An empty average is zero."""
    return (values * mask).sum() / mask.sum().clamp(min=1)
