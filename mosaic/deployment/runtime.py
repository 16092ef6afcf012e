"""A whole deployment on loopback: real keys, real processes and TLS."""

import logging
import secrets
import socket
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from mosaic.deployment.processes import Processes
from mosaic_client.approval import approve
from mosaic_client.enrolment import Hospital
from mosaic_server.consortium import Consortium
from mosaic_server.job import Status, read_status
from mosaic_shared.errors import MosaicError
from mosaic_shared.study.documents import Enrolment, Proposal, load_document, save_document
from mosaic_shared.study.settings import Settings
from mosaic_shared.study.terms import Study

LOOPBACK = "127.0.0.1"
COORDINATOR = "coordinator"
log = logging.getLogger("mosaic")


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as server:
        return server.getsockname()[1]


def site_process(hospital: Hospital) -> str:
    return f"site-{hospital.name}"


@dataclass(frozen=True)
class Deployment:
    """An enrolled consortium with an approved study, all in the folder `out`."""

    consortium: Consortium
    hospitals: list[Hospital]
    study: Study
    out: Path

    @classmethod
    def create(
        cls, sites: dict[str, Path], out: Path, settings: Settings, host: str = LOOPBACK
    ) -> "Deployment":
        consortium = Consortium.create(out / "consortium", [host], free_port())
        hospitals = [Hospital.create(out / "sites" / name, name, sites[name]) for name in sites]
        for hospital in hospitals:
            hospital.accept(consortium.enrol(load_document(hospital.enrolment, Enrolment)))
        roster = tuple(each.folder.member(each.name) for each in hospitals)
        study = Study(secrets.token_hex(8), roster, settings)
        for hospital in hospitals:
            approve(hospital.folder, hospital.name, study, "The rehearsal's user", days=7)
        deployment = cls(consortium, hospitals, study, out.resolve())
        save_document(Proposal(study), deployment.study_file)
        return deployment

    @property
    def study_file(self) -> Path:
        return self.consortium.path / "study.json"


class Runtime(ABC):
    """Starts a deployment's processes. Starting one again, after its death, resumes the study."""

    def __init__(self, deployment: Deployment) -> None:
        self.deployment = deployment
        self.processes = Processes(deployment.out / "logs")

    @abstractmethod
    def start_coordinator(self) -> None: ...

    @abstractmethod
    def start_site(self, hospital: Hospital) -> None: ...

    def start(self) -> None:
        self.start_coordinator()
        for hospital in self.deployment.hospitals:
            self.start_site(hospital)

    def status(self) -> Status:
        if not (self.deployment.out / "status.json").exists():
            return Status(self.deployment.study.run)
        return read_status(self.deployment.out)

    def wait(self) -> None:
        """Return when the study has finished. Raise if it stops, or if a process fails."""
        shown = 0
        while True:
            failed = [name for name, code in self.processes.exited().items() if code]
            status = self.status()
            if status.state == "finished":
                return
            if status.problem:
                raise MosaicError(status.problem)
            if failed:
                last_words = "\n".join(self.processes.log(failed[0]).splitlines()[-10:])
                raise MosaicError(f"The process {failed[0]} failed:\n{last_words}")
            if status.round != shown:
                log.info("Round %d: %s", shown := status.round, status.purpose)
            time.sleep(0.02)

    def close(self) -> None:
        self.processes.close()
