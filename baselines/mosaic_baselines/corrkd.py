"""CorrKD (Li et al. 2024): distil relations between samples, categories and responses.

No authors' code or exact formulas were available, so the three terms are this project's reading.
Departures: MLP encoders and fusion of width 32. The teacher sees each row's observed modalities,
not complete rows; the student starts from its weights and sees a sub-masked copy. Contrast is on
unit embeddings, with a tuned margin. Quantile bins of a continuous or count outcome serve as
classes, under an auxiliary head.
"""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mosaic_baselines.layers import Encoders, masked_mean, mlp, sub_mask
from mosaic_baselines.task import Method, Predictor, Task
from mosaic_baselines.trainer import (
    WIDTH,
    Network,
    Problem,
    Rows,
    distil,
)

BINS = 4
MARGINS = (0.6, 1.2)


def sample_contrast(student: Tensor, teacher: Tensor, margin: float) -> Tensor:
    """Squared distance to a row's own teacher embedding, plus a squared hinge on the others'."""
    squared = (2 - 2 * F.normalize(student) @ F.normalize(teacher).T).clamp(min=1e-8)
    hinge = (margin - squared.sqrt()).relu().square()
    return squared.diagonal().mean() + masked_mean(
        hinge, ~torch.eye(len(student), dtype=torch.bool)
    )


def prototype_gap(student: Tensor, teacher: Tensor, labels: Tensor) -> Tensor:
    """Mean squared gap between the cosines of each row to each class mean in the batch."""
    members = (torch.unique(labels)[:, None] == labels).float()
    ours, theirs = (F.normalize(h) @ F.normalize(members @ h).T for h in (student, teacher))
    return F.mse_loss(ours, theirs)


def decouple(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Split a softmax into the true class's probability and the other classes'."""
    chance = logits.softmax(1)
    return chance.gather(1, labels[:, None]), chance.scatter(1, labels[:, None], 0.0)


def response_loss(critic: nn.Module, student: Tensor, teacher: Tensor) -> Tensor:
    """Minus the Jensen-Shannon bound on mutual information. Batches come shuffled."""
    matched = critic(torch.cat([student, teacher], 1))
    shuffled = critic(torch.cat([student, teacher.roll(1, 0)], 1))
    return F.softplus(-matched).mean() + F.softplus(shuffled).mean()


class Backbone(Network):
    """The teacher, and the part of the student that predicts."""

    def __init__(self, problem: Problem, rows: Rows) -> None:
        super().__init__(problem)
        self.binned = problem.family in ("gaussian", "poisson")
        self.edges = torch.unique(rows.y.quantile(torch.arange(1, BINS) / BINS))
        self.classes = len(self.edges) + 1 if self.binned else max(problem.outputs, 2)
        self.encoders = Encoders(problem.widths)
        self.fuse = mlp(len(problem.widths) * WIDTH, WIDTH, 2 * WIDTH)
        self.head = nn.Linear(WIDTH, problem.outputs)
        self.bin_head = nn.Linear(WIDTH, self.classes)

    def embed(self, x: Tensor, observed: Tensor) -> Tensor:
        return self.fuse(self.encoders(x, observed).flatten(1))

    def labels(self, y: Tensor) -> Tensor:
        return torch.bucketize(y, self.edges) if self.binned else y.long()

    def logits(self, h: Tensor) -> Tensor:
        if self.binned:
            return self.bin_head(h)
        eta = self.head(h) + self.problem.offset.float()
        return F.pad(eta, (1, 0)) if self.problem.family == "binomial" else eta

    def task_loss(self, h: Tensor, y: Tensor) -> Tensor:
        loss = self.problem.loss(self.head(h), y)
        return loss + F.cross_entropy(self.logits(h), self.labels(y)) if self.binned else loss

    def forward(self, x: Tensor, observed: Tensor) -> Tensor:
        return self.head(self.embed(x, observed))

    def loss(self, batch: Rows, epoch: int) -> Tensor:
        return self.task_loss(self.embed(batch.x, batch.observed), batch.y)


class Student(Network):
    def __init__(self, teacher: Backbone, margin: float, distillation: float = 1.0) -> None:
        super().__init__(teacher.problem)
        self.margin, self.distillation = margin, distillation
        self.teacher = copy.deepcopy(teacher).requires_grad_(False)
        self.backbone = copy.deepcopy(teacher)
        self.critics = nn.ModuleList([mlp(2, 1), mlp(2 * teacher.classes, 1)])

    def forward(self, x: Tensor, observed: Tensor) -> Tensor:
        return self.backbone(x, observed)

    def loss(self, batch: Rows, epoch: int) -> Tensor:
        target = self.teacher.eval().embed(batch.x, batch.observed)
        h = self.backbone.embed(batch.x, sub_mask(batch.observed))
        labels = self.teacher.labels(batch.y)
        ours = decouple(self.backbone.logits(h), labels)
        theirs = decouple(self.teacher.logits(target), labels)
        terms = sample_contrast(h, target, self.margin) + prototype_gap(h, target, labels)
        for critic, student, teacher in zip(self.critics, ours, theirs, strict=True):
            terms = terms + response_loss(critic, student, teacher)
        return self.backbone.task_loss(h, batch.y) + self.distillation * terms


def fit(training: Task, validation: Task, seed: int) -> Predictor:
    return distil(Backbone, Student, MARGINS, (training, validation), seed)


METHOD = Method(fit, sees="pooled rows", neural=True)
