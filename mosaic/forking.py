"""When this process may be copied, which spares the copy all its imports."""

import os
import sys

THREADED_LIBRARIES = {"grpc", "lightgbm", "polars", "torch"}


def is_fresh() -> bool:
    """Whether no library has been loaded whose threads a copy would wait for in vain."""
    return sys.platform == "linux" and THREADED_LIBRARIES.isdisjoint(sys.modules)


def fill_standard_streams() -> None:
    """Put the null device in the place of any that is closed, which a new pipe would take."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
