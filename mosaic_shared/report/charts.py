"""What a chart shows, and its scales. The macros of macros.html draw it."""

import math
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from mosaic_shared.evaluation.metrics import Interval, Metrics


class Dot(Struct, frozen=True):
    """A row of a forest plot. Without a value, it shows its note."""

    label: str
    value: float | None
    interval: Interval | None = None
    note: str | None = None
    detail: str = ""  # a column after the label, such as the number of rows
    summary: bool = False  # drawn as a diamond

    @classmethod
    def of(cls, label: str, metrics: Metrics, key: str, summary: bool = False) -> "Dot":
        rows = f"{metrics.rows:,}" if metrics.rows else ""
        interval = metrics.intervals.get(key)
        return cls(label, getattr(metrics, key), interval, metrics.note, rows, summary)


class Line(Struct, frozen=True):
    """Lines differ by their dashes, in the order given; a guide is thin and sets no scale."""

    label: str
    x: Sequence[float]
    y: Sequence[float]
    lower: Sequence[float] = ()  # with `upper`, drawn as a bar at each point
    upper: Sequence[float] = ()
    points: bool = False
    steps: bool = False
    guide: bool = False
    joined: bool = True


class Axis(Struct, frozen=True):
    low: float
    high: float
    step: float

    @classmethod
    def over(cls, values: Iterable[float]) -> "Axis":
        """The shortest axis with round ticks that holds the values."""
        finite = [value for value in values if math.isfinite(value)] or [0.0, 1.0]
        low, high = min(finite), max(finite)
        if math.isclose(low, high, abs_tol=1e-12):
            margin = abs(low) / 10 if abs(low) > 1e-12 else 1.0
            low, high = low - margin, high + margin
        power = 10 ** math.floor(math.log10((high - low) / 5))
        step = next(k * power for k in (1, 2, 5, 10) if (high - low) / (k * power) < 5.001)
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        return cls(first * step, last * step, step)

    def ticks(self) -> dict[float, str]:
        first, last = round(self.low / self.step), round(self.high / self.step)
        values = (index * self.step for index in range(first, last + 1))
        return {value: _tick(value).replace("-", "−") for value in values}

    def at(self, value: float, start: float, end: float) -> float:
        """Where a value falls between two positions on the page."""
        return round(start + (end - start) * (value - self.low) / (self.high - self.low), 1)

    def points(self, other: "Axis", line: Line, box: Mapping[str, float]) -> str:
        """A line's SVG points, with this axis across and the other upright."""
        pairs = [(x, y) for x, y in zip(line.x, line.y, strict=True) if math.isfinite(x + y)]
        if line.steps:
            corners = [(x, y) for (x, _), (_, y) in zip(pairs[1:], pairs, strict=False)]
            pairs = [p for both in zip(pairs, corners, strict=False) for p in both] + pairs[-1:]
        return " ".join(
            f"{self.at(x, box['left'], box['right'])},{other.at(y, box['bottom'], box['top'])}"
            for x, y in pairs
        )


def _tick(value: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= max(size, 1e4):
            return f"{value / size:g}{suffix}"
    return f"{value:g}"


def dot_axis(dots: Sequence[Dot], reference: float | None = None) -> Axis:
    values = [value for dot in dots for value in (dot.value, *(dot.interval or ()))]
    return Axis.over(value for value in (*values, reference) if value is not None)


def line_axes(
    lines: Sequence[Line], x_range: Interval | None = None, y_range: Interval | None = None
) -> tuple[Axis, Axis]:
    drawn = [line for line in lines if not line.guide]
    across = (x for line in drawn for x in line.x)
    upright = (y for line in drawn for y in (*line.y, *line.lower, *line.upper))
    return Axis.over(x_range or across), Axis.over(y_range or upright)
