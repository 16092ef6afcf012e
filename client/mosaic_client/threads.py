"""Work on many rows, shared among the cores. NumPy and Polars release the interpreter's lock."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

import numpy as np

from mosaic_shared.cores import cores

Item = TypeVar("Item")
Result = TypeVar("Result")

BATCH_ROWS = 16_384
# Sites simulated at once share these, as each further thread would hold on to memory of its own.
_WORKERS = ThreadPoolExecutor(cores())
# Freeing this raises glibc's trim threshold to twice its size (see mallopt(3)). Otherwise every
# batch hands its scratch memory back to the system, and the next one faults it in again.
np.empty(6_000_000, np.uint8)


def in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """The results, in order. `function` must not call this in turn, or it may wait for ever."""
    rest = iter(items)
    first = list(islice(rest, 2))
    run = _WORKERS.map if first[1:] else map
    return list(run(function, chain(first, rest)))


def in_batches(function: Callable[[slice], Result], rows: int) -> list[Result]:
    """A batch is small enough to stay in the processor's cache from one step to the next."""
    return in_threads(function, (slice(at, at + BATCH_ROWS) for at in range(0, rows, BATCH_ROWS)))
