"""Names for the kinds of array in use."""

from collections.abc import Iterable
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]


def spans(widths: Iterable[int]) -> list[slice]:
    """Where blocks of the given widths lie when set side by side."""
    return [slice(start, stop) for start, stop in pairwise(accumulate(widths, initial=0))]
