"""The consortium's report. Its wording is in `templates`, one file a part."""

from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import yaml

from mosaic_server.report.participants import described, pattern_grid
from mosaic_server.report.tables import write_tables
from mosaic_shared.files import write_atomically
from mosaic_shared.model.model import Model

if TYPE_CHECKING:
    from mosaic_server.results import Results


def write_report(model: Model, results: "Results", folder: Path) -> None:
    """Write folder/tables and, unless `report=false`, folder/report.html."""
    write_tables(model, results, folder / "tables")
    if not model.settings.report:
        return
    from mosaic_shared.report.page import render  # only a page pays for Jinja

    settings = msgspec.to_builtins(model.settings)
    page = render(
        __name__,
        "consortium.html",
        r=results,
        model=model,
        settings=model.settings,
        study=yaml.safe_dump(settings, sort_keys=False, allow_unicode=True),
        table_one=described(results),
        grid=pattern_grid(results),
    )
    write_atomically(folder / "report.html", page.encode())
