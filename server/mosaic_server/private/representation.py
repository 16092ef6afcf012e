"""Linear encoders from noisy moments, whitened only as far as the noise allows."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mosaic_server.private.spending import Purse
from mosaic_server.private.survey import TOO_FEW, NoisySurvey
from mosaic_shared.arrays import Array, spans
from mosaic_shared.errors import DataError
from mosaic_shared.method.linear_encoders import LinearEncoder, solve_linear_encoders
from mosaic_shared.method.moments import PairMoments
from mosaic_shared.method.ranks import choose_ranks
from mosaic_shared.method.representation import Representation
from mosaic_shared.method.symmetric import Symmetric, spectrum
from mosaic_shared.privacy.clipping import entry_weights, outer_length
from mosaic_shared.protocol.private_queries import PrivateMoments

MOMENTS_SHARE = 0.1
# The blocks between modalities are most of the matrix, and matter least.
CROSS_WEIGHT = 0.2
LEAST_VARIANCE = 0.05
# Added to each variance before whitening, so that weak directions draw less noise to the rest.
SOFTENING = 0.5


class NoisyEncoders(Struct, frozen=True):
    representation: Representation
    moments: PairMoments  # with softened variances
    squares: Array  # the mean squared length of each modality's code
    encoders: tuple[LinearEncoder, ...]
    covariances: list[Array]  # of each modality's features, not softened


def linear_encoders(purse: Purse, survey: NoisySurvey) -> NoisyEncoders:
    settings, features = purse.settings, survey.features
    typical = np.array([f.presence * (1 + (1 - f.missing_shares).sum()) for f in features])
    radius = float(outer_length(typical, CROSS_WEIGHT))
    query = PrivateMoments(
        purse.take(MOMENTS_SHARE, PrivateMoments.purpose), features, CROSS_WEIGHT, radius
    )
    total, noise = purse.total(query)
    matrix = Symmetric(total.triangle / entry_weights(query.widths, CROSS_WEIGHT)).full()
    moments, squares, covariances = _denoised(matrix, query.widths, noise / np.sqrt(2))
    if not any(moments.own[m][m].any() for m in moments.modalities):
        raise DataError(f"The noise hides how the columns vary. {TOO_FEW}")
    everything = max(query.widths) if settings.ranks.specific is None else settings.ranks.specific
    layout = choose_ranks(moments, replace(settings.ranks, specific=everything))
    weight = settings.loss.reconstruction / max(settings.loss.alignment, 1e-6)
    encoders = solve_linear_encoders(moments, layout, weight)
    representation = Representation(features, layout, encoders)
    return NoisyEncoders(
        representation, moments, np.minimum(squares, layout.widths), encoders, covariances
    )


def _denoised(
    matrix: Array, widths: list[int], noise: float
) -> tuple[PairMoments, list[float], list[Array]]:
    """`noise` is that of an entry within a modality's own block."""
    where = [slice(span.start + 1, span.stop) for span in spans(widths)]
    leading = [span.start for span in spans(widths)]
    counts = matrix[np.ix_(leading, leading)]
    rows = np.maximum(np.diag(counts), 3 * noise)
    counts = np.where(counts > 3 * noise / CROSS_WEIGHT, counts, 0)
    np.fill_diagonal(counts, rows)
    centres = [matrix[one, span] / n for one, span, n in zip(leading, where, rows, strict=True)]
    own, bases, lengths, covariances = [], [], [], []
    for span, centre, n in zip(where, centres, rows, strict=True):
        values, axes = spectrum(matrix[span, span] / n - np.outer(centre, centre))
        kept = values > LEAST_VARIANCE
        softened = values[kept] + SOFTENING + np.sqrt(len(values)) * noise / n
        bases.append(axes[:, kept])
        own.append(axes[:, kept] * softened @ axes[:, kept].T)
        covariances.append(axes[:, kept] * values[kept] @ axes[:, kept].T)
        lengths.append(float((values[kept] / softened).sum()))

    def cross(left: int, right: int) -> Array:
        """Shrunk by James–Stein, as the noise is known."""
        if left == right:
            return own[left]
        n = max(counts[left, right], 1)
        block = matrix[where[left], where[right]] / n - np.outer(centres[left], centres[right])
        block = bases[left].T @ block @ bases[right] * (counts[left, right] > 0)
        signal = 1 - 2 * block.size * (noise / CROSS_WEIGHT / n) ** 2 / max((block**2).sum(), 1e-12)
        return bases[left] @ (max(signal, 0) * block) @ bases[right].T

    each = range(len(widths))
    moments = PairMoments(
        counts,
        centres,
        [[np.zeros_like(centre)] * len(widths) for centre in centres],
        [[own[m] * (counts[m, k] > 0) for k in each] for m in each],
        [[cross(m, k) for k in each] for m in each],
    )
    return moments, lengths, covariances
