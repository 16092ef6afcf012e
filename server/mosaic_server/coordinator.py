"""One study in one folder, over any Grid. Started again, it resumes."""

from pathlib import Path

from filelock import FileLock, Timeout

from mosaic_server.exchange import Exchange
from mosaic_server.federation import Federation
from mosaic_server.grid import Grid
from mosaic_server.job import LOCK, Job, StatusFile
from mosaic_server.journal import Journal
from mosaic_server.results import load_results, save_run
from mosaic_server.study import run_study
from mosaic_shared.errors import MosaicError


def coordinate(grid: Grid, job: Job) -> None:
    out = Path(job.out)
    if (out / "metrics.json").exists() and load_results(out).run != job.study.run:
        raise MosaicError(f"{out} already holds another run. Give another --out.")
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / LOCK).acquire(timeout=0)
    except Timeout as error:
        raise MosaicError(f"A coordinator is already running in {out}.") from error
    with lock:
        status, journal = StatusFile(out, job.study.run), Journal(out / "journal")
        try:
            if not (out / "metrics.json").exists():
                federation = Federation(Exchange(grid, job, status), job.study, journal)
                model, results = run_study(federation)
                save_run(model, results, federation.receipts, out)
        except BaseException as error:
            status.update(state="stopped", problem=str(error) or "It was interrupted.")
            raise
        journal.discard()
        status.update(state="finished", waiting_for=())
