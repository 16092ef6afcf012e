"""What the coordinator is told to do, and what it tells of its progress."""

from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from mosaic_shared.errors import MosaicError
from mosaic_shared.files import write_atomically
from mosaic_shared.records import Record
from mosaic_shared.study.documents import Document, load_document
from mosaic_shared.study.terms import Study

LOCK = ".lock"  # held in the job's folder for as long as a coordinator runs there


class Job(Record, frozen=True):
    study: Study
    out: str
    patience: float = 3600.0  # seconds for one round, before stopping so as to resume later


class Status(Document, frozen=True):
    run: str
    state: Literal["running", "finished", "stopped"] = "running"
    round: int = 0
    purpose: str = "starting"
    connected: tuple[str, ...] = ()
    absent: tuple[str, ...] = ()
    waiting_for: tuple[str, ...] = ()
    problem: str | None = None
    updated: str = ""


class StatusFile:
    """RUN/status.json, which `mosaic status` reads."""

    def __init__(self, out: Path, run: str) -> None:
        self.path, self.status = out / "status.json", Status(run)
        with suppress(MosaicError):
            if (earlier := read_status(out)).run == run and earlier.state == "finished":
                self.status = earlier

    def update(self, **changes: object) -> None:
        if (status := replace(self.status, **changes)) != self.status:
            self.status = status
            stamped = replace(status, updated=f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC")
            write_atomically(self.path, msgspec.json.encode(stamped), durable=False)


def read_status(out: Path) -> Status:
    if not (out / "status.json").exists():
        raise MosaicError(f"No coordinator has started in {out}. Give the --out folder of a study.")
    return load_document(out / "status.json", Status)
