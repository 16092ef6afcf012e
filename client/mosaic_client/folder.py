"""What a site keeps on disk. Memory is only a cache: a new process takes up from here."""

import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from mosaic_shared.errors import MosaicError, ProtocolError
from mosaic_shared.files import write_atomically
from mosaic_shared.protocol.messages import Octets
from mosaic_shared.records import Record, from_bytes, to_bytes


class LastRound(Record, frozen=True):
    """Kept so that a repeated request gets the very same answer."""

    run: str
    round: int
    request_digest: bytes
    reply: Octets
    format_version: int = 1


@dataclass(frozen=True)
class SiteFolder:
    path: Path

    @property
    def model(self) -> Path:
        return self.path / "model"

    @property
    def state(self) -> Path:
        return self.path / "state"

    def last_round(self) -> LastRound | None:
        file = self.state / "last_round"
        try:
            return from_bytes(file.read_bytes(), LastRound) if file.exists() else None
        except ProtocolError as error:
            raise ProtocolError(f"{file} is damaged. Delete it, and start a new run.") from error

    def remember(self, last: LastRound) -> None:
        write_atomically(self.state / "last_round", to_bytes(last))

    def write_notes(self, notes: Iterable[str]) -> None:
        write_atomically(self.path / "notes.txt", "".join(f"{note}\n" for note in notes).encode())

    def notes(self) -> list[str]:
        return (self.path / "notes.txt").read_text("utf-8").splitlines()

    def record_problem(self, error: Exception) -> None:
        """The full story goes to the log, and the message alone to problem.txt."""
        story = "".join(traceback.format_exception(error))
        message = str(error) if isinstance(error, MosaicError | OSError) else story
        write_atomically(self.path / "problem.txt", message.encode())
        with (self.path / "site.log").open("a", encoding="utf-8") as log:
            log.write(f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC\n{story}\n")

    def problem(self) -> str:
        return (self.path / "problem.txt").read_text("utf-8")
