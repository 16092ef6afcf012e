"""The sums for one cell of rows, such as a pattern's, and the metrics that follow from them."""

import numpy as np
from msgspec.structs import replace

from mosaic_shared.arrays import Array
from mosaic_shared.evaluation.histogram import Histogram, ScoreCounts
from mosaic_shared.evaluation.metrics import Comparison, Interval, Metrics
from mosaic_shared.evaluation.ratio import Ratio, normal, positive, proportion, ratio_sums
from mosaic_shared.evaluation.scored import OF_PAIRS, RATIOS, Scored, Yardstick
from mosaic_shared.evaluation.wide import Wide
from mosaic_shared.records import Record

Figures = dict[str, tuple[float, Interval]]


class Tally(Record, frozen=True):
    ratios: Ratio  # stacked, as by `row_parts`
    corrections: Array  # to what a binary outcome's blurred histogram gives

    @classmethod
    def of(cls, scored: Scored, parts: Array, corrections: Array | None = None) -> "Tally":
        t, w = scored.by_patient(parts)
        none = np.zeros(3 * scored.binary)
        return cls(Ratio(Wide.of(ratio_sums(t, w))), none if corrections is None else corrections)

    @property
    def target(self) -> Ratio:
        return self.ratios[0]

    @property
    def rows(self) -> int:
        return round(self.target.sums[1])

    @property
    def events(self) -> int:
        return round(self.target.sums[0])

    @property
    def inflation(self) -> float:
        """Residuals that agree within a patient widen every interval read from a histogram."""
        _, by_row, by_patient, *_ = self.ratios[1].sums
        return float(max(by_patient / max(by_row, 1e-9), 1) ** 0.5)

    def metrics(
        self, yardstick: Yardstick, least: int, histogram: Histogram | None, overall: "Tally"
    ) -> Metrics:
        family, rows = yardstick.outcome.family_name, self.rows
        if not rows:
            return Metrics(note="no test rows" if least == 1 else "no test rows to share")
        events = self.events if family in ("binomial", "survival") else None
        if reason := too_few(family, rows, events or 0, least):
            return Metrics(rows, note=reason)
        ratios = {metric: self.ratios[2 + place] for place, metric in enumerate(RATIOS[family])}
        figures: Figures = {
            metric: self._figure(metric, ratio, yardstick)
            for metric, ratio in ratios.items()
            if ratio.defined
        }
        note = None
        if histogram and not figures:  # a small cell sends no residuals either
            figures = {"auroc": histogram.auroc(self.corrections[0], overall.inflation)}
            note = "small: only a rough AUROC"
        elif histogram and 0 < (events or 0) < rows:
            figures |= self._from_scores(histogram)
            if (counted := round(ratios["log_loss"].sums[1])) < rows:
                note = f"losses, F1 and net benefit of {counted:,} rows"
        elif family == "gaussian" and not np.isfinite(figures.get("r2", [np.nan])[0]):
            figures, note = {"mse": figures["mse"]}, "the outcome is constant"
        elif yardstick.primary not in figures:
            note = "one class only" if family == "binomial" else "no events"
        return with_figures(Metrics(rows, events, note=note), figures)

    def _from_scores(self, histogram: Histogram) -> Figures:
        area, precision, logits = self.corrections
        inflation = self.inflation
        figures = {
            "auroc": histogram.auroc(area, inflation),
            "auprc": histogram.auprc(precision, inflation),
            "calibration_slope": histogram.calibration(logits, inflation, slope=True),
            "calibration_intercept": histogram.calibration(logits, inflation, slope=False),
        }
        return {name: figure for name, figure in figures.items() if figure}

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


def local_metrics(scored: Scored) -> Metrics:
    """Of rows that are all in one place, so that nothing is blurred."""
    histogram = None
    if scored.binary:
        histogram = Histogram.of(ScoreCounts.of(scored.score, scored.target, scored.target))
    tally = Tally.of(scored, row_parts(scored))
    return tally.metrics(scored.yardstick, 1, histogram, tally)


def row_parts(scored: Scored) -> Array:
    """Each row's part above and below the line of each ratio, shape (2, ratios, rows).

    The ratios are the target's mean, the residuals over their squares, then those of `RATIOS`.
    """
    target = residual = np.zeros(len(scored))
    if scored.target.ndim == 1:
        target = scored.target
    if scored.yardstick.primary in OF_PAIRS:
        residual = target - (scored.mean if scored.expected is None else scored.expected)
    metrics = map(scored.parts, RATIOS[scored.yardstick.outcome.family_name])
    parts = [(target, np.ones(len(scored))), (residual, residual**2), *metrics]
    return np.array(parts, dtype=float).swapaxes(0, 1)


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
