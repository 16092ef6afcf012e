"""The default against pooled linear, pooled boosting and each site alone, on training rows.

python -m benchmarks.references DATA REPEATS key=value ...

Each repeat is a new five-fold cross-validation, on which all four methods are paired.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from scipy import optimize, stats
from sklearn import ensemble, linear_model, metrics
from sklearn.model_selection import KFold

from benchmarks.cross_validate import training_labels, write_fold
from mosaic.config import resolve_settings
from mosaic.run_folder import site_folders
from mosaic.simulation import simulate
from mosaic_client.scoring import score_folder
from mosaic_shared.arrays import Array
from mosaic_shared.evaluation.pairs import concordance
from mosaic_shared.model.store import load_model
from mosaic_shared.study.settings import Settings

FOLDS = 5
PENALTIES = np.geomspace(1, 1e4, 5)
METHODS = ("MOSAIC", "pooled linear", "pooled boosting", "site alone")


def pooled_table(data: Path, labels: dict[str, pl.DataFrame]) -> tuple[pl.DataFrame, Array]:
    """The labels of all sites, and their features with NaN where missing."""
    rows, blocks = pl.concat(t.with_columns(site=pl.lit(site)) for site, t in labels.items()), []
    for name in sorted({path.name for path in data.glob("*/*.csv")} - {"labels.csv"}):
        files = [pl.read_csv(f, infer_schema=False) for f in sorted(data.glob(f"*/{name}"))]
        table = rows.select("id").join(pl.concat(files), "id", "left", maintain_order="left")
        for column in table.drop("id").iter_columns():
            numbers = column.cast(pl.Float64, strict=False)
            is_numeric = numbers.null_count() == column.null_count()
            blocks.append(numbers.to_numpy() if is_numeric else column.to_dummies().to_numpy())
    return rows, np.column_stack(blocks)


def linear(family: str, x: Array, y: Array, new: Array) -> Array:
    """On standardised, zero-filled columns and missingness, with a cross-validated ridge."""
    mean, deviation = np.nanmean(x, axis=0), np.nanstd(x, axis=0) + 1e-9
    gaps = np.unique(np.isnan(x), axis=1, return_index=True)[1]
    x, new = (
        np.hstack(
            [np.nan_to_num((m - mean) / deviation) * (deviation > 1e-8), np.isnan(m[:, gaps])]
        )
        for m in (x, new)
    )
    if family == "gaussian":
        return linear_model.RidgeCV(np.geomspace(1, 1e5, 11)).fit(x, y).predict(new)
    if family == "survival":
        splits = list(KFold(3, shuffle=True, random_state=0).split(x))
        losses = [
            sum(_cox_loss(_cox(x[a], y[a], penalty), x[b], y[b], 0)[0] for a, b in splits)
            for penalty in PENALTIES
        ]
        return new @ _cox(x, y, PENALTIES[np.argmin(losses)])
    model = linear_model.LogisticRegressionCV(Cs=1 / PENALTIES, cv=3, scoring="neg_log_loss")
    return model.fit(x, y).predict_proba(new)


def _cox(x: Array, y: Array, penalty: float) -> Array:
    start = np.zeros(x.shape[1])
    return optimize.minimize(_cox_loss, start, (x, y, penalty), "L-BFGS-B", True, tol=1e-6).x


def _cox_loss(coef: Array, x: Array, y: Array, penalty: float) -> tuple[float, Array]:
    (time, event), score = y.T, x @ coef
    risk, place = np.exp(score - score.max()), np.unique(time, return_inverse=True)[1]
    at_risk = np.bincount(place, risk)[::-1].cumsum()[::-1] + 1e-300
    expected = risk * (np.bincount(place, event) / at_risk).cumsum()[place]
    loss = event @ (np.log(at_risk[place]) - score + score.max()) + penalty * coef @ coef / 2
    return float(loss), (expected - event) @ x + penalty * coef


def boosting(family: str, x: Array, y: Array, new: Array) -> Array:
    if family == "gaussian":
        regressor = ensemble.HistGradientBoostingRegressor(early_stopping=True, random_state=0)
        return regressor.fit(x, y).predict(new)
    classifier = ensemble.HistGradientBoostingClassifier(early_stopping=True, random_state=0)
    return classifier.fit(x, y).predict_proba(new)


def ours(
    data: Path, labels: dict[str, pl.DataFrame], fold: int, settings: Settings
) -> tuple[pl.DataFrame, str]:
    with tempfile.TemporaryDirectory() as folder:
        copy, frames = Path(folder) / "data", []
        for site, own in labels.items():
            write_fold(data / site, own, fold, copy / site)
        run = simulate(copy, Path(folder) / "run", settings)
        for site in labels:
            model = load_model(run.folder / "sites" / site / "model")
            frames.append(
                score_folder(model, copy / site, settings.reading, accept_units=True).table
            )
    return pl.concat(frame.drop("flags") for frame in frames), run.results.family


def one_fold(
    data: Path, labels: dict[str, pl.DataFrame], fold: int, settings: Settings
) -> dict[str, float]:
    """Each method's loss: MSE, log loss, or one less the within-site C-index."""
    scored, family = ours(data, labels, fold, settings)
    rows, x = pooled_table(data, labels)
    y = rows.select(pl.col(settings.label_columns).cast(pl.Float64)).to_numpy()
    known, site = ~np.isnan(y).any(axis=1), rows["site"].to_numpy()
    y = y if family == "survival" else y[:, 0]
    train, test = (known & ((rows["fold"] == fold).to_numpy() == side) for side in (False, True))
    scored = rows.filter(test).select("id").join(scored, "id", "left", maintain_order="left")
    own = scored.select("^p_.*$" if family == "multiclass" else "prediction").to_numpy().squeeze()
    predictions = {
        "MOSAIC": np.column_stack([1 - own, own]) if family == "binomial" else own,
        "pooled linear": linear(family, x[train], y[train], x[test]),
    }
    if family != "survival":
        predictions["pooled boosting"] = boosting(family, x[train], y[train], x[test])
    if len(labels) > 1:
        predictions["site alone"] = alone = np.zeros_like(predictions["pooled linear"])
        for name in np.unique(site[test]):
            here = site == name
            alone[here[test]] = linear(family, x[train & here], y[train & here], x[test & here])
    return {name: _loss(family, y[test], each, site[test]) for name, each in predictions.items()}


