"""Copying this process, which spares the copy all its imports."""

import ctypes
import os
import signal
import sys
from collections.abc import Callable
from functools import partial

THREADED_LIBRARIES = {"grpc", "numpy", "polars", "torch"}
PR_SET_PDEATHSIG = 1


def is_fresh() -> bool:
    """Whether no library has been loaded whose threads a copy would wait for in vain."""
    return sys.platform == "linux" and THREADED_LIBRARIES.isdisjoint(sys.modules)


def fill_standard_streams() -> None:
    """Put the null device in the place of any that is closed, which a new pipe would take."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def tied_to_parent() -> Callable[[], object] | None:
    """A `preexec_fn` by which Linux stops a child even when its parent gets SIGKILL."""
    if sys.platform != "linux":
        return None
    return partial(ctypes.CDLL(None).prctl, PR_SET_PDEATHSIG, int(signal.SIGTERM))


def end_with_parent() -> None:
    if tie := tied_to_parent():
        tie()
