"""Compare settings by cross-validation on the training rows. No test row is ever scored.

python -m benchmarks.cross_validate DATA OUTCOME "overrides A" "overrides B" ... [--folds K]
"""

import argparse
import shlex
import sys
import tempfile
from pathlib import Path

import polars as pl
from scipy import stats
from scipy.special import xlogy
from sklearn.metrics import roc_auc_score

from mosaic.config import resolve_settings
from mosaic.run_folder import site_folders
from mosaic.simulation import simulate
from mosaic_client.labels import patient_hashes
from mosaic_client.scoring import score_folder
from mosaic_shared.model.store import load_model

# Not the study's seed, whose hashes already deal the rows to its own inner folds.
FOLD_SEED = 2**32 - 1


def training_labels(site: Path, folds: int, repeat: int = 0) -> pl.DataFrame:
    """The training rows of labels.csv, each with its patient and that patient's fold."""
    labels = pl.read_csv(site / "labels.csv", infer_schema=False)
    if "split" not in labels.columns:
        raise SystemExit(f"{site / 'labels.csv'} needs a split column to name its training rows.")
    labels = labels.filter(pl.col("split").str.to_lowercase().ne_missing("test"))
    labels = labels.with_columns(patient=pl.coalesce("^patient$", "id"))
    return labels.with_columns(fold=patient_hashes(labels["patient"], FOLD_SEED - repeat) % folds)


def write_fold(site: Path, labels: pl.DataFrame, fold: int, copy: Path) -> None:
    """Copy a site without its test rows; the fold takes their place."""
    copy.mkdir(parents=True)
    tested = pl.read_csv(site / "labels.csv", infer_schema=False).join(labels, on="id", how="anti")
    for images in (path for path in site.iterdir() if path.is_dir()):
        (copy / images.name).symlink_to(images.resolve())
    for path in site.glob("*.csv"):
        table = pl.read_csv(path, infer_schema=False)
        table.join(tested, on="id", how="anti", maintain_order="left").write_csv(copy / path.name)
    split = pl.when(fold=fold).then(pl.lit("test")).otherwise(pl.lit("train"))
    labels.with_columns(split=split).drop("fold").write_csv(copy / "labels.csv")


def held_out(data: Path, outcome: str, arm: str, fold: int, folds: int) -> pl.DataFrame:
    """The fold's labelled rows, each with its loss under its own site's model."""
    settings = resolve_settings(overrides=[f"outcome={outcome}", *shlex.split(arm)])
    sites, frames = site_folders(data), []
    labels = {name: training_labels(site, folds) for name, site in sites.items()}
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / "data"
        for name, site in sites.items():
            write_fold(site, labels[name], fold, copy / name)
        run = simulate(copy, Path(folder) / "run", settings)
        for name in sites:
            model = load_model(run.folder / "sites" / name / "model")
            scored = score_folder(model, copy / name, settings.reading, accept_units=True).table
            rows = labels[name].filter(fold=fold).join(scored, on="id").sort("id")
            patient = name + "/" + pl.col("patient")
            frames.append(rows.select("prediction", patient=patient, truth=outcome))
    rows, binary = pl.concat(frames).drop_nulls(), run.results.family == "binomial"
    truth, mean = (rows[column].cast(pl.Float64).to_numpy() for column in ("truth", "prediction"))
    loss = -xlogy(truth, mean) - xlogy(1 - truth, 1 - mean) if binary else (truth - mean) ** 2
    print(f"{arm}, fold {fold}: {loss.mean():.4f}", file=sys.stderr)
    return rows.with_columns(truth=truth, loss=loss, binary=binary)


def summary(rows: pl.DataFrame, first: pl.DataFrame) -> str:
    """The loss, its difference from the first arm's ± a standard error over patients, and AUROC."""
    difference = rows["loss"] - first["loss"]
    centred = rows.with_columns(loss=difference - difference.to_numpy().mean())
    totals = centred.group_by("patient").agg(pl.sum("loss"))["loss"].to_numpy()
    error = stats.sem(totals) * len(totals) / len(rows)
    loss = (
        f"{rows['loss'].to_numpy().mean():.4f} | {difference.to_numpy().mean():+.4f} ± {error:.4f}"
    )
    if not rows["binary"].all():
        return f"MSE {loss} |"
    return f"log loss {loss} | AUROC {roc_auc_score(rows['truth'], rows['prediction']):.4f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("outcome", help="a numeric or 0/1 column of labels.csv")
    parser.add_argument("arms", nargs="+", help="each a quoted list of key=value")
    parser.add_argument("--folds", type=int, default=5)
    given, arms = parser.parse_args(), []
    for arm in given.arms:
        parts = (
            held_out(given.data, given.outcome, arm, k, given.folds) for k in range(given.folds)
        )
        arms.append(pl.concat(parts))
        print(f"| `{arm}` | {summary(arms[-1], arms[0])} |", flush=True)


if __name__ == "__main__":
    main()
