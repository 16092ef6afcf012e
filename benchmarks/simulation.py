"""The simulation of the paper's section 4, and its error measures.

The paper's supplement is not available, so the numerical settings are this project's.
"""

from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Literal, Self

import numpy as np
import polars as pl
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.linalg import block_diag, orthogonal_procrustes
from scipy.special import expit
from scipy.stats import ortho_group

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Index = NDArray[np.int64]
Regime = Literal["linear", "nonlinear"]
Family = Literal["gaussian", "binomial", "poisson"]

MODALITIES = 3
RANK = 5
LATENT = RANK * (1 + MODALITIES)
COLUMNS = 40
NOISE = COLUMNS - 2 * RANK
PATTERNS: Mask = np.array(list(product([False, True], repeat=MODALITIES))[1:])


@dataclass(frozen=True)
class Sample:
    x: tuple[Array, ...]  # three of (n, 40); NaN where unobserved, so that a leak is loud
    latent: Array  # (n, 20): shared, then the three specific blocks
    observed: Mask  # (n, 3)
    y: Array  # (n,); NaN where unlabelled
    site: Index  # (n,)
    shift: Array  # (n, 20): the latent mean of each row's site
    family: Family


@dataclass(frozen=True)
class UnlikeSites:
    """Six sites that differ in size, case mix and missingness."""

    sizes: Array  # (6,) shares of the rows
    shifts: Array  # (6, 20) latent means
    q: Array  # (6, 3) chance of seeing each modality; 0 where the site lacks it

    @classmethod
    def draw(cls, rng: Generator) -> Self:
        ratio = np.array([1, 1, 2, 2, 4, 8])
        q = rng.uniform(0.2, 0.9, (len(ratio), MODALITIES))
        q[rng.choice(len(ratio), 2, replace=False), rng.choice(MODALITIES, 2, replace=False)] = 0
        return cls(ratio / ratio.sum(), rng.normal(0, 0.5, (len(ratio), LATENT)), q)


@dataclass(frozen=True)
class Population:
    """What is drawn once a replication."""

    rotation: Array  # Q, (3, 40, 40)
    scale: Array  # s, (3, 40)
    warp: Array  # W, (3, 40, 40)
    beta: Array  # (20,), four unit blocks
    regime: Regime
    rho: float

    @classmethod
    def draw(cls, rng: Generator, regime: Regime = "linear", rho: float = 0.0) -> Self:
        if regime not in ("linear", "nonlinear"):
            raise ValueError(f"Unknown regime {regime!r}. Use 'linear' or 'nonlinear'.")
        rotation = ortho_group.rvs(COLUMNS, size=MODALITIES, random_state=rng)
        signal = rng.uniform(1.5, 3, (MODALITIES, 2 * RANK))
        noise = rng.uniform(0.3, 0.7, (MODALITIES, NOISE))
        # W is drawn in both regimes, so that one seed pairs them.
        warp = rng.normal(0, COLUMNS**-0.5, (MODALITIES, COLUMNS, COLUMNS))
        beta = rng.normal(size=(1 + MODALITIES, RANK))
        beta /= np.linalg.norm(beta, axis=1, keepdims=True)
        return cls(rotation, np.hstack([signal, noise]), warp, beta.ravel(), regime, rho)

    @property
    def covariance(self) -> Array:
        """The latent covariance within a site, shape (20, 20)."""
        specific = (1 - self.rho) * np.eye(MODALITIES) + self.rho
        return np.kron(block_diag(np.eye(1), specific), np.eye(RANK)).astype(np.float64)

    def sample(
        self,
        rng: Generator,
        n: int,
        *,
        unlabelled: int = 0,
        q: float = 0.6,
        sites: int = 4,
        family: Family = "gaussian",
    ) -> Sample:
        """Draw `n` labelled rows, then `unlabelled` more, and deal them to like sites."""
        rows = n + unlabelled
        site = rng.integers(sites, size=rows)
        observed = _observe(rng, np.full((rows, MODALITIES), q))
        return self._draw_rows(rng, observed, site, np.zeros((rows, LATENT)), n, family)

    def sample_unlike(
        self,
        rng: Generator,
        unlike: UnlikeSites,
        n: int,
        *,
        unlabelled: int = 0,
        family: Family = "gaussian",
    ) -> Sample:
        """Draw `n` labelled rows, then `unlabelled` more, and deal them to sites by size."""
        site = rng.choice(len(unlike.sizes), n + unlabelled, p=unlike.sizes)
        observed = _observe(rng, unlike.q[site])
        return self._draw_rows(rng, observed, site, unlike.shifts[site], n, family)

    def balanced_test(
        self,
        rng: Generator,
        per_pattern: int = 200,
        unlike: UnlikeSites | None = None,
        *,
        sites: int = 4,
        family: Family = "gaussian",
    ) -> Sample:
        """Draw `per_pattern` rows of each pattern, even at a site that lacks the modality."""
        observed = np.repeat(PATTERNS, per_pattern, axis=0)
        n = len(observed)
        if unlike is None:
            site, shift = rng.integers(sites, size=n), np.zeros((n, LATENT))
        else:
            site = rng.choice(len(unlike.sizes), n, p=unlike.sizes)
            shift = unlike.shifts[site]
        return self._draw_rows(rng, observed, site, shift, n, family)

    def best_prediction(self, sample: Sample) -> Array:
        """Return E[Y | the latent blocks of the row's pattern, the row's site], shape (n,)."""
        covariance = self.covariance
        with_eta = covariance @ self.beta
        mean, variance = sample.shift @ self.beta, np.zeros(len(sample.y))
        for pattern in PATTERNS:
            rows = (sample.observed == pattern).all(axis=1)
            seen = np.repeat([True, *pattern], RANK)
            coef = np.linalg.solve(covariance[np.ix_(seen, seen)], with_eta[seen])
            mean[rows] += (sample.latent - sample.shift)[np.ix_(rows, seen)] @ coef
            variance[rows] = max(self.beta @ with_eta - coef @ with_eta[seen], 0)
        # η is Gaussian given what is seen, so quadrature averages the link over the rest.
        nodes, weights = np.polynomial.hermite_e.hermegauss(40)
        eta = mean[:, None] + np.sqrt(variance)[:, None] * nodes
        return _mean(eta, sample.family) @ weights / weights.sum()

    def _draw_rows(
        self,
        rng: Generator,
        observed: Mask,
        site: Index,
        shift: Array,
        labelled: int,
        family: Family,
    ) -> Sample:
        latent = shift + rng.normal(size=shift.shape) @ np.linalg.cholesky(self.covariance).T
        shared, *specific = np.hsplit(latent, 1 + MODALITIES)
        blocks = []
        for m in range(MODALITIES):
            sources = np.hstack([shared, specific[m], rng.normal(size=(len(site), NOISE))])
            x = (sources * self.scale[m]) @ self.rotation[m].T
            if self.regime == "nonlinear":
                x += 2 * np.tanh(x @ self.warp[m].T)
            blocks.append(np.where(observed[:, [m]], x, np.nan))
        y = _draw_outcome(rng, _mean(latent @ self.beta, family), family)
        y[labelled:] = np.nan
        return Sample(tuple(blocks), latent, observed, y, site, shift, family)


