"""Federated DP-SGD for logistic regression, where each site's own noise suffices.

Each site takes one Opacus step a round, and the steps are averaged by size. The search for settings
runs the same algorithm in NumPy, as that fits every rate and clipping norm at once.
"""

import warnings
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from opacus import GradSampleModule
from opacus.accountants.analysis.gdp import delta_eps_mu
from opacus.accountants.utils import get_noise_multiplier
from opacus.optimizers import DPOptimizer
from scipy import optimize
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from mosaic.run_folder import site_folders
from mosaic_shared.arrays import Array
from mosaic_shared.study.settings import Settings

# Epochs, and batches an epoch.
SCHEDULES = ((10, 1), (20, 1), (80, 1), (5, 4), (20, 4), (80, 4), (5, 16), (20, 16))
CLIPS = (0.3, 1, 3, 10)
PACES = (0.01, 0.03, 0.1, 0.3, 1, 3, 10)  # the learning rate times the clipping norm
MOMENTUM = 0.9
FOLDS = 3


@dataclass(frozen=True)
class Table:
    x: Array
    y: Array
    site: Array
    test: NDArray[np.bool_]

    def take(self, rows: NDArray[np.bool_]) -> "Table":
        return Table(self.x[rows], self.y[rows], self.site[rows], self.test[rows])


@dataclass(frozen=True)
class Choice:
    epochs: int
    batches: int
    clip: float
    pace: float

    @property
    def steps(self) -> int:
        return self.epochs * self.batches


def read(data: Path, settings: Settings, standardised: bool) -> Table:
    """Columns within their bounds and 0 where missing, then missingness and a constant."""
    rows = pl.concat(
        pl.read_csv(site / "labels.csv", infer_schema=False).with_columns(site=number)
        for number, site in enumerate(site_folders(data).values())
    )
    columns = []
    for name in sorted({path.name for path in data.glob("*/*.csv")} - {"labels.csv"}):
        files = [pl.read_csv(f, infer_schema=False) for f in sorted(data.glob(f"*/{name}"))]
        table = rows.select("id").join(pl.concat(files), "id", "left", maintain_order="left")
        for column in table.drop("id").iter_columns():
            if levels := settings.privacy.levels.get(column.name):
                columns += [(column == level).cast(float).to_numpy() for level in levels[1:]]
            elif bounds := settings.privacy.bounds_of(column.name):
                columns.append(np.interp(column.cast(float).to_numpy(), bounds, (-1, 1)))
            else:
                raise SystemExit(f"The study file gives no bounds or levels for {column.name}.")
    x, test = np.column_stack(columns), (rows["split"] == "test").to_numpy()
    gaps = np.isnan(x)[:, np.unique(np.isnan(x[~test]), axis=1, return_index=True)[1]] * 1.0
    if standardised:
        x = ((x - np.nanmean(x[~test], axis=0)) / np.nanstd(x[~test], axis=0)).clip(-3, 3)
        gaps -= gaps[~test].mean(axis=0)
    x = np.column_stack([np.nan_to_num(x), gaps, np.ones(len(x))]).astype(np.float32)
    y = rows[settings.outcome].cast(pl.Float32).to_numpy()
    return Table(x, y, rows["site"].to_numpy(), test)


def noise_multiplier(choice: Choice, epsilon: float, delta: float) -> float:
    with warnings.catch_warnings(action="ignore"):  # of the orders behind its first guess
        return get_noise_multiplier(
            target_epsilon=epsilon,
            target_delta=delta,
            sample_rate=1 / choice.batches,
            steps=choice.steps,
            accountant="prv",
            epsilon_tolerance=epsilon / 100,
        )


def fit(table: Table, choice: Choice, noise: float, seed: int) -> Array:
    """The mean of the weights over the second half of the rounds."""
    torch.manual_seed(seed)
    sites = []
    for number in np.unique(table.site):
        own = table.take(table.site == number)
        layer = torch.nn.Linear(own.x.shape[1], 1, bias=False)
        optimiser = DPOptimizer(
            torch.optim.SGD(layer.parameters(), choice.pace / choice.clip, MOMENTUM),
            noise_multiplier=noise,
            max_grad_norm=choice.clip,
            expected_batch_size=round(len(own.y) / choice.batches),
        )
        x, y = torch.from_numpy(own.x), torch.from_numpy(own.y)
        sites.append((x, y, layer.weight, GradSampleModule(layer), optimiser))
    path = [torch.zeros(1, table.x.shape[1])]
    with warnings.catch_warnings(action="ignore"):  # of hooks on inputs without gradients
        for _ in range(choice.steps):
            total = torch.zeros_like(path[-1])
            for x, y, weight, model, optimiser in sites:
                weight.data.copy_(path[-1])
                batch = torch.rand(len(y)) < 1 / choice.batches
                optimiser.zero_grad()
                score = model(x[batch])[:, 0]
                loss = torch.nn.functional.binary_cross_entropy_with_logits(score, y[batch])
                torch.autograd.backward(loss)
                optimiser.step()
                total += weight.data * len(y)
            path.append(total / len(table.y))
    return torch.cat(path[1 + choice.steps // 2 :]).mean(dim=0).numpy()


def fit_together(
    table: Table, choices: list[Choice], noise: float, rng: np.random.Generator
) -> Array:
    """As `fit`, with a column for each of some choices that share a schedule."""
    steps, batches = choices[0].steps, choices[0].batches
    clip, pace = np.array([(each.clip, each.pace) for each in choices], np.float32).T
    norms = np.linalg.norm(table.x, axis=1, keepdims=True)
    deviation = float(noise * np.sqrt(len(np.unique(table.site)))) * clip
    weights, velocity, mean = np.zeros((3, table.x.shape[1], len(choices)), np.float32)
    for step in range(steps):
        batch = rng.random(len(norms)) < 1 / batches
        x, limit = table.x[batch], clip / norms[batch]
        errors = expit((x @ weights).clip(-30, 30)) - table.y[batch, None]
        total = x.T @ errors.clip(-limit, limit)
        total += deviation * rng.standard_normal(weights.shape, np.float32)
        velocity = MOMENTUM * velocity + total * batches / len(norms)
        weights -= pace / clip * velocity
        mean += weights * (step >= steps // 2)
    return mean / (steps - steps // 2)


def tune(training: Table, epsilon: float, delta: float) -> tuple[Choice, float]:
    """The best choice by cross-validation, and its AUROC. No budget is charged."""
    rng, aurocs = np.random.default_rng(0), dict[Choice, float]()
    folds = rng.permutation(len(training.y)) % FOLDS
    mu = optimize.brentq(lambda mu: delta_eps_mu(eps=epsilon, mu=mu) - delta, 1e-2, 50)
    for epochs, batches in SCHEDULES:
        choices = [Choice(epochs, batches, *each) for each in product(CLIPS, PACES)]
        # Gaussian DP's quick approximation, cut to match the rows that a fold leaves.
        noise = np.log1p(mu**2 * batches / epochs) ** -0.5 * (1 - 1 / FOLDS)
        scores = []
        for held in (folds == fold for fold in range(FOLDS)):
            weights = fit_together(training.take(~held), choices, noise, rng)
            y = training.y[held]
            scores.append([roc_auc_score(y, each) for each in (training.x[held] @ weights).T])
        aurocs.update(zip(choices, np.mean(scores, axis=0), strict=True))
    return max(aurocs.items(), key=lambda pair: pair[1])
