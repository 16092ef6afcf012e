"""The start and the end of the command's own process, which a small study would mostly wait for."""

import atexit
import ctypes
import gc
import os
import sys
from contextlib import nullcontext, suppress

from mosaic.interrupts import watch_interrupts

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
STAGING_COMMANDS = {"simulate", "demo", "compare", "evaluate"}


def run() -> None:
    statuses: list[int] = []
    atexit.register(_leave, statuses)  # first, so that it is called last
    start_quickly()
    try:
        _run_command(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
    except SystemExit as ending:
        if isinstance(ending.code, int | None):
            statuses.append(ending.code or 0)
        raise


def start_quickly() -> None:
    """Spare the process some work that no result depends on."""
    gc.set_threshold(200_000)  # imports make many objects and little garbage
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


def _run_command(words: list[str]) -> None:
    """A simulation's workers start before the parser is loaded, as they have the most to load."""
    if simulating := words[:1] == ["simulate"]:
        from mosaic.workers import workers_for

    with workers_for(words[1:]) if simulating else nullcontext() as workers:
        if STAGING_COMMANDS.intersection(words[:1]):
            watch_interrupts()
        from mosaic.cli import main

        main(workers)


def _leave(statuses: list[int]) -> None:
    """Threads have ended and other exit handlers have run. All that is left is to free objects."""
    if statuses:
        with suppress(OSError):  # which Python then meets and reports, in its usual way out
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
            os._exit(statuses[0])
