"""The `mosaic` command. Each command imports its own machinery, so that --help is quick."""

import atexit
import ctypes
import gc
import io
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from typer.main import get_command

from mosaic.cli import comparing, coordinator, direct, fetch, flower, inspect, site, studies
from mosaic.cli.common import command_group
from mosaic_shared.errors import MosaicError

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3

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
def command() -> Callable[[], object]:
    return get_command(app)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        command()()
    except (MosaicError, OSError) as error:
        from mosaic.display import alert

        alert("Error", _explained(error), "red")
        sys.exit(1)


def run() -> None:
    start_quickly()
    main()


def start_quickly() -> None:
    """Spare a process that is the command's own some work that no result depends on."""
    gc.set_threshold(200_000)  # imports make many objects and little garbage
    atexit.register(gc.freeze)
    if sys.platform == "linux":
        # The allocator then reuses a batch's scratch memory, and returns any larger array's.
        with suppress(AttributeError):  # only glibc has it
            set_limit = ctypes.CDLL(None).mallopt
            set_limit(M_MMAP_THRESHOLD, 8 << 20)
            set_limit(M_TRIM_THRESHOLD, 32 << 20)
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")  # idle threads would spin for 0.1 s
    if "compare" not in sys.argv[1:2]:
        # LightGBM imports whichever of these is installed, which takes a second.
        sys.modules.update(dict.fromkeys(("sklearn", "pandas")))  # type: ignore[arg-type]


def _explained(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}. Check the path and its permissions."
    return str(error)
