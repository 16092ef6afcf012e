"""What the direct runtime costs on loopback: an empty round, memory, and a whole study.

python -m benchmarks.direct_rounds DATA_ROOT
"""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from mosaic.config import resolve_settings
from mosaic.deployment.processes import MOSAIC
from mosaic.deployment.runtime import Deployment
from mosaic_client.connection import Route
from mosaic_client.direct import join
from mosaic_server.direct import DirectGrid

SITES, ROUNDS, REPEATS = 4, 500, 3
# Large enough that one kept message a round would show.
LOADED_BYTES = 2**18


@contextmanager
def echoing_sites(folder: Path) -> Iterator[DirectGrid]:
    sites = {f"site{index}": folder for index in range(SITES)}
    deployment = Deployment.create(sites, folder, resolve_settings(overrides=["outcome=y"]))
    consortium = deployment.consortium
    grid = DirectGrid(consortium, deployment.study.sites, consortium.register().address)
    echo = patch("mosaic_client.direct._Responder._reply", lambda _, request: request)
    with echo, ThreadPoolExecutor(SITES) as pool:
        try:
            for hospital in deployment.hospitals:
                pool.submit(join, hospital, Route.of(hospital))
            while len(grid.online()) < SITES:
                time.sleep(0.05)
            yield grid
        finally:
            grid.close(finished=True)


def round_seconds(grid: DirectGrid, size: int) -> float:
    started, data = time.perf_counter(), bytes(size)
    names = list(grid.send(data, grid.online()))
    waiting = len(names)
    while waiting:
        waiting -= len(grid.receive(names))
    return time.perf_counter() - started


def resident_megabytes() -> float:
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(os.getpid())])) / 1000


def study_seconds(command: str, data: Path) -> float:
    with TemporaryDirectory() as out:
        started = time.perf_counter()
        arguments = [*MOSAIC, command, str(data), "--outcome", "disease", "--out", f"{out}/run"]
        subprocess.run(arguments, check=True, capture_output=True)
        return time.perf_counter() - started


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with TemporaryDirectory() as folder, echoing_sites(Path(folder)) as grid:
        median = statistics.median(round_seconds(grid, 0) for _ in range(ROUNDS))
        print(f"An empty round with {SITES} sites: {1000 * median:.1f} ms (median of {ROUNDS})")
        for number in range(1, ROUNDS + 1):
            round_seconds(grid, LOADED_BYTES)
            if number % 100 == 0:
                print(f"After {number} rounds of {LOADED_BYTES:,} B: {resident_megabytes():.0f} MB")
    for command in ("simulate", "rehearse"):
        data = Path(sys.argv[1]) / "heart_disease"
        median = statistics.median(study_seconds(command, data) for _ in range(REPEATS))
        print(f"mosaic {command} on heart_disease: {median:.1f} s (median of {REPEATS})")
    print(f"Load average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
