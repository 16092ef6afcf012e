"""What the oracle tests share: exact whole-product runs, and moments of pooled rows."""

import numpy as np

from mosaic_shared.method.moments import PairMoments, PairSums
from mosaic_shared.model.store import load_model
from tests.support import run

# An oracle sees every row as it is, so nothing may hold rows out or alter them.
EXACT = ["test_fraction=0", "privacy.min_count=1"]


def fit_exactly(frame, folder, *overrides, **options):
    """The coordinator's saved model."""
    return load_model(run(frame, folder, *EXACT, *overrides, **options).folder / "model")


def pair_moments(blocks, observed):
    filled = [np.where(observed[:, [m]], block, 0) for m, block in enumerate(blocks)]
    return PairMoments.from_sums(PairSums.of(filled, observed))
