"""Time and memory with a wide modality, through the `mosaic` command.

python -m benchmarks.wide [SITES] [SUBJECTS] [COLUMNS]
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.real_data import mosaic

FACTORS = 20


def write_sites(folder: Path, sites: int = 4, subjects: int = 500, columns: int = 20_000) -> None:
    rng = np.random.default_rng(0)
    loadings, genes = rng.normal(size=(FACTORS, columns)) / 5, [f"g{c}" for c in range(columns)]
    for site in range(sites):
        (here := folder / f"site{site}").mkdir(parents=True)
        factors, ids = rng.normal(size=(subjects, FACTORS)), pl.Series("id", range(subjects))
        expression = (8 + factors @ loadings + rng.normal(size=(subjects, columns))).round(3)
        pl.DataFrame(expression, genes).insert_column(0, ids).write_csv(here / "genes.csv")
        age = rng.normal(size=subjects)
        pl.DataFrame({"id": ids, "age": 60 + 10 * age}).write_csv(here / "clinical.csv")
        event = rng.logistic(size=subjects) < factors[:, :3].sum(axis=1) + age
        pl.DataFrame({"id": ids, "event": event}).write_csv(here / "labels.csv")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        data, run = Path(scratch) / "data", Path(scratch) / "run"
        write_sites(data, *map(int, sys.argv[1:]))
        seconds, memory = mosaic("simulate", data, "--outcome", "event", "--out", run)
        results = json.loads((run / "metrics.json").read_bytes())
    print(
        f"{seconds:.0f} s, {memory:.0f} MB, {results['rounds']} rounds, "
        f"{results['bytes_sent'] / 1e6:.0f} MB sent, AUROC {results['overall']['auroc']:.3f}"
    )
