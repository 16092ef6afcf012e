"""The direct runtime on loopback: `mosaic serve`, and `mosaic join` for each site."""

from mosaic.deployment.processes import MOSAIC
from mosaic.deployment.runtime import COORDINATOR, Runtime, site_process
from mosaic_client.enrolment import Hospital


class DirectRuntime(Runtime):
    def start_coordinator(self) -> None:
        deployment = self.deployment
        arguments = (deployment.consortium.path, deployment.study_file, "--out", deployment.out)
        self.processes.start(COORDINATOR, [*MOSAIC, "serve", *arguments])

    def start_site(self, hospital: Hospital) -> None:
        self.processes.start(site_process(hospital), [*MOSAIC, "join", hospital.folder.path])
