"""Figures 2 to 5, and the comparison across outcome families."""

from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from itertools import product
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter
from PIL import Image

from benchmarks.paper import prediction as two
from benchmarks.paper import recovery as one
from benchmarks.paper.plan import GLMS, REGIMES
from benchmarks.paper.results import Results

AXES = {"unlabelled": "Rows N", "q": "Observation rate q", "n": "Labelled rows n"}


@dataclass(frozen=True)
class Sweep:
    name: str
    column: str
    error: str
    methods: Sequence[str]
    panels: dict[str, Results]
    log: bool = True
    one_scale: bool = False


def draw_figures(results: Results, out: Path) -> None:
    for sweep in _sweeps(results):
        _draw(sweep, out / f"{sweep.name}.png")


def _sweeps(results: Results) -> list[Sweep]:
    def recovery(**fixed: float) -> dict[str, Results]:
        return {
            f"{regime}, {part}": results.where(regime=regime, measure=part, **fixed)
            for regime, part in product(REGIMES, ("shared", "specific"))
        }

    encoders, presets = (
        (one.LINEAR, *one.TRAINED, one.SPECTRAL, one.UNSCALED),
        (two.DEFAULT, two.PUBLISHED),
    )
    compared = (*presets, two.NEURAL, *two.EXTERNAL, two.IMPUTATION, *two.FURTHER)
    variants = (*presets, two.ONE_SITE, two.NO_CALIB, two.POOLED, two.LOCAL, two.NO_REP)
    plain = results.where(measure="mse", family="gaussian", rho=0)
    excess = results.where(measure="excess", regime="linear")
    regimes = {str(regime): plain.where(regime=regime) for regime in REGIMES}
    rhos = {f"ρ = {rho}": excess.where(family="gaussian", rho=rho) for rho in (0, 0.3, 0.6)}
    families = {str(name): excess.where(family=name, rho=0) for name in ("gaussian", *GLMS)}
    return [
        Sweep("figure2", "unlabelled", "Procrustes error", encoders, recovery(q=0.6)),
        Sweep("figure3", "q", "Procrustes error", encoders, recovery(unlabelled=5000)),
        Sweep("figure4", "n", "Balanced MSE", compared, regimes, log=False, one_scale=True),
        Sweep("figure5", "n", "Balanced excess MSE", variants, rhos, one_scale=True),
        Sweep("families", "n", "Balanced excess MSE", (*presets, two.IMPUTATION), families),
    ]


def _draw(sweep: Sweep, path: Path) -> None:
    figure = Figure(figsize=(12, 4.2), layout="constrained")
    panels = figure.subplots(1, len(sweep.panels), sharey=sweep.one_scale)
    for axes, (title, results) in zip(panels, sweep.panels.items(), strict=True):
        _draw_panel(axes, sweep, results)
        axes.set(title=title, xlabel=AXES[sweep.column])
    panels[0].set_ylabel(sweep.error)
    lines = {line.get_label(): line for axes in panels for line in axes.get_lines()}
    figure.legend(lines.values(), lines, loc="outside right center", frameon=False)
    figure.savefig(drawn := BytesIO(), dpi=90)
    Image.open(drawn).convert("RGB").quantize(256, Image.Quantize.FASTOCTREE).save(path)


def _draw_panel(axes: Axes, sweep: Sweep, results: Results) -> None:
    ticks = sorted(set(results.table[sweep.column]))
    if not ticks:
        return
    for index, method in enumerate(sweep.methods):
        if not (curve := results.where(method=method).along(sweep.column)):
            continue
        x, colour = list(curve), colormaps["tab10"](index % 10)
        mean, margin = np.array([(each.mean, each.margin) for each in curve.values()]).T
        style = ("o-", "s--", "^:")[index // 5]
        axes.plot(x, mean, style, color=colour, markersize=4, label=method)
        margin = np.nan_to_num(margin, posinf=0)
        # A log axis cannot show an interval that reaches zero.
        low, high = np.maximum(mean - margin, mean / 4), mean + margin
        axes.fill_between(x, low, high, color=colour, alpha=0.12, linewidth=0)
        axes.vlines(x, low, high, color=colour, linewidth=1)
    axes.set(xscale="linear" if sweep.column == "q" else "log")
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set_xticks([], minor=True)
    if not sweep.log:
        return
    axes.set_yscale("log")
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 4, 5, 7)))
    axes.yaxis.set_major_formatter(FormatStrFormatter("%g"))
    axes.yaxis.set_minor_formatter(NullFormatter())
