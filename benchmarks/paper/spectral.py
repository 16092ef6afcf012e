"""Spectral SVD, the non-iterative baseline of Experiment 1."""

from itertools import permutations

import numpy as np

from benchmarks.simulation import COLUMNS, MODALITIES, RANK, Array, Mask, Sample


def spectral_codes(sample: Sample) -> list[Array]:
    """The fused shared code, then each modality's specific code; zero where unobserved."""
    seen = sample.observed
    x = [np.nan_to_num(block - np.nanmean(block, axis=0)) for block in sample.x]
    cross = np.zeros((MODALITIES, MODALITIES, COLUMNS, COLUMNS))
    for left, right in permutations(range(MODALITIES), 2):
        cross[left, right] = x[left].T @ x[right] / max((seen[:, left] & seen[:, right]).sum(), 1)
    # Decomposing all pairs at once gives the modalities one orientation.
    axes = np.linalg.eigh(cross.swapaxes(1, 2).reshape(MODALITIES * COLUMNS, -1))[1][:, -RANK:]
    shared, specific = [], []
    for block, own, rows in zip(x, np.vsplit(axes, MODALITIES), seen.T, strict=True):
        shared.append(code := _whitened(block @ own, rows))
        residual = block - code @ (code.T @ block) / rows.sum()
        components = np.linalg.eigh(residual.T @ residual)[1][:, -RANK:]
        specific.append(_whitened(residual @ components, rows))
    return [np.sum(shared, axis=0) / seen.sum(axis=1, keepdims=True), *specific]


def _whitened(code: Array, rows: Mask) -> Array:
    variances, axes = np.linalg.eigh(code.T @ code / rows.sum())
    return code @ (axes / np.sqrt(variances)) @ axes.T
