"""Linear encoders: section 3's hard-whitened problem, solved from pairwise moments.

With Q_l the encoder in whitened coordinates (orthonormal rows; U_l its shared ones), C_lk the
whitened cross moment and n_l the number of l's partners, the problem is to maximise

    2 Σ_lk tr(U_l C_lk U_kᵀ) + λ Σ_l n_l tr(Q_l Σ̃_l Q_lᵀ).

A partner with no shared part is not aligned, which puts l's own moment on their common rows in
place of that C_lk. The sum is convex in each Q_l, so the polar factor of its gradient never does
worse than Q_l. Such steps are short where the optimum is flat, so they take Nesterov's momentum.
"""

import numpy as np

from mosaic_shared.arrays import Array
from mosaic_shared.method.moments import PairMoments
from mosaic_shared.method.ranks import CodeLayout, agreement, principal_axes
from mosaic_shared.method.symmetric import spectrum
from mosaic_shared.records import Record

TOLERANCE = 1e-11
GREATEST_SWEEPS = 3000
# Where agreement leaves a choice open, variance decides it, so that rounding does not.
TIE_BREAK = 1e-3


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
    ascent.climb()
    ascent.settle_specific()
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
        self.coupling = {m: self._coupling(m) for m in self.sharing}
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
        strengths, directions = agreement(self.whitened.through(leading))
        loadings = [np.maximum(strengths, 0)[:, None] * each for each in directions]
        # A modality that agrees with no other starts from its principal components.
        return [
            _polar(loading[:shared] + TIE_BREAK * np.eye(shared, len(basis))) @ basis
            for loading, basis, shared in zip(loadings, leading, self.layout.shared, strict=True)
        ]

    def _coupling(self, modality: int) -> Array:
        """C_kl for each k that shares, stacked."""
        blocks = {k: self.whitened.cross[k][modality] for k in self.sharing}
        own = enumerate(self.whitened.own[modality])
        blocks[modality] = blocks[modality] + sum(part for k, part in own if k not in blocks)
        return np.vstack(list(blocks.values()))

    def _shared(self, modality: int) -> Array:
        return self.frames[modality][: self.layout.shared[modality]]

    def _pull(self, modality: int) -> Array:
        """Σ_k U_k C_kl: where the other modalities draw this one's shared part."""
        return np.hstack([self._shared(k) for k in self.sharing]) @ self.coupling[modality]

    def climb(self) -> None:
        """Sweep until the shared parts rest. Momentum restarts whenever a sweep opposes it."""
        previous, streak = self.frames, 0
        for _ in range(GREATEST_SWEEPS):
            current, momentum = self.frames, streak / (streak + 3)
            ahead = [(1 + momentum) * now - momentum * previous[m] for m, now in enumerate(current)]
            self.frames = list(ahead)
            self._sweep()
            steps = {m: self.frames[m] - ahead[m] for m in self.sharing}
            if all(np.abs(steps[m][: self.layout.shared[m]]).max() < TOLERANCE for m in steps):
                return
            along = sum(np.vdot(steps[m], self.frames[m] - current[m]) for m in steps)
            previous, streak = current, streak + 1 if along > 0 else 0

    def _sweep(self) -> None:
        """Improve each modality in turn."""
        for modality in self.sharing:
            pull = self._pull(modality)
            gradient = self.weights[modality] * self.frames[modality] * self.variances[modality]
            gradient[: len(pull)] += 2 * pull
            frame = _polar(gradient)
            # Turning a frame within its span costs no reconstruction, however heavy that is.
            turn = np.eye(len(frame))
            turn[: len(pull)] = pull @ frame.T
            self.frames[modality] = _polar(turn) @ frame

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
            agreements = []
            for modality in self.sharing:
                shared, variances = self._shared(modality), self.variances[modality]
                lean = TIE_BREAK * shared * variances / variances[0]
                agreements.append((self._pull(modality) + lean) @ shared.T)
            _, rotation = spectrum(np.sum(agreements, axis=0))
            for modality in self.sharing:
                self._shared(modality)[:] = rotation.T @ self._shared(modality)


def _polar(matrix: Array) -> Array:
    """The nearest matrix with orthonormal rows."""
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right
