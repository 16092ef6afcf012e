"""The pooled objective (2.7) against rounds: this method, plain FedAvg and central training.

python -m benchmarks.neural_rounds [key=value ...]
"""

import sys
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from matplotlib.figure import Figure

from benchmarks.harness import EXACT, as_rows, fitted, unlike_nonlinear
from benchmarks.simulation import Sample
from mosaic_shared.errors import DivergenceError
from mosaic_shared.method.neural import training
from mosaic_shared.method.neural.encoder import Architecture, Branch
from mosaic_shared.method.neural.losses import Batch
from mosaic_shared.method.neural.network import Network, seeded
from mosaic_shared.method.neural.objective import Losses, LossSums
from mosaic_shared.method.neural.training import LocalObjective, measure, train
from mosaic_shared.model.model import Model
from mosaic_shared.model.store import load_model
from mosaic_shared.protocol.statistics import add
from mosaic_shared.study.settings import Settings

ROUNDS = 60
CENTRAL_RATE = 0.01
# Each FedAvg is a first rate, and whether its layers keep MOSAIC's paces or share one.
FEDAVGS = ((0.1, True), (0.3, True), (0.01, False), (0.03, False), (0.1, False))
IMAGE = Path(__file__).parents[1] / "docs/images/neural_rounds.png"
# With no validation rows, every method trains on, and is judged by, all the rows.
OVERRIDES = ("encoder=neural", "loss.supervised=0", "neural.validation_fraction=0")
Curve = dict[int, float]


@dataclass(frozen=True)
class Problem:
    """The network, features, loss weights and rows that the product trained with."""

    architecture: Architecture
    settings: Settings
    pooled: Batch
    sites: list[Batch]

    @classmethod
    def of(cls, model: Model, sample: Sample) -> "Problem":
        inputs = tuple(features.width for features in model.features)
        branches = (Branch(model.settings.neural.width),) * len(inputs)
        layout = model.first_stage.design.representation.layout
        rows = Batch.of(as_rows(sample), model.features, model.outcome, torch.device("cpu"))
        sites = [rows.take(torch.tensor(sample.site == site)) for site in np.unique(sample.site)]
        return cls(Architecture(inputs, layout, branches), model.settings, rows, sites)

    def sums(self, network: Network, rows: Batch) -> LossSums:
        return add(measure(network, rows, self.settings))

    def own_objective(self, network: Network, rows: Batch) -> LocalObjective:
        """Eq. (2.7) as if `rows` were all the rows there are."""
        return LocalObjective(network, rows, self.sums(network, rows), network, self.settings)

    def curve(self, networks: Iterator[Network]) -> Curve:
        with seeded(self.settings.seed):
            sums = [self.sums(network, self.pooled) for network in networks]
        totals = (Losses.of(each, self.architecture.layout, self.settings).total for each in sums)
        return dict(enumerate(totals, start=1))


def cosine(rate: float) -> list[float]:
    return [rate * (1 + np.cos(np.pi * step / ROUNDS)) / 2 for step in range(ROUNDS)]


def fedavg(problem: Problem, first_rate: float) -> Iterator[Network]:
    network = Network(problem.architecture)
    part_rows = problem.sums(network, problem.pooled).part_rows
    for rate in cosine(first_rate):
        start = network.weights()
        changes = [
            train(problem.own_objective(network.load(start), s), rate) for s in problem.sites
        ]
        parts = zip(start, zip(*changes, strict=True), part_rows, strict=True)
        yield network.load([weights + sum(change) / rows for weights, change, rows in parts])


def central(problem: Problem) -> Iterator[Network]:
    """One optimiser throughout. A step sees as many rows as all the sites' batches together."""
    network, neural = Network(problem.architecture), problem.settings.neural
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    for rate in cosine(CENTRAL_RATE):
        optimiser.param_groups[0]["lr"] = rate
        objective = problem.own_objective(network, problem.pooled)
        for _ in range(neural.local_steps):
            optimiser.zero_grad()
            members = torch.randperm(len(problem.pooled))[: neural.batch_size * len(problem.sites)]
            torch.autograd.backward(objective(members))
            optimiser.step()
        yield network


def plot(curves: dict[str, Curve], target: float) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        axes.plot(list(curve), list(curve.values()), marker=".", label=name)
    axes.axhline(target, color="grey", linestyle=":", label=f"FedAvg after {ROUNDS} rounds")
    least = min(min(curve.values()) for curve in curves.values())
    axes.set(xlabel="Round", ylabel="Pooled objective (2.7)", ylim=(0.9 * least, 2 * target))
    axes.legend(frameon=False)
    IMAGE.parent.mkdir(exist_ok=True)
    figure.savefig(IMAGE, dpi=130)


def main() -> None:
    torch.set_num_threads(1)
    sample, _ = unlike_nonlinear(0)
    with fitted(sample, *EXACT, *OVERRIDES, *sys.argv[1:]) as run:
        problem = Problem.of(load_model(run.folder / "model"), sample)
    ours = {step.round: step.training.total for step in run.results.loss_curve}
    print("MOSAIC:", ", ".join(f"round {at} {value:.4f}" for at, value in ours.items()))
    tried = {}
    for rate, paced in FEDAVGS:
        name = f"FedAvg (rate {rate}{', paced' if paced else ''})"
        with nullcontext() if paced else patch.multiple(training, PACES={}, LINEAR_PACE=1.0):
            try:
                tried[name] = curve = problem.curve(fedavg(problem, rate))
                print(f"{name}: {curve[20]:.4f} at round 20, {curve[ROUNDS]:.4f} at the end")
            except DivergenceError:
                print(f"{name} diverged")
    best = min(tried, key=lambda name: tried[name][ROUNDS])
    target, reference = tried[best][ROUNDS], problem.curve(central(problem))
    print(f"Central: {reference[20]:.4f} at round 20, {reference[ROUNDS]:.4f} at the end")
    reached = next((at for at, value in ours.items() if value <= target), None)
    print(f"MOSAIC reaches {target:.4f}", f"at round {reached}" if reached else "in no round")
    plot({"MOSAIC": ours, best: tried[best], "Central": reference}, target)


if __name__ == "__main__":
    main()
