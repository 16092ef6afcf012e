"""The sums for one cell of rows, such as a pattern's, and the metrics that follow from them."""

import numpy as np
from msgspec.structs import replace

from mosaic_shared.arrays import Array
from mosaic_shared.evaluation.histogram import Histogram, score_histogram, tied_scores
from mosaic_shared.evaluation.metrics import Comparison, Interval, Metrics
from mosaic_shared.evaluation.ratio import Ratio, normal, positive, proportion
from mosaic_shared.evaluation.scored import OF_PAIRS, RATIOS, Scored, Yardstick
from mosaic_shared.evaluation.wide import Wide
from mosaic_shared.records import Record

Figures = dict[str, tuple[float, Interval]]


class Tally(Record, frozen=True):
    target: Ratio  # its mean; unused for classes
    ratios: tuple[Ratio, ...]  # those of `RATIOS`
    scores: Array  # a binary outcome's histogram
    ties: Wide  # among those scores
    repeats: Ratio  # of the residuals to their squares

    @classmethod
    def of(cls, scored: Scored) -> "Tally":
        family, target = scored.yardstick.outcome.family_name, scored.target
        binary, nothing = family == "binomial", np.zeros(len(scored))
        return cls(
            scored.ratio(target if target.ndim == 1 else nothing),
            tuple(scored.ratio(*scored.parts(metric)) for metric in RATIOS[family]),
            score_histogram(target, scored.score) if binary else np.zeros(0),
            Wide.of(tied_scores(scored.score) if binary else np.zeros(0)),
            _repeats(scored),
        )

    @property
    def rows(self) -> int:
        return round(self.target.sums[1])

    @property
    def inflation(self) -> float:
        """Residuals that agree within a patient widen every interval read from a histogram."""
        _, by_row, by_patient, *_ = self.repeats.sums
        return float(max(by_patient / max(by_row, 1e-9), 1) ** 0.5)

    def histogram(self) -> Histogram:
        exact, binned = self.ties.values
        return Histogram.of(self.scores, self.inflation, exact / max(binned, 1))

    def metrics(self, yardstick: Yardstick, least: int = 1) -> Metrics:
        family, rows = yardstick.outcome.family_name, self.rows
        if not rows:
            return Metrics(note="no test rows" if least == 1 else "no test rows to share")
        events = round(self.target.sums[0]) if family in ("binomial", "survival") else None
        if reason := too_few(family, rows, events or 0, least):
            return Metrics(rows, note=reason)
        ratios = dict(zip(RATIOS[family], self.ratios, strict=True))
        figures: Figures = {
            metric: self._figure(metric, ratio, yardstick)
            for metric, ratio in ratios.items()
            if ratio.defined
        }
        note = None
        if family == "binomial" and 0 < (events or 0) < rows:
            figures |= _from_scores(self.histogram())
        elif family == "gaussian" and not np.isfinite(figures.get("r2", [np.nan])[0]):
            figures, note = {"mse": figures["mse"]}, "the outcome is constant"
        elif yardstick.primary not in figures:
            note = "one class only" if family == "binomial" else "no events"
        return with_figures(Metrics(rows, events, note=note), figures)

    def _figure(self, metric: str, ratio: Ratio, yardstick: Yardstick) -> tuple[float, Interval]:
        value, error = ratio.value, ratio.error(of_pairs=metric in OF_PAIRS)
        if metric in ("accuracy", "f1", "c_index"):
            count = self.rows if metric == "accuracy" else self.target.sums[0]
            return value, proportion(value, error, count)
        if metric == "net_benefit":
            return value, normal(value, error)
        if metric == "r2":
            spread = 1 - self.target.value**2 * self.rows / ratio.sums[1]
            spread = spread if spread > 1e-6 else np.nan
            low, high = positive(value / spread, error / spread)
            return float(1 - value / spread), (float(1 - high), float(1 - low))
        unit = yardstick.outcome.scale**2
        return value * unit, positive(value * unit, error * unit)


def _repeats(scored: Scored) -> Ratio:
    residual = np.zeros(len(scored))
    if scored.yardstick.primary in OF_PAIRS:
        residual = scored.target - (scored.mean if scored.expected is None else scored.expected)
    return scored.ratio(residual, residual**2)


def too_few(family: str, rows: int, events: int, least: int) -> str | None:
    if least > 1 and family == "binomial" and min(events, rows - events) < least:
        return f"under {least} in a class"
    if least > 1 and family == "survival" and events < least:
        return f"under {least} events"
    return None


def with_figures(metrics: Metrics, figures: Figures) -> Metrics:
    values = {name: float(value) for name, (value, _) in figures.items()}
    intervals = {name: (float(low), float(high)) for name, (_, (low, high)) in figures.items()}
    return replace(metrics, intervals=metrics.intervals | intervals, **values)


def _from_scores(histogram: Histogram) -> Figures:
    figures = {
        "auroc": histogram.auroc(),
        "auprc": histogram.auprc(),
        "calibration_slope": histogram.calibration(slope=True),
        "calibration_intercept": histogram.calibration(slope=False),
    }
    return {name: figure for name, figure in figures.items() if figure}


class Contrast(Record, frozen=True):
    """Two sets of scores on the same rows, by the outcome's primary metric."""

    rows: float
    events: float
    own: Ratio
    difference: Ratio

    @classmethod
    def of(cls, scored: Scored, other: Array) -> "Contrast":
        metric = scored.yardstick.primary
        (top, bottom), (other_top, _) = scored.parts(metric), scored.rescored(other).parts(metric)
        events = scored.target.sum() if metric in OF_PAIRS else 0
        ratios = scored.ratio(top, bottom), scored.ratio(top - other_top, bottom)
        return cls(len(scored), float(events), *ratios)

    def comparison(self, yardstick: Yardstick, least: int = 1) -> Comparison:
        metric, rows, outcome = yardstick.primary, round(self.rows), yardstick.outcome
        if not rows:
            return Comparison(
                metric, note="no test rows" if least == 1 else "no test rows to share"
            )
        reason = too_few(outcome.family_name, rows, round(self.events), least)
        if reason or not self.own.defined:
            return Comparison(metric, rows, note=reason or "no pair to compare")
        value, difference = (each.value * outcome.scale**2 for each in (self.own, self.difference))
        error = self.difference.error(of_pairs=metric in OF_PAIRS) * outcome.scale**2
        return Comparison(
            metric, rows, value, value - difference, difference, normal(difference, error)
        )
