"""The covariance of all modalities' codes, from which unobserved blocks are completed."""

from itertools import combinations

import numpy as np

from mosaic_shared.arrays import Array, spans
from mosaic_shared.method.moments import PairMoments
from mosaic_shared.method.ranks import CodeLayout

LEAST_EIGENVALUE = 0.01


def code_covariance(codes: PairMoments, layout: CodeLayout) -> Array:
    """Shrink each cross-modality block by its sampling noise; make the whole positive definite."""
    where = spans(layout.widths)
    covariance = np.zeros((sum(layout.widths),) * 2)
    for modality, span in enumerate(where):
        covariance[span, span] = codes.own[modality][modality]
    deviation = np.sqrt(np.maximum(np.diag(covariance), 0))
    for left, right in combinations(codes.modalities, 2):
        shared = layout.shared[left], layout.shared[right]
        block = _shrunk(codes.correlation(left, right), shared, codes.counts[left, right])
        block *= np.outer(deviation[where[left]], deviation[where[right]])
        covariance[where[left], where[right]] = block
        covariance[where[right], where[left]] = block.T
    # Blocks come from different rows and may contradict one another. The most negative
    # eigenvalue measures by how much, and smaller ones than that cannot be trusted.
    values, vectors = np.linalg.eigh(covariance)
    floor = max(LEAST_EIGENVALUE, -values.min(initial=0))
    return (vectors * np.maximum(values, floor)) @ vectors.T


def _shrunk(correlation: Array, shared: tuple[int, int], rows: float) -> Array:
    """Shared against shared keeps its diagonal. The other three parts shrink by James–Stein."""
    shrunk = np.zeros_like(correlation)
    left, right = shared
    diagonal = np.arange(min(shared))
    for part in (
        (diagonal, diagonal),
        np.s_[:left, right:],
        np.s_[left:, :right],
        np.s_[left:, right:],
    ):
        block = correlation[part]
        noise = (1 - block**2) ** 2 / max(rows - 1, 1)
        if rows > 3 and block.any():
            shrunk[part] = block * max(0, 1 - noise.sum() / (block**2).sum())
    return shrunk