def _loss(family: str, y: Array, prediction: Array, site: Array) -> float:
    if family == "survival":
        strata = (site == name for name in np.unique(site))
        pairs = np.sum([concordance(y[s, 0], y[s, 1], prediction[s]) for s in strata], axis=0)
        return float(1 - pairs[0] / pairs[1])
    return float(
        (metrics.mean_squared_error if family == "gaussian" else metrics.log_loss)(y, prediction)
    )


def main(data: Path, repeats: int, settings: Settings) -> None:
    warnings.simplefilter("ignore")  # the references warn of empty columns and of slow solvers
    folds = []
    for repeat in range(repeats):
        labels = {n: training_labels(site, FOLDS, repeat) for n, site in site_folders(data).items()}
        folds += [one_fold(data, labels, fold, settings) for fold in range(FOLDS)]
    losses = {name: np.array([fold[name] for fold in folds]) for name in folds[0]}
    best = min(list(losses)[1:], key=lambda name: losses[name].mean())
    gap = losses["MOSAIC"] - losses[best]
    cells = (f"{losses[name].mean():.4f}" if name in losses else "–" for name in METHODS)
    print(
        f"| {data.name} `{settings.outcome}` | {len(folds)} | {' | '.join(cells)} "
        f"| {gap.mean():+.4f} ± {stats.sem(gap):.4f} |"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), resolve_settings(overrides=sys.argv[3:]))
