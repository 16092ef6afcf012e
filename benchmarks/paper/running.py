"""Running cells side by side, each saved as it ends."""

import json
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.paper.cells import Cell, Outcome
from benchmarks.paper.prediction import measure_prediction
from benchmarks.paper.recovery import measure_recovery


def run_cells(cells: Sequence[Cell], cache: Path, workers: int) -> None:
    """Run those that `cache` lacks."""
    cache.mkdir(parents=True, exist_ok=True)
    waiting = [cell for cell in cells if not _path(cache, cell).exists()]
    if workers == 1:
        for cell in waiting:
            _run(cache, cell)
        return
    with ProcessPoolExecutor(workers, mp_context=get_context("spawn")) as pool:
        list(pool.map(partial(_run, cache), waiting))


def cached(cells: Sequence[Cell], cache: Path) -> dict[Cell, Outcome]:
    paths = {cell: _path(cache, cell) for cell in cells}
    return {cell: json.loads(path.read_text()) for cell, path in paths.items() if path.exists()}


def _run(cache: Path, cell: Cell) -> None:
    started, path = time.process_time(), _path(cache, cell)
    measure = measure_recovery if cell.experiment == "recovery" else measure_prediction
    with threadpool_limits(1):
        outcome = measure(cell)
    # Renaming is atomic, so an interruption leaves no half-written cell.
    partial_path = path.with_suffix(".partial")
    partial_path.write_text(json.dumps(outcome))
    partial_path.replace(path)
    print(f"{cell.key} {time.process_time() - started:.1f} s", file=sys.stderr)


def _path(cache: Path, cell: Cell) -> Path:
    return cache / f"{cell.key}.json"
