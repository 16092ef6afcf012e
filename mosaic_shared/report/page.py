"""One self-contained HTML page from a template. Every value is escaped.

A template lies in the `templates` folder of the caller's package, and looks like this:

    {% extends "base.html" %}
    {% import "macros.html" as ui %}
    {% block title %}Death at {{ site }}{% endblock %}
    {% block body %}
      <section><h2>Results</h2><p>{{ ui.metric(metrics, "auroc") }}</p></section>
    {% endblock %}

macros.html documents the macros. The filters are `figure`, `count` and `percent`; the globals
are `HEADINGS`, `PRIMARY`, `LOWER_IS_BETTER`, `Dot`, `Line` and `pattern_words`.
"""

from functools import cache

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from mosaic_shared.evaluation.metrics import HEADINGS, PRIMARY
from mosaic_shared.report import charts, formats


def render(package: str, template: str, /, **context: object) -> str:
    return _environment(package).get_template(template).render(context)


@cache
def _environment(package: str) -> Environment:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("mosaic_shared.report")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # a page is rendered once, so compiling it is most of the cost
    )
    environment.filters.update(figure=formats.figure, count=formats.count, percent=formats.percent)
    environment.globals.update(
        HEADINGS=HEADINGS,
        PRIMARY=PRIMARY,
        LOWER_IS_BETTER=("mse", "balanced_mse", "deviance", "log_loss", "brier"),
        Dot=charts.Dot,
        Line=charts.Line,
        dot_axis=charts.dot_axis,
        line_axes=charts.line_axes,
        pattern_words=formats.pattern_words,
    )
    return environment
