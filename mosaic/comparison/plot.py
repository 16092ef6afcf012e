"""The comparison as dots with intervals, one panel for each group of rows and metric."""

import textwrap
import warnings
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from mosaic.comparison.scores import Score
from mosaic.comparison.table import SHOWN_PATTERNS
from mosaic_shared.evaluation.metrics import HEADINGS

STYLES = {
    "sums over patients": ("#0072b2", "D"),
    "pooled rows": ("#555555", "o"),
    "averaged weights": ("#009e73", "s"),
    "one site's rows": ("#d55e00", "^"),
}


def draw(scores: Sequence[Score], title: str, path: Path, metrics: Sequence[str] = ()) -> None:
    """A row of panels for each of `metrics`, then one for the first's paired differences."""
    metrics = metrics or [scores[0].metric]
    groups = list(dict.fromkeys(score.group for score in scores))[: 1 + SHOWN_PATTERNS]
    methods = list(dict.fromkeys(score.method for score in scores))
    rows = [*((metric, False) for metric in metrics), (metrics[0], True)]
    size = max(1.6 + 2.4 * len(groups), 7), 1.3 + len(rows) * (0.6 + 0.17 * len(methods))
    # Users' names are text, not formulas, and may have letters that the font lacks.
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 8}):
        figure = Figure(size, layout="constrained")
        grid = figure.subplots(len(rows), len(groups), sharey=True, squeeze=False)
        for panels, (metric, paired) in zip(grid, rows, strict=True):
            for axes, group in zip(panels, groups, strict=True):
                shown = [s for s in scores if (s.group, s.metric) == (group, metric)]
                _panel(axes, shown, paired)
                if axes in grid[0]:
                    name = textwrap.fill(group, 32, max_lines=4, placeholder="…")
                    axes.set_title(f"{name}\n{shown[0].rows:,} rows", fontsize=8)
        grid[0, 0].set_yticks(range(len(methods)), methods)
        grid[0, 0].set_ylim(len(methods) - 0.4, -0.6)
        marks = [
            Line2D([], [], color=colour, marker=marker, markersize=4, label=f"Saw {sees}")
            for sees, (colour, marker) in STYLES.items()
            if any(score.sees == sees for score in scores)
        ]
        figure.legend(handles=marks, loc="outside lower center", ncols=4, frameon=False)
        figure.suptitle(f"{title}, with 95% intervals over test patients", fontsize=10)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")
            figure.savefig(path, dpi=110)


def _panel(axes: Axes, scores: Sequence[Score], paired: bool) -> None:
    for place, score in enumerate(scores):
        colour, marker = STYLES[score.sees]
        interval = score.difference_interval if paired else score.interval
        axes.plot(interval, (place, place), color=colour, linewidth=1)
        axes.plot(score.difference if paired else score.value, place, marker, color=colour, ms=4)
    first = scores[0]
    axes.axvline(0 if paired else first.value, color="#999999", linewidth=0.7, zorder=0)
    axes.set_xlabel(HEADINGS[first.metric] + f" minus {first.method}'s" * paired)
    axes.locator_params(axis="x", nbins=5)
    axes.spines[["top", "right"]].set_visible(False)
