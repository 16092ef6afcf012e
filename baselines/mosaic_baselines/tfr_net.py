"""TFR-Net (Yuan et al. 2021): attend within and across modalities, and rebuild what is hidden.

Departures: each vector becomes four tokens of width 8, and whole modalities are hidden, not time
steps. A hidden or absent modality has learned query tokens. There is one layer of each attention,
and one cross-attention over all visible tokens in place of one for each pair. An MLP replaces the
reconstructing transformer, and a gate the GRU and pooling. Reconstruction weights are all one,
and the task loss is the shared one, not L1.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mosaic_baselines.layers import Attention, Each, Encoders, masked_mean, mlp, sub_mask
from mosaic_baselines.task import Method, Predictor, Task
from mosaic_baselines.trainer import WIDTH, Network, Problem, Rows, tune_rate

TOKENS = 4
TOKEN_WIDTH = WIDTH // TOKENS


class TFRNet(Network):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        count = len(problem.widths)
        self.encoders = Encoders(problem.widths)
        self.kind = nn.Parameter(0.3 * torch.randn(count, WIDTH))
        self.queries = nn.Parameter(0.3 * torch.randn(count, WIDTH))
        self.within, self.across = Attention(1, TOKEN_WIDTH), Attention(1, TOKEN_WIDTH)
        self.generator = Each(count, 2 * WIDTH)
        self.decoders = nn.ModuleList(nn.Linear(WIDTH, columns) for columns in problem.widths)
        self.gate = Each(count, 2 * WIDTH, 2 * WIDTH)
        self.head = mlp(count * WIDTH, problem.outputs)

    def attend(self, x: Tensor, visible: Tensor) -> Tensor:
        """Return both attentions' features side by side, shape (n, L, 2 * width)."""
        h = torch.where(visible[..., None], self.encoders(x, visible) + self.kind, self.queries)
        keys = (visible | ~visible.any(1, keepdim=True)).repeat_interleave(TOKENS, 1)
        within = self.within(h.reshape(-1, TOKENS, TOKEN_WIDTH))
        across = self.across(h.reshape(len(h), -1, TOKEN_WIDTH), keys[:, None, None])
        return torch.cat([within.reshape(h.shape), across.reshape(h.shape)], 2)

    def reconstruct(self, features: Tensor) -> Tensor:
        codes = F.leaky_relu(self.generator(features), 0.2).unbind(1)
        return torch.cat([decode(c) for decode, c in zip(self.decoders, codes, strict=True)], 1)

    def reconstruction_loss(self, features: Tensor, x: Tensor, hidden: Tensor) -> Tensor:
        """Smooth L1 over the hidden entries."""
        error = F.smooth_l1_loss(self.reconstruct(features), x, reduction="none")
        widths = torch.tensor(self.problem.widths)
        return masked_mean(error, hidden.repeat_interleave(widths, 1))

    def read(self, features: Tensor) -> Tensor:
        return self.head(F.glu(self.gate(features)).flatten(1))

    def forward(self, x: Tensor, observed: Tensor) -> Tensor:
        return self.read(self.attend(x, observed))

    def loss(self, batch: Rows, epoch: int) -> Tensor:
        visible = sub_mask(batch.observed)
        features = self.attend(batch.x, visible)
        task = self.problem.loss(self.read(features), batch.y)
        if epoch == 0:
            return task
        return task + self.reconstruction_loss(features, batch.x, batch.observed & ~visible)


def fit(training: Task, validation: Task, seed: int) -> Predictor:
    return tune_rate(lambda problem, _: TFRNet(problem), training, validation, seed)


METHOD = Method(fit, sees="pooled rows", neural=True)
