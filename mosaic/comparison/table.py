"""The comparison's table, for a spreadsheet and for the terminal."""

from collections.abc import Sequence
from pathlib import Path

from rich import box
from rich.table import Table

from mosaic import display
from mosaic.comparison.scores import OVERALL, Score
from mosaic_shared.evaluation.metrics import HEADINGS, Interval
from mosaic_shared.report.formats import figure
from mosaic_shared.report.spreadsheet import write_csv

SHOWN_PATTERNS = 4
POOLED = "pooled rows"
COLUMNS = (
    *("pattern", "test_rows", "method", "sees", "seeds", "metric", "value", "lower", "upper"),
    *("seed_sd", "difference", "difference_lower", "difference_upper", "verdict"),
)


def write_table(scores: Sequence[Score], path: Path) -> None:
    rows = [
        (
            *(s.group, s.rows, s.method, s.sees, s.seeds, s.metric, s.value, *s.interval),
            *(s.seed_sd, s.difference, *s.difference_interval),
            s.verdict if s.method != scores[0].method else None,
        )
        for s in scores
    ]
    write_csv(path, [COLUMNS, *rows])


def with_interval(value: float, interval: Interval, signed: bool = False) -> str:
    """Beside a figure in thousandths, a smaller one is rounded to thousandths too."""
    numbers = value, *interval
    coarse = max(map(abs, numbers)) >= 0.005
    value_text, *ends = (figure(round(n, 3) if coarse else n, signed) for n in numbers)
    return f"{value_text} ({' to '.join(ends)})"


def show_table(scores: Sequence[Score]) -> None:
    """The primary metric, overall and in the commonest patterns."""
    reference, metric = scores[0].method, scores[0].metric
    groups = list(dict.fromkeys(score.group for score in scores))
    for group in groups[: 1 + SHOWN_PATTERNS]:
        shown = [score for score in scores if (score.group, score.metric) == (group, metric)]
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        table.add_column("Method", overflow="fold")
        table.add_column(HEADINGS[metric], justify="right", overflow="fold")
        table.add_column(f"Minus {reference}", justify="right", overflow="fold")
        table.add_column("", no_wrap=True)
        for score in shown:
            against = with_interval(score.difference, score.difference_interval, True)
            table.add_row(
                display.plain(score.method + "*" * (score.sees == POOLED)),
                with_interval(score.value, score.interval),
                *((against, score.verdict) if score.method != reference else ()),
            )
        display.out.line()
        display.say(f"{'' if group == OVERALL else 'Pattern: '}{group} ({shown[0].rows:,})", "bold")
        display.out.print(table)
    display.out.line()
    if (more := len(groups) - 1 - SHOWN_PATTERNS) > 0:
        display.say(f"Rarer patterns in the CSV file: {more}.")
    display.say("Brackets hold 95% intervals over test patients; level means they include zero.")
    for sees in dict.fromkeys(score.sees for score in scores):
        methods = dict.fromkeys(score.method for score in scores if score.sees == sees)
        display.say(f"{'* ' * (sees == POOLED)}Saw {sees}: {', '.join(methods)}.")
