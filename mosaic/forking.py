"""When this process may be copied, which spares the copy all its imports."""

import sys

THREADED_LIBRARIES = {"grpc", "lightgbm", "polars", "torch"}


def is_fresh() -> bool:
    """Whether no library has been loaded whose threads a copy would wait for in vain."""
    return sys.platform == "linux" and THREADED_LIBRARIES.isdisjoint(sys.modules)
