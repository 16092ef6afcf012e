"""The direct runtime on loopback: `mosaic serve`, and `mosaic join` for each site."""

from functools import partial

from mosaic.deployment.runtime import COORDINATOR, Deployment, Runtime, site_process
from mosaic.deployment.spawner import Spawner
from mosaic_client.enrolment import Hospital


class DirectRuntime(Runtime):
    def __init__(self, deployment: Deployment, spawner: Spawner | None = None) -> None:
        super().__init__(deployment)
        self._spawner = spawner or Spawner()

    def start_coordinator(self) -> None:
        deployment = self.deployment
        consortium = deployment.consortium.path
        self._start(
            COORDINATOR, "serve", consortium, deployment.study_file, "--out", deployment.out
        )

    def start_site(self, hospital: Hospital) -> None:
        self._start(site_process(hospital), "join", hospital.folder.path)

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._spawner.close()

    def _start(self, name: str, *arguments: object) -> None:
        self.processes.start_by(name, partial(self._spawner.start, arguments))
