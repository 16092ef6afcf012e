"""The `mosaic` command. Each command imports its own machinery, so that --help is quick."""

import io
import sys
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

from typer.main import get_command

from mosaic.cli import comparing, coordinator, direct, fetch, flower, inspect, site, studies
from mosaic.cli.common import command_group
from mosaic_shared.errors import MosaicError

if TYPE_CHECKING:
    from mosaic.workers import Workers

app = command_group(
    "Build one clinical prediction model across hospitals, without sharing a patient's row."
)
app.add_typer(studies.app)
app.add_typer(inspect.app)
app.add_typer(comparing.app)
app.add_typer(fetch.top)
app.add_typer(direct.top)
app.add_typer(coordinator.top)
app.add_typer(site.app, name="site")
app.add_typer(coordinator.app, name="coordinator")
app.add_typer(flower.app, name="flower")


@cache
def command() -> Callable[..., object]:
    return get_command(app)


def main(workers: "Workers | None" = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        command()(obj=workers)
    except (MosaicError, OSError) as error:
        from mosaic.display import alert

        alert("Error", _explained(error), "red")
        sys.exit(1)


def _explained(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}. Check the path and its permissions."
    return str(error)
