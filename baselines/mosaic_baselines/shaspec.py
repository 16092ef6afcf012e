"""ShaSpec (Wang et al. 2023): shared and specific features; the shared fill a missing slot.

Departures: MLP encoders of width 32, with a linear stem a modality before the tied encoder. The
two auxiliary losses read observed modalities only, and alignment is the mean over a ring of each
row's own modalities. A missing slot holds the mean of the shared features, not the first of them.
Training warms up on the natural masks, not on complete rows, and then sub-masks.
"""

import torch
from torch import Tensor, nn

from mosaic_baselines.layers import Encoders, Stems, masked_mean, mlp, sub_mask
from mosaic_baselines.task import Method, Predictor, Task
from mosaic_baselines.trainer import WIDTH, Network, Problem, Rows, tune_rate

ALIGNMENT = 0.1
CLASSIFICATION = 0.02
WARM_UP = 2  # epochs


def ring_gap(shared: Tensor, observed: Tensor) -> Tensor:
    """Mean absolute difference between each observed modality and the row's next one."""
    place = torch.arange(observed.shape[1])
    ahead = (place - place[:, None] - 1) % len(place)
    following = torch.where(observed[:, None], ahead, len(place)).argmin(2)
    gap = shared - shared.gather(1, following[..., None].expand_as(shared))
    return masked_mean(gap.abs().mean(2), observed & (following != place))


class ShaSpec(Network):
    def __init__(self, problem: Problem, alignment: float = ALIGNMENT) -> None:
        super().__init__(problem)
        count, self.alignment = len(problem.widths), alignment
        self.shared = nn.Sequential(Stems(problem.widths), mlp(WIDTH, WIDTH))
        self.specific = Encoders(problem.widths)
        self.compose = nn.Linear(2 * WIDTH, WIDTH)
        self.classifier = nn.Linear(WIDTH, count)
        self.head = mlp(count * WIDTH, problem.outputs)

    def slots(self, shared: Tensor, specific: Tensor, observed: Tensor) -> Tensor:
        seen = observed[..., None]
        mean = (shared * seen).sum(1, keepdim=True) / seen.sum(1, keepdim=True).clamp(min=1)
        return torch.where(seen, shared + self.compose(torch.cat([shared, specific], 2)), mean)

    def forward(self, x: Tensor, observed: Tensor) -> Tensor:
        slots = self.slots(self.shared(x), self.specific(x, observed), observed)
        return self.head(slots.flatten(1))

    def loss(self, batch: Rows, epoch: int) -> Tensor:
        observed = batch.observed
        visible = observed if epoch < WARM_UP else sub_mask(observed)
        shared, specific = self.shared(batch.x), self.specific(batch.x, observed)
        output = self.head(self.slots(shared, specific, visible).flatten(1))
        surprise = -self.classifier(specific).log_softmax(2).diagonal(dim1=1, dim2=2)
        return (
            self.problem.loss(output, batch.y)
            + self.alignment * ring_gap(shared, observed)
            + CLASSIFICATION * masked_mean(surprise, observed)
        )


def fit(training: Task, validation: Task, seed: int) -> Predictor:
    return tune_rate(lambda problem, _: ShaSpec(problem), training, validation, seed)


METHOD = Method(fit, sees="pooled rows", neural=True)
