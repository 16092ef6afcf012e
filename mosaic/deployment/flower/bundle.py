"""The Flower app bundle. It holds no code: it names the installed apps, and carries one job."""

import json
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

from mosaic.deployment.flower.link import Link
from mosaic.deployment.flower.programs import environment, toml_lines
from mosaic_server.app import run_config
from mosaic_server.job import Job
from mosaic_shared.errors import MosaicError
from mosaic_shared.files import write_atomically

CONNECTION = "mosaic"
PROJECT = """\
[project]
name = "study-{run}"
version = "1.0.0"

[tool.flwr.app]
publisher = "mosaic"

[tool.flwr.app.components]
serverapp = "mosaic_server.app:app"
clientapp = "mosaic_client.app:app"

[tool.flwr.app.config]
{config}"""


@dataclass(frozen=True)
class Bundle:
    link: Link
    run: str

    @property
    def name(self) -> str:
        """As the SuperLink lists it."""
        return f"mosaic/study-{self.run}"

    @property
    def project(self) -> Path:
        return self.link.home / "bundles" / self.run / "pyproject.toml"

    @property
    def by_hand(self) -> str:
        return (
            f"FLWR_HOME={shlex.quote(str(self.link.home))} FLWR_TELEMETRY_ENABLED=0 "
            f"FLWR_DISABLE_UPDATE_CHECK=1 {shlex.join(self._command)} --stream"
        )

    def write(self, job: Job, nodes: dict[str, int]) -> None:
        authority = str(self.link.consortium.authority_certificate)
        connection = toml_lines({"address": self.link.address, "root-certificates": authority})
        config = f'[superlink]\ndefault = "{CONNECTION}"\n\n[superlink.{CONNECTION}]\n{connection}'
        write_atomically(self.link.home / "config.toml", config.encode())
        project = PROJECT.format(run=self.run, config=toml_lines(run_config(job, nodes)))
        write_atomically(self.project, project.encode())

    def start(self) -> int:
        """The new Flower run's id. `flwr run` exits with 0 even when it is refused."""
        done = subprocess.run(
            [*self._command, "--format=json"],
            env=environment(self.link.home),
            capture_output=True,
            text=True,
        )
        try:
            return int(json.JSONDecoder().raw_decode(done.stdout)[0]["run-id"])
        except (ValueError, KeyError) as error:
            raise MosaicError(f"`flwr run` failed:\n{done.stdout}{done.stderr}") from error

    @property
    def _command(self) -> list[str]:
        return ["flwr", "run", str(self.project.parent), CONNECTION]
