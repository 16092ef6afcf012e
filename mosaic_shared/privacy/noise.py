"""Noise and its price, both by OpenDP. Prices are in ρ of zero-concentrated privacy, which adds.

OpenDP draws exact discrete Gaussians from the system's secure source. They are added to integers,
so no floating-point artefact of a true value survives, and no seed has any part in it.
"""

from functools import cache
from math import ceil, sqrt

import numpy as np
from numpy.typing import NDArray
from opendp import combinators, domains, measurements, metrics, mod

from mosaic_shared.study.settings import Privacy

mod.enable_features("contrib")

# Naming levels that the study does not list fails with a small probability: this share of δ.
NAMING_SHARE = 0.01
# Covers the rounding of floating-point sums, before they become integers.
ROUNDING_MARGIN = 1 + 1e-6


def epsilon_of(rho: float, delta: float) -> float:
    if rho == 0:
        return 0.0
    domain, metric = domains.atom_domain(T=float, nan=False), metrics.absolute_distance(T=float)
    gaussian = measurements.make_gaussian(domain, metric, deviation(1, rho))
    return float(combinators.make_zCDP_to_approxDP(gaussian).map(1.0).epsilon(delta))


@cache
def rho_of(epsilon: float, delta: float) -> float:
    """The greatest ρ that keeps (ε, δ)."""
    low, high = 0.0, epsilon
    for _ in range(30):
        middle = (low + high) / 2
        low, high = (middle, high) if epsilon_of(middle, delta) <= epsilon else (low, middle)
    return low


def study_rho(privacy: Privacy) -> float:
    return rho_of(privacy.epsilon or 0, privacy.delta * (1 - NAMING_SHARE))


def deviation(sensitivity: float, rho: float) -> float:
    return sensitivity / sqrt(2 * rho)


def own_share(privacy: Privacy, sites: int) -> float:
    """Of the deviation. Shared noise must suffice without one site, which knows its own."""
    return 1 / sqrt(max(sites - 1, 1)) if privacy.shared_noise else 1.0


def noised(
    integers: NDArray[np.int64], sensitivity: float, rho: float, share: float
) -> NDArray[np.int64]:
    """`sensitivity` is that of the values before each was rounded, in the integers' units."""
    rounded = sensitivity * ROUNDING_MARGIN + sqrt(len(integers))
    space = domains.vector_domain(domains.atom_domain(T="i64")), metrics.l2_distance(T="f64")
    gaussian = measurements.make_gaussian(*space, share * deviation(rounded, rho))
    return np.array(gaussian(integers), dtype=np.int64)


def common_names(counts: dict[str, int], per_patient: int, rho: float, delta: float) -> list[str]:
    """The names whose noisy count passes a threshold. A patient adds 1 to `per_patient` at most."""
    keys = domains.map_domain(domains.atom_domain(T=str), domains.atom_domain(T="i64"))
    metric, reach = (
        metrics.l02inf_distance(metrics.absolute_distance(T="i64")),
        ceil(sqrt(per_patient)),
    )
    scale = deviation(reach * ROUNDING_MARGIN, rho)
    threshold = ceil(4 * scale) + 2
    while True:
        release = measurements.make_gaussian_threshold(keys, metric, scale, threshold)
        if release.map((per_patient, reach, 1))[1] <= delta:
            return sorted(release(counts)) if counts else []
        threshold += ceil(scale / 10)
