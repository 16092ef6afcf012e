"""Neural studies small enough to run in a moment."""

from mosaic_server.results import load_results
from mosaic_shared.protocol.queries import EncoderLosses, EncoderUpdate
from tests.federation import Consortium
from tests.support import MODALITIES, write_sites

TINY = [
    "encoder=neural",
    "device=cpu",
    "neural.width=6",
    "neural.averagings=2",
    "neural.local_steps=2",
]
# Every test that compares the product with the raw rows passes these.
UNALTERED_ROWS = ["privacy.min_count=1"]


def recorded(frame, folder, *overrides, modalities=MODALITIES):
    """Run a study. Give the network at each point that was measured, and the results."""
    data = write_sites(frame, folder / "data", modalities)
    grid = Consortium(data, folder / "run", *TINY, *overrides).run()
    states = [
        query.state
        for query in (request.query for request, _ in grid.rounds())
        if isinstance(query, EncoderLosses) or (isinstance(query, EncoderUpdate) and query.measure)
    ]
    return states, load_results(folder / "run")
