"""Each row's gradient for the output layers: each encoder's, each decoder's, then the head.

A layer's gradient for a row is an outer product, so one backward pass gives all rows' as factors.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import torch
from msgspec import Struct
from torch import Tensor
from torch.nn import functional

from mosaic_shared.arrays import Array, Mask
from mosaic_shared.method.neural.network import Network, Residual, row_by_row
from mosaic_shared.method.neural.objective import RowObjective

# A row with a larger factor counts as zero, so that no product overflows.
GREATEST_FACTOR = 1e30


class RowGradients(Struct, frozen=True):
    slopes: list[Array]  # of the row's loss in each layer's outputs
    inputs: list[Array]  # of each layer, after a 1 for its bias
    codes: list[Array]  # each modality's presence, then its code

    @classmethod
    def of(
        cls,
        network: Network,
        objective: RowObjective,
        values: Sequence[Array],
        observed: Mask,
        target: Array,
    ) -> "RowGradients":
        """`network` is in double precision, and `target` is NaN in an unlabelled row."""
        blocks, present = list(map(torch.tensor, values)), torch.tensor(observed).double().T
        encoded = [_layer(t.encoder, x) for t, x in zip(network.towers, blocks, strict=True)]
        codes = [code * has[:, None] for (_, code), has in zip(encoded, present, strict=True)]
        decoded = [_layer(t.decoder, z) for t, z in zip(network.towers, codes, strict=True)]
        fused = _fused(network, codes, present)
        score = fused @ network.head["coef"][:, None]

        loss = objective.supervised * _deviance(score[:, 0], target, objective.binary)
        for m, (code, (_, rebuilt)) in enumerate(zip(codes, decoded, strict=True)):
            error = present[m] * (rebuilt - blocks[m]).square().sum(dim=1)
            loss = loss + float(objective.reconstruction[m]) * error
            loss = loss + (code @ torch.tensor(objective.orthogonality[m]) * code).sum(dim=1)
        shared = network.layout.shared
        for m, k in combinations(np.flatnonzero(shared).tolist(), 2):
            gap = (codes[m][:, : shared[m]] - codes[k][:, : shared[k]]).square().sum(dim=1)
            loss = loss + float(objective.alignment[m, k]) * present[m] * present[k] * gap

        inputs, outputs = zip(*encoded, *decoded, (fused, score), strict=True)
        slopes = torch.autograd.grad(loss.sum(), outputs)
        lifted = [torch.column_stack(pair) for pair in zip(present, codes, strict=True)]
        groups = [[t.detach().numpy() for t in group] for group in (slopes, inputs, lifted)]
        sound = np.all([(abs(a) < GREATEST_FACTOR).all(1) for g in groups for a in g], axis=0)
        return cls(*([np.where(sound[:, None], a, 0) for a in group] for group in groups))

    def lengths(self) -> Array:
        layers = zip(self.slopes, self.inputs, strict=True)
        return np.sqrt(np.sum([(s**2).sum(1) * (x**2).sum(1) for s, x in layers], axis=0))

    def moment_lengths(self) -> Array:
        return np.linalg.norm([(code**2).sum(axis=1) for code in self.codes], axis=0)

    def total(self, weight: Array) -> tuple[Array, ...]:
        return tuple(s.T * weight @ x for s, x in zip(self.slopes, self.inputs, strict=True))


@torch.no_grad()
def move_output_layers(network: Network, changes: Sequence[Array]) -> None:
    layers = [t.encoder for t in network.towers] + [t.decoder for t in network.towers]
    for layer, change in zip(layers, map(torch.tensor, changes[:-1]), strict=True):
        layer.bias.add_(change[:, 0])
        layer.branch_weight.add_(change[:, 1:])
    network.head["coef"].add_(torch.tensor(changes[-1][0]))


def _layer(layer: Residual, values: Tensor) -> tuple[Tensor, Tensor]:
    """The output layer's inputs, and the whole residual map's outputs."""
    hidden = values.new_zeros(len(values), layer.branch_weight.shape[1])
    if layer.branch is not None:
        hidden = layer.branch_gain * row_by_row(layer.branch, values, hidden.shape[1])
    outputs = functional.linear(values, layer.weight, layer.bias) + hidden @ layer.branch_weight.T
    return functional.pad(hidden, (1, 0), value=1), outputs


def _fused(network: Network, codes: list[Tensor], present: Tensor) -> Tensor:
    ranks, rank = network.layout.shared, network.layout.shared_rank
    shared = [functional.pad(z[:, :r], (0, rank - r)) for z, r in zip(codes, ranks, strict=True)]
    sharing = present.new_tensor(ranks).clamp(max=1) @ present
    mean = torch.stack(shared).sum(dim=0) / sharing.clamp(min=1)[:, None]
    specific = [z[:, r:] for z, r in zip(codes, ranks, strict=True)]
    return functional.pad(torch.hstack([mean, *specific]), (1, 0), value=1)


def _deviance(score: Tensor, target: Array, binary: bool) -> Tensor:
    known, wanted = torch.tensor(~np.isnan(target)), torch.tensor(np.nan_to_num(target))
    if binary:
        return known * 2 * (functional.softplus(score) - wanted * score)
    return known * (score - wanted).square()
