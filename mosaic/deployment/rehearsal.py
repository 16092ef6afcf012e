"""`mosaic rehearse`: the study of `simulate`, between real processes."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from mosaic.deployment.direct import DirectRuntime
from mosaic.deployment.runtime import Deployment, Runtime
from mosaic.deployment.spawner import Spawner
from mosaic.interrupts import watch_interrupts
from mosaic.run_folder import Run, finished, problem_at, site_folders, staged_run
from mosaic_shared.errors import MosaicError, SettingsError
from mosaic_shared.files import check_utf8
from mosaic_shared.study.settings import Settings

SETUP_FILES = ("authority.crt", "enrolment.json", "invitation.json", "site.json")


def rehearse(
    data: Path,
    out: Path,
    settings: Settings,
    runtime: str,
    spawner: Spawner,
    *,
    overwrite: bool = False,
) -> Run:
    start, sites = _runtime(runtime, spawner), site_folders(data)
    check_utf8(str(out.resolve()))
    interrupts = watch_interrupts()
    with staged_run(data, out, overwrite=overwrite) as stage:
        deployment = Deployment.create(sites, stage, settings)
        with closing(start(deployment)) as running:
            try:
                running.start()
                if interrupts:  # Python discards an exception that is raised while it forks
                    raise KeyboardInterrupt
                running.wait()
            except MosaicError as error:
                raise problem_at(deployment.hospitals) or error from None
        for hospital in deployment.hospitals:
            for name in SETUP_FILES:
                (hospital.folder.path / name).unlink()
        return finished(stage, out, deployment.hospitals)


def _runtime(name: str, spawner: Spawner) -> Callable[[Deployment], Runtime]:
    if name == "direct":
        return partial(DirectRuntime, spawner=spawner)
    if name == "flower":
        from mosaic.deployment.flower import FlowerRuntime

        return FlowerRuntime
    raise SettingsError(f"There is no runtime {name!r}. Give runtime=direct or runtime=flower.")
