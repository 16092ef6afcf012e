"""The default estimator in simulation: against the paper's, under informative missingness, and
how often its intervals cover.

python -m benchmarks.estimator paper|missingness|coverage [REPLICATIONS]
"""

import sys
from dataclasses import replace
from itertools import product

import numpy as np
from msgspec import structs
from scipy import stats
from scipy.special import expit
from sklearn.linear_model import RidgeCV

from benchmarks.harness import EXACT, as_rows, fitted, predict_at_sites
from benchmarks.simulation import (
    MODALITIES,
    RANK,
    Family,
    Population,
    Sample,
    UnlikeSites,
    balanced_mse,
)
from mosaic_shared.arrays import Array, Indices, Mask
from mosaic_shared.model.calibrating import calibrated
from mosaic_shared.model.store import load_model
from mosaic_shared.study.settings import Calibrating

UNLABELLED = 5000
PAPER = ("preset=paper", f"ranks.shared={RANK}", f"ranks.specific={RANK}")
PAPER_PENALTIES = (0.1, 0.3, 0.6, 0.9, 1.3, 1e6)


def against_paper(seeds: range) -> None:
    """The paper's estimator gets the true ranks, and the penalty that does best on the test set."""
    ratios = []
    for rho, n in product((0.0, 0.6), (200, 500, 1000)):
        default, *paper = np.mean([_excess_errors(seed, rho, n) for seed in seeds], axis=0)
        ratios.append(default / min(paper))
        print(f"| {rho} | {n} | {default:.4f} | {min(paper):.4f} | {ratios[-1]:.2f} |", flush=True)
    print(f"Geometric mean: {stats.gmean(ratios):.3f}")


def _excess_errors(seed: int, rho: float, n: int) -> list[float]:
    rng = np.random.default_rng(seed)
    population = Population.draw(rng, rho=rho)
    training, test = population.sample(rng, n, unlabelled=UNLABELLED), population.balanced_test(rng)
    with fitted(training, *EXACT) as run:
        predictions = [predict_at_sites(run, test)]
    with fitted(training, *EXACT, *PAPER, "calibration.enabled=false") as run:
        model = load_model(run.folder / "model")
    for penalty in PAPER_PENALTIES:
        settings = structs.replace(model.settings, calibration=Calibrating(penalty=penalty))
        predictions.append(prediction := np.empty(len(test.y)))
        for site in np.unique(test.site):
            own = as_rows(training).take(training.site == site)
            local = calibrated(structs.replace(model, settings=settings), own)
            prediction[test.site == site] = local.predict(as_rows(test).take(test.site == site))
    return [balanced_mse(test, each, population.best_prediction(test)) for each in predictions]


def under_informative_missingness(seeds: range) -> None:
    for kind in ("observed values", "outcome", "site"):
        errors = np.array([_errors_when_missing_by(kind, seed) for seed in seeds])
        cells = []
        for logs in np.log(errors[:, :1] / errors[:, 1:]).T:
            upper = logs.mean() + stats.sem(logs) * stats.t.ppf(0.975, len(logs) - 1)
            cells.append(f"{np.exp(logs.mean()):.3f} ({np.exp(upper):.3f})")
        print(f"| {kind} | {' | '.join(cells)} |", flush=True)


def _errors_when_missing_by(kind: str, seed: int, n: int = 1000) -> list[float]:
    rng = np.random.default_rng(seed)
    population, unlike = Population.draw(rng), UnlikeSites.draw(rng)
    offsets = rng.normal(size=len(unlike.sizes))

    def draw(rows: int) -> Sample:
        if kind == "site":
            sample = population.sample_unlike(rng, unlike, rows)
            return replace(sample, y=sample.y + offsets[sample.site])
        sample = population.sample(rng, rows, q=1.0)
        driver = sample.y / 2 if kind == "outcome" else sample.latent[:, 0]
        observed = rng.random((rows, MODALITIES)) < expit(0.4 + driver)[:, None]
        if kind == "observed values":
            observed[:, 0] = True
        empty = np.flatnonzero(~observed.any(axis=1))
        observed[empty, rng.integers(MODALITIES, size=len(empty))] = True
        x = tuple(np.where(observed[:, [m]], block, np.nan) for m, block in enumerate(sample.x))
        return replace(sample, x=x, observed=observed)

    training, test = draw(n + UNLABELLED), draw(2000)
    training.y[n:] = np.nan
    with fitted(training, *EXACT) as run:
        ours = predict_at_sites(run, test)
    by_pattern = _ridge_by(
        training, test, *(_pattern_numbers(s.observed) for s in (training, test))
    )
    by_site = _ridge_by(training, test, training.site, test.site)
    return [float(np.mean((each - test.y) ** 2)) for each in (ours, by_pattern, by_site)]


def _pattern_numbers(observed: Mask) -> Indices:
    return observed @ 2 ** np.arange(MODALITIES)


def _ridge_by(training: Sample, test: Sample, groups: Indices, test_groups: Indices) -> Array:
    """One cross-validated ridge a group, on zero-filled columns and presence."""
    x, new = (np.nan_to_num(np.hstack([*s.x, s.observed])) for s in (training, test))
    labelled, prediction = ~np.isnan(training.y), np.empty(len(new))
    for group in np.unique(test_groups):
        own = labelled & (groups == group)
        own = own if own.sum() > 2 else labelled
        ridge = RidgeCV(np.geomspace(0.1, 1e5, 25)).fit(x[own], training.y[own])
        prediction[test_groups == group] = ridge.predict(new[test_groups == group])
    return prediction


def coverage(seeds: range) -> None:
    """With the default privacy settings. A small pattern has under 30 training rows at its site."""
    families: tuple[Family, ...] = ("gaussian", "poisson")
    for family, n in product(families, (200, 1000, 4000)):
        covered, small = np.hstack([_covered(seed, family, n) for seed in seeds])
        in_small = f"{covered[small].mean():.1%}" if small.any() else "–"
        print(f"| {family} | {n} | {covered.mean():.1%} | {in_small} |", flush=True)


def _covered(seed: int, family: Family, n: int) -> Mask:
    rng = np.random.default_rng(seed)
    population = Population.draw(rng, rho=0.3)
    training = population.sample(rng, n, unlabelled=1000, family=family)
    test, parts = population.balanced_test(rng, family=family), []
    with fitted(training, f"family={family}") as run:
        for site in np.unique(test.site):
            rows = as_rows(test).take(test.site == site)
            estimate = load_model(run.folder / f"sites/site{site}/model").estimate(rows)
            own = training.observed[(training.site == site) & ~np.isnan(training.y)]
            counts = np.bincount(_pattern_numbers(own), minlength=2**MODALITIES)
            covered = (estimate.lower <= rows.outcome) & (rows.outcome <= estimate.upper)
            parts.append([covered, counts[_pattern_numbers(rows.observed)] < 30])
    return np.hstack(parts)


if __name__ == "__main__":
    study, replications = {
        "paper": (against_paper, 20),
        "missingness": (under_informative_missingness, 50),
        "coverage": (coverage, 20),
    }[sys.argv[1]]
    study(range(int(sys.argv[2]) if len(sys.argv) > 2 else replications))
