"""The terms of Eqs. (2.4) to (2.6), summed over a batch of rows."""

from itertools import combinations

import numpy as np
import torch
from msgspec import Struct
from torch import Tensor
from torch.nn import functional

from mosaic_shared.method.features import Features
from mosaic_shared.method.neural.network import Network
from mosaic_shared.method.neural.objective import LossSums
from mosaic_shared.method.outcome import Outcome
from mosaic_shared.method.representation import where_observed
from mosaic_shared.method.symmetric import Symmetric
from mosaic_shared.study.rows import Rows
from mosaic_shared.study.settings import Settings


class Batch(Struct, frozen=True):
    """What is unobserved or unlabelled is zero, in its values and in its flag."""

    values: list[Tensor]
    observed: Tensor
    target: Tensor
    labelled: Tensor
    binary: bool

    @classmethod
    def of(
        cls, rows: Rows, features: tuple[Features, ...], outcome: Outcome, device: torch.device
    ) -> "Batch":
        def tensor(array: object) -> Tensor:
            return torch.tensor(array, dtype=torch.float32, device=device)

        return cls(
            [tensor(where_observed(rows, m, each.values)) for m, each in enumerate(features)],
            tensor(rows.observed),
            tensor(
                np.zeros(len(rows))
                if outcome.classes
                else np.nan_to_num(outcome.target(rows.outcome))
            ),
            tensor(~np.isnan(rows.outcome)),
            outcome.family_name == "binomial",
        )

    def __len__(self) -> int:
        return len(self.observed)

    def take(self, rows: Tensor) -> "Batch":
        values = [block[rows] for block in self.values]
        return Batch(
            values, self.observed[rows], self.target[rows], self.labelled[rows], self.binary
        )


def codes_of(network: Network, batch: Batch) -> list[Tensor]:
    return [
        tower.encoder(values) * present[:, None]
        for tower, values, present in zip(
            network.towers, batch.values, batch.observed.T, strict=True
        )
    ]


class Terms(Struct, frozen=True):
    alignment: Tensor
    moments: list[Tensor]
    reconstruction: Tensor
    deviance: Tensor

    @classmethod
    def of(cls, network: Network, batch: Batch, settings: Settings) -> "Terms":
        codes, layout, loss = codes_of(network, batch), network.layout, settings.loss
        shared = torch.stack(
            [
                functional.pad(code[:, :rank], (0, layout.shared_rank - rank))
                for code, rank in zip(codes, layout.shared, strict=True)
            ]
        )
        sharing = batch.observed * batch.observed.new_tensor(layout.shared).clamp(max=1)
        errors = [
            (tower.decoder(code) - values).square().sum(dim=1)
            for tower, code, values in zip(network.towers, codes, batch.values, strict=True)
        ]
        deviance = batch.target.new_zeros(())
        if loss.supervised:
            specific = [code[:, rank:] for code, rank in zip(codes, layout.shared, strict=True)]
            mean_shared = shared.sum(dim=0) / sharing.sum(dim=1, keepdim=True).clamp(min=1)
            coef = network.head["coef"]
            deviance = _deviance(batch, coef[0] + torch.hstack([mean_shared, *specific]) @ coef[1:])
        return cls(
            _contrastive(shared, sharing, loss.temperature)
            if loss.align_by == "contrastive"
            else _squared(shared, sharing),
            [code.T @ code for code in codes],
            (torch.stack(errors) * batch.observed.T).sum(dim=1),
            deviance,
        )

    def sums(self, batch: Batch) -> LossSums:
        def array(tensor: Tensor) -> np.ndarray:
            return tensor.cpu().double().numpy()

        return LossSums(
            array(batch.observed.T @ batch.observed),
            float(batch.labelled.sum()),
            array(self.alignment),
            tuple(Symmetric.of(array(moment)) for moment in self.moments),
            array(self.reconstruction),
            float(self.deviance),
        )


def _squared(shared: Tensor, sharing: Tensor) -> Tensor:
    """Σ_i m_l m_k ‖u_l − u_k‖² for every pair at once. `shared` is (modalities, rows, rank)."""
    lengths, flat = shared.square().sum(dim=2) @ sharing, shared.flatten(1)
    return lengths + lengths.T - 2 * flat @ flat.T


def _contrastive(shared: Tensor, sharing: Tensor, temperature: float) -> Tensor:
    """InfoNCE both ways: a subject's two codes should be nearer than others' in the batch."""
    sums = shared.new_zeros(len(shared), len(shared))
    for left, right in combinations(range(len(shared)), 2):
        both = (sharing[:, left] * sharing[:, right]).bool()
        first, second = shared[left, both], shared[right, both]
        distances = first.square().sum(1)[:, None] + second.square().sum(1) - 2 * first @ second.T
        nearness = -distances / temperature
        sums[left, right] = -(nearness.log_softmax(0) + nearness.log_softmax(1)).trace() / 2
    return sums


def _deviance(batch: Batch, score: Tensor) -> Tensor:
    if batch.binary:
        return 2 * (functional.softplus(score) - batch.target * score) @ batch.labelled
    return (score - batch.target).square() @ batch.labelled
