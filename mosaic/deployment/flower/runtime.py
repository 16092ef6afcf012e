"""A rehearsal on Flower, with the very commands that a consortium runs."""

import shutil
import time

from mosaic.deployment.flower.bundle import Bundle
from mosaic.deployment.flower.link import Link
from mosaic.deployment.flower.nginx import nginx_configuration
from mosaic.deployment.processes import MOSAIC
from mosaic.deployment.runtime import COORDINATOR, Deployment, Runtime, free_port, site_process
from mosaic_client.enrolment import Hospital

FLOWER = (*MOSAIC, "flower")
NGINX, LINK = "nginx", "superlink"
PROMPT = {"FLWR_SUPEREXEC_TASK_POLL_INTERVAL": "0.5"}


class FlowerRuntime(Runtime):
    """Sites connect through nginx if it is installed, and otherwise straight to the SuperLink."""

    def __init__(self, deployment: Deployment) -> None:
        super().__init__(deployment)
        self.nginx, consortium = shutil.which("nginx"), deployment.consortium
        port = free_port() if self.nginx else consortium.register().port
        self.link = Link.open(consortium.path, port)

    def start_coordinator(self) -> None:
        """Start whichever of nginx, the SuperLink and the submission is not running."""
        deployment, processes, link = self.deployment, self.processes, self.link
        where = (link.consortium.path, "--link-port", link.port)
        if self.nginx and not processes.is_running(NGINX):
            (configuration := link.home / "nginx.conf").write_text(nginx_configuration(link))
            processes.start(NGINX, [self.nginx, "-c", configuration, "-g", "daemon off;"])
        if not processes.is_running(LINK):
            processes.start(LINK, [*FLOWER, "link", *where], PROMPT)
        if processes.is_running(COORDINATOR):
            return
        bundle = Bundle(link, deployment.study.run).project
        bundle.unlink(missing_ok=True)
        study = (deployment.study_file, "--out", deployment.out)
        processes.start(COORDINATOR, [*FLOWER, "submit", *where, *study])
        # The bundle is written once the nodes are registered and an earlier status is gone.
        while not bundle.exists() and all(map(processes.is_running, (LINK, COORDINATOR))):
            time.sleep(0.05)

    def start_site(self, hospital: Hospital) -> None:
        command = [*FLOWER, "node", hospital.folder.path]
        self.processes.start(site_process(hospital), command, PROMPT)
