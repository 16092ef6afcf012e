"""Running the product on simulated samples, through files as a user would."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from scipy import stats

from benchmarks.simulation import Population, Sample, UnlikeSites, write_sites
from mosaic.config import resolve_settings
from mosaic.run_folder import Run
from mosaic.simulation import simulate
from mosaic_shared.arrays import Array
from mosaic_shared.model.store import load_model
from mosaic_shared.study.rows import Rows

# The overrides under which estimators are compared on simulated data.
EXACT = ("privacy.min_count=1",)


def unlike_nonlinear(seed: int, n: int = 5000) -> tuple[Sample, Sample]:
    """One replication: `n` labelled and `n` unlabelled training rows, and a balanced test set."""
    rng = np.random.default_rng(seed)
    population, sites = Population.draw(rng, "nonlinear"), UnlikeSites.draw(rng)
    training = population.sample_unlike(rng, sites, n, unlabelled=n)
    return training, population.balanced_test(rng, unlike=sites)


@contextmanager
def fitted(sample: Sample, *overrides: str) -> Iterator[Run]:
    settings = resolve_settings(overrides=["outcome=y", "test_fraction=0", *overrides])
    with tempfile.TemporaryDirectory() as folder:
        write_sites(sample, Path(folder) / "data")
        yield simulate(Path(folder) / "data", Path(folder) / "run", settings)


def as_rows(sample: Sample) -> Rows:
    return Rows(tuple(sample.x), sample.observed, sample.y, np.arange(len(sample.y)))


def predict_at_sites(run: Run, sample: Sample) -> Array:
    """Each row by its own site's calibrated model."""
    rows, prediction = as_rows(sample), np.empty(len(sample.y))
    for site in np.unique(sample.site):
        model, here = load_model(run.folder / f"sites/site{site}/model"), sample.site == site
        prediction[here] = model.predict(rows.take(here))
    return prediction


def mean_with_interval(values: list[float] | Array) -> str:
    """The mean, with its 95% interval over replications."""
    margin = stats.sem(values) * stats.t.ppf(0.975, len(values) - 1)
    return f"{np.mean(values):.4f} ± {margin:.4f}"
