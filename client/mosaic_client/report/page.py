"""The site's figures as one HTML page."""

from rich import filesize

from mosaic_client.report.figures import OTHER_PATTERNS, Cell, Difference, SiteFigures
from mosaic_client.report.verdict import LOWER_IS_BETTER, verdict
from mosaic_shared.evaluation.metrics import HEADINGS
from mosaic_shared.report.charts import Dot
from mosaic_shared.report.formats import count, figure, pattern_words, percent
from mosaic_shared.report.page import render

MODELS = {
    "alone": "Site alone",
    "first_stage": "First stage",
    "calibrated": "Calibrated",
    "without_site": "Without this site",
}
LISTED_DIFFERENCES = 15


def site_page(figures: SiteFigures) -> str:
    patterns = {
        name if name == OTHER_PATTERNS else pattern_words(name, figures.modalities): cell
        for name, cell in figures.by_pattern.items()
    }
    return render(
        "mosaic_client.report",
        "site.html",
        figures=figures,
        verdict=verdict(figures),
        better="lower" if figures.metric in LOWER_IS_BETTER else "higher",
        models={name: title for name, title in MODELS.items() if name in figures.models},
        measures=[
            key
            for key in HEADINGS
            if any(getattr(each, key) is not None for each in figures.models.values())
        ],
        patterns=patterns,
        dots=lambda name: _dots(name, figures.overall, patterns),
        differences=list(map(_difference, figures.differences[:LISTED_DIFFERENCES])),
        size=filesize.decimal,
    )


def _dots(contrast: str, overall: Cell, patterns: dict[str, Cell]) -> list[Dot]:
    """Patterns without an interval are left out: the table of patterns says why."""

    def dot(label: str, cell: Cell) -> Dot:
        found, total = cell.contrasts[contrast], cell is overall
        return Dot(label, found.difference, found.interval, found.note, count(cell.rows), total)

    dots = (dot(*each) for each in patterns.items())
    return [dot("All test rows", overall), *(each for each in dots if each.interval)]


def _difference(found: Difference) -> tuple[str, ...]:
    if found.column is None:
        label = f"Has {found.modality}"
    else:
        label = f"{found.modality}: {found.column}" + (f" = {found.level}" if found.level else "")
    share = found.column is None or found.level is not None
    values = (percent(each) if share else figure(each) for each in (found.here, found.elsewhere))
    return label, *values, f"{found.standardised:+.2f}".replace("-", "−")
