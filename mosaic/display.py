"""What the commands print. Names from users' files are always shown as plain text."""

import logging
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from mosaic.run_folder import Run
    from mosaic_server.results import Spending
    from mosaic_shared.evaluation.metrics import Metrics

SHOWN_PATTERNS = 10
QUIET_SECONDS = 2.0
SHOWN_METRICS = ("auroc", "accuracy", "log_loss", "deviance", "c_index", "mse", "r2")
SHARED_NOISE = (
    "The noise is shared: the guarantee assumes that every site adds its share, and that no site "
    "colludes with the coordinator or with another."
)

out = Console(highlight=False)
err = Console(stderr=True, highlight=False)


def plain(text: str, style: str = "") -> Text:
    """No markup, and no control character that a terminal would obey."""
    return Text(re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text), style)


def say(text: str, style: str = "") -> None:
    out.print(plain(text, style), soft_wrap=True)


def alert(label: str, text: str, colour: str = "yellow") -> None:
    err.print(Text.assemble((f"{label}: ", f"bold {colour}"), plain(text)), soft_wrap=True)


@contextmanager
def progress() -> Iterator[None]:
    """A spinner with the current step; in a log file, a line every few seconds.

    A record logged with `extra={"done": ..., "total": ...}` also gets a bar.
    """
    log, last_line = logging.getLogger("mosaic"), time.monotonic()

    class Progress(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            nonlocal last_line
            done, total = getattr(record, "done", 0), getattr(record, "total", 0)
            line = plain(record.getMessage() + (f": {done:,} of {total:,}" if total else ""))
            if record.levelno >= logging.WARNING:
                alert("Warning", record.getMessage())
            elif status:
                row = Table.grid(padding=(0, 1))
                row.add_row(line, ProgressBar(total, done, width=30) if total else "")
                status.update(row)
            elif time.monotonic() - last_line > QUIET_SECONDS:
                last_line = time.monotonic()
                err.print(line)

    with err.status("Starting") if err.is_terminal else nullcontext() as status:
        log.setLevel(logging.INFO)
        log.addHandler(handler := Progress())
        try:
            yield
        finally:
            log.removeHandler(handler)


def show_run(run: "Run") -> None:
    from mosaic_shared.report.formats import pattern_words

    results = run.results
    kind = {
        "gaussian": "continuous",
        "binomial": f"binary; the event is {results.event_level}",
        "poisson": "a count",
        "multiclass": f"{len(results.classes)} classes",
        "survival": f"survival; risks are by time {results.horizon or 0:g}",
    }[results.family]
    say(f"Outcome {results.outcome} ({kind})", "bold")
    about, unit = ("about ", "patients") if results.spending else ("", "rows")
    say(
        f"Trained on {about}{results.training_rows:,} {unit} "
        f"({results.labelled_rows:,} labelled) in {results.rounds} rounds and "
        f"{results.seconds:.1f} s; the sites sent {results.bytes_sent / 1e6:.1f} MB."
    )
    for rule, removed in results.ineligible.items():
        say(f"The rule {rule!r} left out {removed:,} subjects.")
    shared = max(ranks.shared for ranks in results.ranks.values())
    specific = sum(ranks.specific for ranks in results.ranks.values())
    say(f"The representation has {shared} shared and {specific} specific coordinates.")
    if curve := results.loss_curve:
        first, kept = curve[0], next(step for step in curve if step.kept)
        before, after = ((step.validation or step.training).total for step in (first, kept))
        say(
            f"Neural training took the {'validation' if kept.validation else 'training'} loss from "
            f"{before:.3f} to {after:.3f}, keeping the weights of round {kept.round}."
        )
    if results.overall.rows:
        show_table("Site", [*results.by_site.items(), ("All sites", results.overall)], unit)
        patterns = [
            (pattern_words(name, list(results.ranks)), metrics)
            for name, metrics in results.by_pattern.items()
            if metrics.rows
        ]
        if patterns:
            title = "Commonest patterns" if len(patterns) > SHOWN_PATTERNS else "Pattern"
            show_table(title, patterns[:SHOWN_PATTERNS])
        out.line()
    else:
        say(f"Not evaluated: {results.overall.note}.")
    if results.spending:
        _show_spending(results.spending)
    for note in results.notes:
        alert("Note", note)
    for site, notes in run.site_notes.items():
        for note in notes:
            alert("Note", f"at {site}: {note}")
    own = "and each site's own sites/<site>/model" if run.site_notes else "and the sites' receipts"
    page = "report.html, " if (run.folder / "report.html").exists() else ""
    say(f"Saved in {run.folder}: {page}metrics.json, tables, model, {own}.")


def _show_spending(spending: "Spending") -> None:
    say(f"Differential privacy: ε = {spending.epsilon:g}, δ = {spending.delta:g}", "bold")
    for purpose, share in spending.shares.items():
        say(f"  {share:4.0%} of the training patients' budget: {purpose}")
    say("  100% of the test patients' budget: evaluating")
    if spending.shared_noise:
        say(SHARED_NOISE)
    say("Figures and counts are noisy, and of the coordinator's model only.")
    say("A site's own calibrated model is outside the guarantee.")


def show_table(title: str, cells: list[tuple[str, "Metrics"]], unit: str = "rows") -> None:
    from mosaic_shared.evaluation.metrics import HEADINGS

    shown = [key for key in SHOWN_METRICS if any(getattr(m, key) is not None for _, m in cells)]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column(title, overflow="fold")
    headings = [HEADINGS[key] for key in shown]
    for heading in (f"Test {unit}", *headings[:1], "95% interval", *headings[1:]):
        table.add_column(heading, justify="right", no_wrap=True)
    footnotes = list(dict.fromkeys(m.note for _, m in cells if m.note and m.intervals))
    for name, metrics in cells:
        if metrics.note in footnotes:
            name += f" ({footnotes.index(metrics.note) + 1})"
        figures = [_figure(getattr(metrics, key)) for key in shown]
        interval = metrics.intervals.get(shown[0], ()) if shown else ()
        figures.insert(1, " to ".join(map(_figure, interval)) or metrics.note or "")
        rows = f"{metrics.rows:,}" if metrics.rows else "–"
        table.add_row(plain(name), rows, *figures)
    out.line()
    out.print(table)
    for number, note in enumerate(footnotes, 1):
        say(f"({number}) {note}", "dim")


def _figure(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:.3f}" if 0.01 <= abs(value) < 1e4 else f"{value:.3g}"
