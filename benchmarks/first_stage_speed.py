"""The first stage's rounds against glum on the same design pooled, with the same penalties.

python -m benchmarks.first_stage_speed DATA OUTCOME
"""

import logging
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from glum import GeneralizedLinearRegressor

from mosaic.config import resolve_settings
from mosaic.run_folder import site_folders
from mosaic.simulation import simulate
from mosaic_client.cohort import read_cohort
from mosaic_shared.model.store import load_model


class RoundTimes(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.starts: list[tuple[float, str]] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.starts.append((time.perf_counter(), record.getMessage()))

    def seconds(self, purpose: str) -> float:
        spans = zip(self.starts, self.starts[1:], strict=False)
        return sum(end - start for (start, what), (end, _) in spans if what.endswith(purpose))


def main(data: Path, outcome: str) -> None:
    """Ours includes building the design and choosing its groups and penalties; glum gets them."""
    settings = resolve_settings(
        overrides=[f"outcome={outcome}", "report=false", "calibration.enabled=false"]
    )
    log, rounds = logging.getLogger("mosaic"), RoundTimes()
    log.setLevel(logging.INFO)
    log.addHandler(rounds)
    with tempfile.TemporaryDirectory() as folder:
        run = simulate(data, Path(folder) / "run", settings)
        model = load_model(run.folder / "model")
    design, rows = model.first_stage.design, run.results.labelled_rows
    x, y, start = np.empty((rows, sum(design.widths()))), np.empty(rows), 0
    for site in site_folders(data).values():
        cohort = read_cohort(site, settings)
        for chunk in cohort.coding.recode(cohort.training, model.schema, {}).labelled().chunks():
            span = slice(start, start := start + len(chunk))
            x[span], y[span] = design.matrix(chunk)[:, 1:], chunk.outcome
    penalties = np.repeat(
        [run.results.penalties.get(n, 0) for n in design.names()], design.widths()
    )
    peer = GeneralizedLinearRegressor(
        family="binomial", alpha=1 / rows, l1_ratio=0, P2=penalties, copy_X=False
    )
    started = time.perf_counter()
    peer.fit(x, y)
    theirs, ours = time.perf_counter() - started, rounds.seconds("fitting the first stage")
    apart = np.std(x @ (peer.coef_ - model.first_stage.coef[1:]))
    print(
        f"{x.shape}: ours {ours:.1f} s, glum {theirs:.1f} s; the scores differ by {apart:.4f} (sd)"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
