"""Codes, text and images: the default against the pooled reference, on training rows.

python -m benchmarks.kinds DATA REPEATS outcome=COL [key=value ...]

The reference is one L2 logistic regression on standardised tables with missingness indicators,
log(1 + count) of codes, word TF-IDF, and 20 principal components of 32 x 32 pixels.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import GroupKFold

from benchmarks.cross_validate import training_labels
from benchmarks.references import FOLDS, ours
from mosaic.config import resolve_settings
from mosaic.run_folder import site_folders
from mosaic_shared.arrays import Array, Mask
from mosaic_shared.study.settings import Settings

RESAMPLES = 500


def block(files: list[Path], ids: pl.DataFrame, train: Mask) -> sparse.csr_array:
    table = pl.concat(pl.read_csv(file, infer_schema=False) for file in files)
    if "code" in table.columns:
        table = table.group_by("id").agg(pl.col("code").str.join("\n"))
    table = ids.join(table, "id", "left", maintain_order="left").drop("id")
    absent = sparse.csr_array(table[:, 0].is_null().to_numpy()[:, None].astype(float))
    if table.columns == ["code"]:
        texts, counter = table["code"].fill_null(""), CountVectorizer(analyzer=str.splitlines)
        return sparse.hstack([counter.fit(texts.filter(train)).transform(texts).log1p(), absent])
    if table.columns == ["text"]:
        texts = table["text"].fill_null("")
        return sparse.hstack([TfidfVectorizer().fit(texts.filter(train)).transform(texts), absent])
    if table.columns == ["path"]:
        images = (Image.open(files[0].parent / path).resize((32, 32)) for path in table["path"])
        pixels = np.array([np.asarray(image, float).ravel() for image in images])
        components = PCA(20, whiten=True, random_state=0).fit(pixels[train]).transform(pixels)
        return sparse.csr_array(components)
    parts = []
    for column in table.iter_columns():
        numbers = column.cast(pl.Float64, strict=False)
        if numbers.null_count() > column.null_count():
            parts.append(column.to_dummies().to_numpy())
            continue
        x = numbers.to_numpy()
        parts += [np.nan_to_num((x - np.nanmean(x[train])) / np.nanstd(x[train])), np.isnan(x)]
    return sparse.csr_array(np.column_stack(parts))


def reference(data: Path, rows: pl.DataFrame, y: Array, train: Mask) -> Array:
    names = sorted({path.name for path in data.glob("*/*.csv")} - {"labels.csv"})
    blocks = [block(sorted(data.glob(f"*/{name}")), rows.select("id"), train) for name in names]
    x = sparse.hstack(blocks, "csr")
    inner = list(GroupKFold(5).split(y[train], groups=rows["patient"].filter(train)))
    model = LogisticRegressionCV(Cs=np.geomspace(1e-3, 10, 9), cv=inner, scoring="neg_log_loss")
    return model.fit(x[train], y[train]).predict_proba(x[~train])[:, 1]


def held_out(data: Path, settings: Settings, repeat: int) -> pl.DataFrame:
    labels = {n: training_labels(site, FOLDS, repeat) for n, site in site_folders(data).items()}
    rows, frames = pl.concat(labels.values()), []
    y = rows[settings.outcome].cast(pl.Float64).to_numpy()
    for fold in range(FOLDS):
        train = (rows["fold"] != fold).to_numpy()
        tested = rows.with_columns(y=y).filter(~train)
        tested = tested.with_columns(pooled=reference(data, rows, y, train), repeat=repeat)
        frames.append(tested.join(ours(data, labels, fold, settings)[0], "id"))
    return pl.concat(frames).sort("id")


def main(data: Path, repeats: int, settings: Settings) -> None:
    """The standard error is of the difference in AUROC, over resampled patients."""
    warnings.simplefilter("ignore")  # the reference warns of slow solvers
    runs = [held_out(data, settings, repeat) for repeat in range(repeats)]
    y, patient = runs[0]["y"], np.unique(runs[0]["patient"], return_inverse=True)[1]

    def aurocs(weight: Array | None = None) -> Array:
        each = [
            [roc_auc_score(y, run[arm], sample_weight=weight) for arm in ("prediction", "pooled")]
            for run in runs
        ]
        return np.mean(each, axis=0)

    draws = np.random.default_rng(0).poisson(1, (RESAMPLES, patient.max() + 1)).astype(float)
    error = np.std([-np.diff(aurocs(draw[patient])) for draw in draws])
    own, pooled = aurocs()
    losses = (np.mean([log_loss(y, run[arm]) for run in runs]) for arm in ("prediction", "pooled"))
    print(
        f"| {data.name} | {own:.4f} | {pooled:.4f} | {own - pooled:+.4f} ± {error:.4f} "
        f"| {' | '.join(f'{loss:.4f}' for loss in losses)} |"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), resolve_settings(overrides=sys.argv[3:]))
