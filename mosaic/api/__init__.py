"""The Python API. It calls the functions that the commands call, and prints nothing."""

import logging

logging.getLogger("mosaic").addHandler(logging.NullHandler())
