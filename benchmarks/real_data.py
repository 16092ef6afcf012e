"""Test figures on the real data sets, through the `mosaic` command.

python -m benchmarks.real_data DATA_ROOT [key=value ...]
"""

import json
import os
import select
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import accuracy_score, mean_squared_error, roc_auc_score

from mosaic.config import resolve_settings
from mosaic_shared.evaluation.pairs import concordance
from mosaic_shared.study.settings import Settings

STUDIES = (
    ("heart_disease", "disease"),
    ("physionet2012", "death"),
    ("physionet2012", "death", "encoder=neural"),
    ("physionet2012", "log_los"),
    ("physionet2012", "los_days"),
    ("physionet2012", "time_1y", "event=event_1y"),
    ("tcga_brca", "time", "event=event"),
    ("mfeat", "digit", "family=multiclass"),
    ("vaers_text", "serious"),
    ("eicu_demo", "death"),
    ("covid_cxr_hannover", "in_icu"),
)
SAMPLE_SECONDS = 0.02
MOSAIC = Path(sys.executable).with_name("mosaic")


def mosaic(*arguments: object) -> tuple[float, float]:
    return timed(MOSAIC, *arguments)


def timed(*words: object) -> tuple[float, float]:
    """Wall seconds with start-up, and the peak of all its processes' resident memory, in MB."""
    command, peak, started = list(map(str, words)), 0, time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        ended = os.pidfd_open(process.pid)
        while not select.select([ended], [], [], SAMPLE_SECONDS)[0]:
            peak = max(peak, _resident_bytes(process.pid))
        os.close(ended)
    if process.returncode:
        raise SystemExit(f"Failed: {' '.join(command)}")
    return time.perf_counter() - started, peak / 2**20


def _resident_bytes(pid: int) -> int:
    """Of a process and those below it. A page that they share counts once for each."""
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_bytes().split()[1])
        children = Path(f"/proc/{pid}/task/{pid}/children").read_bytes().split()
    except OSError:
        return 0
    return pages * os.sysconf("SC_PAGE_SIZE") + sum(_resident_bytes(int(c)) for c in children)


def test_predictions(data: Path, run: Path) -> pl.DataFrame:
    """Each site's model scores a copy of its files that has no labels."""
    frames = []
    for site in sorted(path for path in data.iterdir() if path.is_dir()):
        copy, out = run / "new" / site.name, run / f"{site.name}.csv"
        shutil.copytree(site, copy, ignore=shutil.ignore_patterns("labels.csv"))
        mosaic("predict", run / "sites" / site.name / "model", "--data", copy, "--out", out)
        scored, labels = (pl.read_csv(f, infer_schema=False) for f in (out, site / "labels.csv"))
        frames.append(
            labels.filter(split="test").join(scored, on="id").with_columns(site=pl.lit(site.name))
        )
    return pl.concat(frames)


def figure(rows: pl.DataFrame, family: str, settings: Settings) -> str:
    columns = pl.col(*settings.label_columns, "prediction").cast(pl.Float64)
    rows = rows.select("site", columns).drop_nulls()
    truth, prediction = rows[settings.outcome], rows["prediction"]
    if family == "survival":
        sites = rows.partition_by("site", include_key=False)
        concordant, comparable = np.sum([concordance(*site.to_numpy().T) for site in sites], axis=0)
        return f"within-site C {concordant / comparable:.4f}"
    if family == "binomial":
        return f"AUROC {roc_auc_score(truth, prediction):.4f}"
    if family == "multiclass":
        return f"accuracy {accuracy_score(truth, prediction):.4f}"
    return f"MSE {mean_squared_error(truth, prediction):.4f}"


def measure(data: Path, outcome: str, overrides: list[str]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder)
        seconds, memory = mosaic("simulate", data, "--outcome", outcome, "--out", run, *overrides)
        results = json.loads((run / "metrics.json").read_bytes())
        rows = test_predictions(data, run)
    settings = resolve_settings(overrides=[f"outcome={outcome}", *overrides])
    study = f"{data.name} `{' '.join([outcome, *overrides])}`"
    return (
        f"| {study} | {figure(rows, results['family'], settings)} "
        f"| {results['rounds']} | {seconds:.1f} s "
        f"| {memory:.0f} MB | {results['bytes_sent'] / 1e6:.1f} MB |"
    )


if __name__ == "__main__":
    for name, column, *extra in STUDIES:
        print(measure(Path(sys.argv[1]) / name, column, [*extra, *sys.argv[2:]]), flush=True)
