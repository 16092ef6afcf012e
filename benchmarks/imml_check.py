"""Our M3Care against the `imml` package's, on the same rows of mfeat.

    python -m benchmarks.imml_check DATA/mfeat/all

docs/baselines.md says how to install `imml` in an environment of its own.
"""

import argparse
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import numpy as np
import polars as pl
from sklearn.metrics import log_loss
from torch import Tensor

from benchmarks.harness import mean_with_interval
from mosaic_baselines import m3care, trainer
from mosaic_baselines.task import Predictor, Task
from mosaic_baselines.trainer import Network, Problem

VIEWS = ("fourier", "karhunen_loeve", "morphology", "zernike")
OBSERVED = 0.6  # the chance that a row has a view
IMML_RATES = (1e-3, 3e-4)  # its default, 1e-4, is meant for far longer training
IMML_STEPS = 2000


def split(folder: Path, seed: int) -> tuple[Task, Task, Task]:
    """Training, validation and test rows. Each keeps at least one view."""
    rng, labels = np.random.default_rng(seed), pl.read_csv(folder / "labels.csv")
    test = (labels["split"] == "test").to_numpy()
    validation = ~test & (rng.random(len(test)) < 0.2)
    train = ~test & ~validation
    observed = rng.random((len(test), len(VIEWS))) < OBSERVED
    empty = np.flatnonzero(~observed.any(1))
    observed[empty, rng.integers(len(VIEWS), size=len(empty))] = True
    blocks = []
    for view, seen in zip(VIEWS, observed.T, strict=True):
        table = pl.read_csv(folder / f"{view}.csv", infer_schema_length=None)
        x = labels.select("id").join(table, on="id", maintain_order="left").drop("id").to_numpy()
        blocks.append((x - x[train & seen].mean(0)) / x[train & seen].std(0))
    y = labels["digit"].to_numpy().astype(float)
    task = Task(tuple(blocks), observed, y, np.zeros(len(y), np.int64), "multiclass", 10)
    return task.take(train), task.take(validation), task.take(test)


def imml_class() -> Any:
    """Import imml's M3Care. It imports torchvision, but calls it for images only."""
    if "imml" not in sys.modules and find_spec("torchvision") is None:
        # These two look for torchvision, and must find it absent.
        import_module("lightning")
        import_module("transformers.models.vilt.modeling_vilt")
        for name in ("", ".models", ".transforms"):
            sys.modules[f"torchvision{name}"] = MagicMock()
    return import_module("imml.classify").M3Care


class Imml(Network):
    """imml's network at its default size, with its own loss and optimiser."""

    def __init__(self, problem: Problem, rate: float) -> None:
        super().__init__(problem)
        self.theirs = imml_class()(
            input_dim=list(problem.widths),
            modalities=["tabular"] * len(problem.widths),
            output_dim=problem.outputs,
            learning_rate=rate,
            vocab=[],  # unset, it would download one
        )

    def forward(self, x: Tensor, observed: Tensor) -> Tensor:
        logits, _ = self.theirs.model(x.split_with_sizes(self.problem.widths, 1), observed)
        return logits - self.problem.offset.float()  # the trainer adds it back

    def loss(self, batch: trainer.Rows, epoch: int) -> Tensor:
        blocks = batch.x.split_with_sizes(self.problem.widths, 1)
        return self.theirs.training_step((blocks, batch.y.long(), batch.observed))


def fit_imml(train: Task, validation: Task, seed: int) -> Predictor:
    """The shared batches, stopping rule and number of candidates, with more steps allowed."""
    problem = Problem.of(train)
    rows, held_out = problem.rows(train), problem.rows(validation)
    epoch = -(-len(rows) // trainer.BATCH)

    def fit(rate: float) -> tuple[Network, float]:
        network, stream = Imml(problem, rate), trainer.batches(rows)
        optimiser = network.theirs.configure_optimizers()

        def advance() -> None:
            trainer.descend(network, optimiser, stream, epoch)

        return network, trainer.early_stop(network, advance, held_out, IMML_STEPS // epoch)

    return trainer.predictor(trainer.tune(fit, IMML_RATES, seed))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    scores = np.empty((arguments.seeds, 2, 2))  # seed, method, metric
    for seed in range(arguments.seeds):
        train, validation, test = split(arguments.folder, seed)
        for index, fit in enumerate((m3care.METHOD.fit, fit_imml)):
            chances = fit(train, validation, seed)(test)
            scores[seed, index] = np.mean(chances.argmax(1) == test.y), log_loss(test.y, chances)
        print(f"seed {seed}: {scores[seed].round(4).tolist()}", file=sys.stderr)
    ours, theirs = scores[:, 0], scores[:, 1]
    print("| M3Care | Accuracy | Log loss |\n|---|---|---|")
    for name, values in (("Ours", ours), ("imml", theirs), ("Paired difference", ours - theirs)):
        print(f"| {name} | {' | '.join(mean_with_interval(metric) for metric in values.T)} |")


if __name__ == "__main__":
    main()
