"""What the privacy defaults cost on physionet2012, at its own sites and cut into small ones.

python -m benchmarks.privacy_cost DATA_ROOT
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.real_data import mosaic

OPEN = ("privacy.min_count=1", "privacy.masking=false")
SMALL_SITES = (10, 20, 50)
REPEATS = 5


def dealt(data: Path, sites: int, folder: Path) -> Path:
    """The same rows, dealt at random to sites of equal size."""
    names = {path.name for path in data.glob("*/*.csv")}
    tables = {
        name: pl.concat(pl.read_csv(path, infer_schema=False) for path in data.glob(f"*/{name}"))
        for name in names
    }
    ids = tables["labels.csv"]["id"].sort()
    home = np.random.default_rng(0).permutation(len(ids)) % sites
    for site in range(sites):
        (folder / f"site{site}").mkdir(parents=True)
        for name, table in tables.items():
            own = table.filter(pl.col("id").is_in(ids.filter(home == site).to_list()))
            own.write_csv(folder / f"site{site}" / name)
    return folder


def measure(data: Path, *overrides: str) -> tuple[float, float]:
    """The test AUROC over all sites, and the seconds with start-up."""
    with tempfile.TemporaryDirectory() as run:
        seconds, _ = mosaic("simulate", data, "--outcome", "death", "--out", run, *overrides)
        return json.loads((Path(run) / "metrics.json").read_bytes())["overall"]["auroc"], seconds


def compare(name: str, data: Path, repeats: int) -> None:
    pairs = [(measure(data, *OPEN), measure(data)) for _ in range(repeats)]
    (open_auroc, _), (auroc, _) = pairs[0]
    open_time, time = (statistics.median(pair[arm][1] for pair in pairs) for arm in (0, 1))
    print(f"| {name} | {open_auroc:.4f} | {auroc:.4f} | {open_time:.1f} s | {time:.1f} s |")


if __name__ == "__main__":
    physionet = Path(sys.argv[1]) / "physionet2012"
    compare("Its own 4", physionet, REPEATS)
    for count in SMALL_SITES:
        with tempfile.TemporaryDirectory() as scratch:
            compare(
                f"{count} of {12_000 // count:,} stays", dealt(physionet, count, Path(scratch)), 1
            )
