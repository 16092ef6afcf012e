"""Linear encoders: section 3's hard-whitened problem, solved from pairwise moments.

With Q_l the encoder in whitened coordinates (orthonormal rows; U_l its shared ones), C_lk the
whitened cross moment and n_l the number of l's partners, the problem is to maximise

    2 Σ_lk tr(U_l C_lk U_kᵀ) + λ Σ_l n_l tr(Q_l Σ̃_l Q_lᵀ).

This is convex in each Q_l, so the polar factor of its gradient never does worse than Q_l.
"""

import numpy as np

from mosaic_shared.arrays import Array
from mosaic_shared.method.moments import PairMoments
from mosaic_shared.method.ranks import CodeLayout, agreement, principal_axes
from mosaic_shared.method.symmetric import spectrum
from mosaic_shared.records import Record

TOLERANCE = 1e-9
SWEEPS_PER_PASS = 10
GREATEST_PASSES = 30


class LinearEncoder(Record, frozen=True, tag=True):
    centre: Array
    weights: Array  # (code width, feature width): the rows of U, then those of V

    def encode(self, values: Array) -> Array:
        return (values - self.centre) @ self.weights.T


def solve_linear_encoders(
    moments: PairMoments, layout: CodeLayout, reconstruction: float
) -> tuple[LinearEncoder, ...]:
    axes = [principal_axes(moments.aggregated(modality)) for modality in moments.modalities]
    variances, whiteners = [v for v, _ in axes], [w for _, w in axes]
    ascent = _Ascent(moments.through(whiteners), variances, layout, reconstruction)
    for _ in range(GREATEST_PASSES):
        moved = [ascent.sweep() for _ in range(SWEEPS_PER_PASS)]
        ascent.settle_specific()
        if moved[0] < TOLERANCE:
            break
    ascent.orient_shared()
    weights = [frame @ whiten for frame, whiten in zip(ascent.frames, whiteners, strict=True)]
    return tuple(map(LinearEncoder, moments.centres, weights))


class _Ascent:
    def __init__(
        self, whitened: PairMoments, variances: list[Array], layout: CodeLayout, weight: float
    ) -> None:
        self.whitened, self.variances, self.layout = whitened, variances, layout
        self.weights = max(weight, 1e-9) * np.count_nonzero(whitened.counts, axis=1)
        self.sharing = [m for m in whitened.modalities if layout.shared[m]]
        self.frames = self._start()
        self.settle_specific()

    def _start(self) -> list[Array]:
        """Agreement among the leading components, where chance correlations are few."""
        leading = [
            np.eye(width if shared else 0, len(variances))
            for width, shared, variances in zip(
                self.layout.widths, self.layout.shared, self.variances, strict=True
            )
        ]
        _, loadings = agreement(self.whitened.through(leading))
        # A modality that agrees with no other starts from its principal components.
        return [
            _polar(loading[:shared] + 1e-3 * np.eye(shared, len(basis))) @ basis
            for loading, basis, shared in zip(loadings, leading, self.layout.shared, strict=True)
        ]

    def _shared(self, modality: int) -> Array:
        return self.frames[modality][: self.layout.shared[modality]]

    def _pull(self, modality: int) -> Array:
        """Σ_k U_k C_kl: where the other modalities draw this one's shared part."""
        cross = self.whitened.cross
        return np.sum([self._shared(k) @ cross[k][modality] for k in self.sharing], axis=0)

    def sweep(self) -> float:
        """Improve each modality in turn. Returns how far the shared parts moved."""
        moved = 0.0
        for modality in self.sharing:
            before = self._shared(modality)
            gradient = self.weights[modality] * self.frames[modality] * self.variances[modality]
            gradient[: len(before)] += 2 * self._pull(modality)
            self.frames[modality] = _polar(gradient)
            moved = max(moved, float(np.abs(self._shared(modality) - before).max()))
        return moved

    def settle_specific(self) -> None:
        """Given U, the best V is the leading components of what U leaves out."""
        for modality, variances in enumerate(self.variances):
            shared = self._shared(modality)
            outside = np.eye(len(variances)) - shared.T @ shared
            _, axes = spectrum((outside * variances) @ outside)
            self.frames[modality] = np.vstack([shared, axes.T[: self.layout.specific[modality]]])

    def orient_shared(self) -> None:
        """Any common rotation is as good; take the one that sorts coordinates by agreement."""
        if self.sharing:
            agreements = [self._pull(m) @ self._shared(m).T for m in self.sharing]
            _, rotation = spectrum(np.sum(agreements, axis=0))
            for modality in self.sharing:
                self._shared(modality)[:] = rotation.T @ self._shared(modality)


def _polar(matrix: Array) -> Array:
    """The nearest matrix with orthonormal rows."""
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right
