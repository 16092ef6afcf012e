"""Test AUROC against ε on physionet2012 `death`: the coordinator's model, and DP-SGD.

python -m benchmarks.differential_privacy DATA [--runs N] [--keep FILE]
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypedDict

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from scipy import stats
from sklearn.metrics import roc_auc_score

from mosaic.config import resolve_settings
from mosaic.run_folder import site_folders
from mosaic.simulation import simulate
from mosaic_client.scoring import score_folder
from mosaic_shared.model.store import load_model

STUDY = Path(__file__).with_name("physionet_bounds.yaml")
IMAGE = Path(__file__).parents[1] / "docs/epsilon.png"
EPSILONS = (0.5, 1, 2, 4, 8)
DELTA = 1e-6


class Point(TypedDict):
    aurocs: list[float]
    rounds: list[int]
    tuned: str


Curves = dict[str, dict[str, Point]]
Arm = Callable[[Path, float, int], Point]


def ours(study: Path | None, shared: bool, data: Path, epsilon: float, runs: int) -> Point:
    privacy = [f"privacy.epsilon={epsilon}", f"privacy.delta={DELTA:f}"]
    privacy.append(f"privacy.shared_noise={str(shared).lower()}")
    quick = ["calibration.enabled=false", "report=false"]  # neither touches this model
    settings = resolve_settings(study, ["outcome=death", *privacy, *quick])
    point = Point(aurocs=[], rounds=[], tuned="")
    for _ in range(runs):
        with tempfile.TemporaryDirectory() as folder:
            run = simulate(data, Path(folder) / "run", settings)
            model, frames = load_model(run.folder / "model"), []
        for site in site_folders(data).values():
            scored = score_folder(model, site, settings.reading, accept_units=True).table
            labels = pl.read_csv(site / "labels.csv", infer_schema=False).filter(split="test")
            frames.append(labels.join(scored, "id", "left"))
        rows = pl.concat(frames)
        point["aurocs"].append(roc_auc_score(rows["death"].cast(int), rows["prediction"]))
        point["rounds"].append(run.results.rounds)
    return point


def rival(standardised: bool, data: Path, epsilon: float, runs: int) -> Point:
    from benchmarks import dp_sgd  # needs the bench extra

    table = dp_sgd.read(data, resolve_settings(STUDY), standardised)
    training, test = table.take(~table.test), table.take(table.test)
    choice, validation = dp_sgd.tune(training, epsilon, DELTA)
    noise = dp_sgd.noise_multiplier(choice, epsilon, DELTA)
    fits = (dp_sgd.fit(training, choice, noise, seed) for seed in range(runs))
    return Point(
        aurocs=[roc_auc_score(test.y, test.x @ weights) for weights in fits],
        rounds=[choice.steps],
        tuned=f"{choice}, noise {noise:.2f}, validation AUROC {validation:.4f}",
    )


# Each arm's measurement, values of ε, colour, and marker with line.
ARMS: dict[str, tuple[Arm, tuple[float, ...], str, str]] = {
    "MOSAIC, bounds": (partial(ours, STUDY, False), EPSILONS, "#0072b2", "o-"),
    "MOSAIC, no study file": (partial(ours, None, False), EPSILONS, "#56b4e9", "v-"),
    "MOSAIC, bounds, shared noise": (partial(ours, STUDY, True), (1, 4), "#009e73", "D"),
    "DP-SGD, bounds": (partial(rival, False), EPSILONS, "#d55e00", "s--"),
    "DP-SGD, free standardisation": (partial(rival, True), EPSILONS, "#e69f00", "^--"),
}


def rounds(points: dict[str, Point]) -> str:
    counts = [count for point in points.values() for count in point["rounds"]]
    return "–".join(map(str, sorted({min(counts), max(counts)})))


def tabulate(curves: Curves) -> None:
    print("| Method | Rounds |", " | ".join(f"ε = {each}" for each in EPSILONS), "|")
    print("|---|--:|" + "--:|" * len(EPSILONS))
    for name, points in curves.items():
        cells = {
            at: f"{np.mean(point['aurocs']):.3f} ± {stats.sem(point['aurocs']):.3f}"
            for at, point in points.items()
        }
        row = " | ".join(cells.get(str(each), "–") for each in EPSILONS)
        print(f"| {name} | {rounds(points)} | {row} |")


def plot(curves: Curves) -> None:
    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    for name, points in curves.items():
        *_, colour, style = ARMS[name]
        aurocs = [point["aurocs"] for point in points.values()]
        axes.errorbar(
            [float(at) for at in points],
            [np.mean(each) for each in aurocs],
            [stats.sem(each) for each in aurocs],
            fmt=style,
            color=colour,
            capsize=3,
            label=f"{name} ({rounds(points)} rounds)",
        )
    axes.set(xscale="log", xlabel="ε at δ = 10⁻⁶ (less is more private)")
    axes.set(ylabel="Test AUROC ± standard error", title="physionet2012: death in hospital")
    axes.set_xticks(EPSILONS, [str(each) for each in EPSILONS])
    axes.minorticks_off()
    axes.grid(alpha=0.25)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(IMAGE, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds physionet2012")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="JSON of finished points, to resume from")
    given = parser.parse_args()
    kept = given.keep and given.keep.exists()
    curves: Curves = json.loads(given.keep.read_text()) if kept else {}
    for name, (measure, epsilons, *_) in ARMS.items():
        points = curves.setdefault(name, {})
        for epsilon in (each for each in epsilons if str(each) not in points):
            point = points[str(epsilon)] = measure(
                given.data / "physionet2012", epsilon, given.runs
            )
            print(name, epsilon, f"{np.mean(point['aurocs']):.4f}", point["tuned"], file=sys.stderr)
            if given.keep:
                given.keep.write_text(json.dumps(curves))
    tabulate(curves)
    plot(curves)


if __name__ == "__main__":
    main()