def _observe(rng: Generator, q: Array) -> Mask:
    observed = rng.random(q.shape) < q
    empty = np.flatnonzero(~observed.any(axis=1))
    # An empty row gets one modality, uniformly among those that its site has.
    observed[empty, (rng.random(q.shape) * (q > 0)).argmax(axis=1)[empty]] = True
    return observed


def _mean(eta: Array, family: Family) -> Array:
    match family:
        case "gaussian":
            return eta
        case "binomial":
            return expit(eta)
        case "poisson":
            return np.exp(eta / 4)
    raise ValueError(f"Unknown family {family!r}. Use 'gaussian', 'binomial' or 'poisson'.")


def _draw_outcome(rng: Generator, mean: Array, family: Family) -> Array:
    if family == "gaussian":
        return rng.normal(mean, 0.5)
    counts = rng.binomial(1, mean) if family == "binomial" else rng.poisson(mean)
    return counts.astype(np.float64)


def balanced_mse(sample: Sample, prediction: Array, target: Array | None = None) -> float:
    """Average the MSE of each pattern present, with equal weights.

    `target` defaults to the outcome; pass `best_prediction` for the excess MSE.
    Rows without a target are left out.
    """
    target = sample.y if target is None else target
    known = ~np.isnan(target)
    error = (prediction - target) ** 2
    groups = [known & (sample.observed == pattern).all(axis=1) for pattern in PATTERNS]
    return float(np.mean([error[rows].mean() for rows in groups if rows.any()]))


def recovery_error(estimate: Array, truth: Array) -> float:
    """Return the no-scale Procrustes error after centring, as root mean square per coordinate."""
    estimate, truth = estimate - estimate.mean(axis=0), truth - truth.mean(axis=0)
    rotation, _ = orthogonal_procrustes(estimate, truth)
    return float(np.sqrt(np.mean((estimate @ rotation - truth) ** 2)))


def write_sites(sample: Sample, folder: Path) -> None:
    """Write `folder/site<k>/m<l>.csv` and `labels.csv`. Ids sort in the sample's row order."""
    ids = pl.Series("id", [f"p{row:06d}" for row in range(len(sample.y))])
    y = pl.Series("y", sample.y, nan_to_null=True)
    labels = pl.DataFrame([ids, y if sample.family == "gaussian" else y.cast(pl.Int64)])
    names = [f"x{column:02d}" for column in range(COLUMNS)]
    tables = [pl.DataFrame(x, names, orient="row").insert_column(0, ids) for x in sample.x]
    for site in np.unique(sample.site):
        here, path = sample.site == site, folder / f"site{site}"
        path.mkdir(parents=True, exist_ok=True)
        labels.filter(here).write_csv(path / "labels.csv")
        for m, table in enumerate(tables):
            if (rows := here & sample.observed[:, m]).any():
                table.filter(rows).write_csv(path / f"m{m + 1}.csv")
