"""Test figures on the real data sets, through the `mosaic` command.

python -m benchmarks.real_data DATA_ROOT [key=value ...]
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polars as pl
from sklearn.metrics import mean_squared_error, roc_auc_score

STUDIES = (("heart_disease", "disease"), ("physionet2012", "death"), ("physionet2012", "log_los"))
MOSAIC = Path(sys.executable).with_name("mosaic")


def mosaic(*arguments: object) -> tuple[float, float]:
    """Wall seconds with start-up, and peak memory in MB."""
    started = time.perf_counter()
    command = [str(MOSAIC), *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"Failed: {' '.join(command)}")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def test_predictions(data: Path, run: Path, outcome: str) -> pl.DataFrame:
    """Each site's model scores a copy of its files that has no labels."""
    frames = []
    for site in sorted(path for path in data.iterdir() if path.is_dir()):
        copy, out = run / "new" / site.name, run / f"{site.name}.csv"
        shutil.copytree(site, copy, ignore=shutil.ignore_patterns("labels.csv"))
        mosaic("predict", run / "sites" / site.name / "model", "--data", copy, "--out", out)
        scored, labels = (pl.read_csv(f, infer_schema=False) for f in (out, site / "labels.csv"))
        tested = labels.filter(split="test").join(scored, on="id")
        frames.append(tested.select(pl.col(outcome, "prediction").cast(pl.Float64)).drop_nulls())
    return pl.concat(frames)


def measure(data: Path, outcome: str, overrides: list[str]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder)
        seconds, memory = mosaic("simulate", data, "--outcome", outcome, "--out", run, *overrides)
        results = json.loads((run / "metrics.json").read_bytes())
        truth, prediction = test_predictions(data, run, outcome)
    if results["family"] == "binomial":
        figure = f"AUROC {roc_auc_score(truth, prediction):.4f}"
    else:
        figure = f"MSE {mean_squared_error(truth, prediction):.4f}"
    return (
        f"| {data.name} `{outcome}` | {figure} | {results['rounds']} | {seconds:.1f} s "
        f"| {memory:.0f} MB | {results['bytes_sent'] / 1e6:.1f} MB |"
    )


if __name__ == "__main__":
    for name, column in STUDIES:
        print(measure(Path(sys.argv[1]) / name, column, sys.argv[2:]))
