"""A whole federation on one machine: the real coordinator and sites."""

import secrets
import shutil
from contextlib import closing
from pathlib import Path

from threadpoolctl import threadpool_limits

from mosaic.grid import InProcessGrid, WorkerGrid
from mosaic.run_folder import Run, finished, problem_at, site_folders, staged_run
from mosaic.workers import Workers
from mosaic_client.approval import approve
from mosaic_client.enrolment import Hospital
from mosaic_client.folder import SiteFolder
from mosaic_server.coordinator import coordinate
from mosaic_server.job import Job
from mosaic_server.refusals import SitesRefusedError
from mosaic_shared.study.settings import Settings
from mosaic_shared.study.terms import Study


def simulate(
    data: Path,
    out: Path,
    settings: Settings,
    *,
    overwrite: bool = False,
    workers: Workers | None = None,
) -> Run:
    """Without `workers`, the sites run in threads."""
    sites = site_folders(data)
    with staged_run(data, out, overwrite=overwrite) as stage:
        hospitals, study = enrol_in_process(sites, stage, settings)
        grid = (
            WorkerGrid(hospitals, workers)
            if workers and not _shares_a_device_or_model(settings)
            else InProcessGrid(hospitals)
        )
        # Sites run side by side, a core each, which also makes results alike on any core count.
        with threadpool_limits(1), closing(grid):
            try:
                coordinate(grid, Job(study, str(stage)))
            except SitesRefusedError as refusal:
                raise problem_at(hospitals) or refusal from None
        return finished(stage, out, hospitals)


def _shares_a_device_or_model(settings: Settings) -> bool:
    """Each worker would hold its own copy of a pretrained model, and its own part of a GPU."""
    wants_gpu = settings.encoder == "neural" and settings.device != "cpu"
    return bool(settings.pretrained or (wants_gpu and shutil.which("nvidia-smi")))


def enrol_in_process(
    sites: dict[str, Path], stage: Path, settings: Settings
) -> tuple[list[Hospital], Study]:
    """The user is every site, so each makes a key and approves at once."""
    hospitals = [Hospital(name, sites[name], SiteFolder(stage / "sites" / name)) for name in sites]
    for hospital in hospitals:
        hospital.folder.create_identity()
    roster = tuple(each.folder.member(each.name) for each in hospitals)
    study = Study(secrets.token_hex(8), roster, settings)
    for hospital in hospitals:
        approve(hospital.folder, hospital.name, study, "The simulation's user", days=7)
    return hospitals, study
