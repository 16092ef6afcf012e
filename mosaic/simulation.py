"""A whole federation on one machine: the real coordinator and sites, in one process."""

import secrets
from contextlib import closing
from pathlib import Path

from threadpoolctl import threadpool_limits

from mosaic.grid import InProcessGrid
from mosaic.run_folder import Run, finished, problem_at, site_folders, staged_run
from mosaic_client.approval import approve
from mosaic_client.enrolment import Hospital
from mosaic_client.folder import SiteFolder
from mosaic_server.coordinator import coordinate
from mosaic_server.job import Job
from mosaic_server.refusals import SitesRefusedError
from mosaic_shared.study.settings import Settings
from mosaic_shared.study.terms import Study


def simulate(data: Path, out: Path, settings: Settings, *, overwrite: bool = False) -> Run:
    sites = site_folders(data)
    with staged_run(data, out, overwrite=overwrite) as stage:
        hospitals, study = enrol_in_process(sites, stage, settings)
        # Sites run side by side, a core each, which also makes results alike on any core count.
        with threadpool_limits(1), closing(InProcessGrid(hospitals)) as grid:
            try:
                coordinate(grid, Job(study, str(stage)))
            except SitesRefusedError as refusal:
                raise problem_at(hospitals) or refusal from None
        return finished(stage, out, hospitals)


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
