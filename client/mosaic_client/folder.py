"""What a site keeps on disk. Memory is only a cache: a new process takes up from here."""

import traceback
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import cast
from urllib.parse import quote

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import (
    load_pem_private_key,
)
from filelock import FileLock
from msgspec import Struct

from mosaic_client.ledger import Event, Ledger
from mosaic_shared.errors import MosaicError, ProtocolError
from mosaic_shared.files import write_atomically
from mosaic_shared.model.model import Model
from mosaic_shared.model.store import save_model
from mosaic_shared.privacy.identity import private_pem
from mosaic_shared.protocol.messages import Body
from mosaic_shared.records import Record, from_bytes, to_bytes
from mosaic_shared.study.terms import Member, Study


class RunState(Record, frozen=True):
    key: bytes  # the run's X25519 key; empty once the run has ended
    round: int = 0
    request: bytes = b""  # the digest of the last request
    rows: bytes = b""  # the digest of the rows that the run began with
    answer: tuple[Body, Event] | None = None  # kept so that a retry gets the same bytes
    format_version: int = 1


class SiteFolder(Struct, frozen=True):
    path: Path

    @property
    def model(self) -> Path:
        return self.path / "model"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.json"

    @property
    def state(self) -> Path:
        return self.path / "state"

    @property
    def approvals(self) -> Path:
        return self.state / "approvals"

    @property
    def releases(self) -> Path:
        return self.state / "releases"

    @property
    def last_spend(self) -> Path:
        return self.state / "last-spend"

    @property
    def ledger(self) -> Ledger:
        return Ledger(self.path / "ledger.jsonl")

    def lock(self) -> FileLock:
        """Two processes of one site must not both answer a round."""
        self.state.mkdir(parents=True, exist_ok=True, mode=0o700)
        return FileLock(self.state / "lock")

    def create_identity(self) -> None:
        self.state.mkdir(parents=True, exist_ok=True, mode=0o700)
        write_atomically(self.state / "identity.pem", private_pem(Ed25519PrivateKey.generate()))

    def identity(self) -> Ed25519PrivateKey:
        pem = (self.state / "identity.pem").read_bytes()
        return cast(Ed25519PrivateKey, load_pem_private_key(pem, None))

    def member(self, name: str) -> Member:
        return Member(name, self.identity().public_key().public_bytes_raw())

    def keep_model(self, model: Model, run: str) -> None:
        """The latest run's model is `model`. An earlier run's moves to earlier-models/<run>,
        and its report with it.
        """
        marker = self.state / "model-run"
        if (
            self.model.exists()
            and marker.exists()
            and (earlier := marker.read_text("utf-8")) != run
        ):
            shelf = self.path / "earlier-models" / quote(earlier, safe="").replace(".", "%2E")
            shelf.parent.mkdir(exist_ok=True)
            for file in (self.report, self.metrics):
                if file.is_file():
                    file.replace(self.model / file.name)
            self.model.rename(shelf)
        write_atomically(marker, run.encode())
        save_model(model, self.model)

    def run_state(self, study: Study) -> RunState | None:
        file = self._run_file(study)
        try:
            return from_bytes(file.read_bytes(), RunState) if file.exists() else None
        except ProtocolError as error:
            raise ProtocolError(f"{file} is damaged. Start a new run.") from error

    def remember(self, study: Study, state: RunState) -> None:
        write_atomically(self._run_file(study), to_bytes(state))

    def release_file(self, study: Study) -> Path:
        return self.releases / study.digest().hex()[:32]

    def projections_file(self, study: Study) -> Path:
        return self.state / f"projections-{study.digest().hex()[:32]}"

    def _run_file(self, study: Study) -> Path:
        return self.state / f"run-{study.digest().hex()[:32]}"

    def write_notes(self, notes: Iterable[str]) -> None:
        write_atomically(self.path / "notes.txt", "".join(f"{note}\n" for note in notes).encode())

    def notes(self) -> list[str]:
        return (self.path / "notes.txt").read_text("utf-8").splitlines()

    def record_problem(self, error: Exception) -> None:
        """The full story goes to the log, and the message alone to problem.txt."""
        story = "".join(traceback.format_exception(error))
        message = str(error) if isinstance(error, MosaicError | OSError) else story
        write_atomically(self.path / "problem.txt", message.encode())
        self.log(error)

    def log(self, error: Exception) -> None:
        story = "".join(traceback.format_exception(error))
        with (self.path / "site.log").open("a", encoding="utf-8") as log:
            log.write(f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC\n{story}\n")

    def problem(self) -> str | None:
        file = self.path / "problem.txt"
        return file.read_text("utf-8") if file.exists() else None
