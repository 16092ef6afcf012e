"""What the ServerApp is told to do, and what it tells of its progress."""

import hashlib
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

PATIENCE_SECONDS = 3600.0


class Job(Record, frozen=True):
    study: Study
    out: str
    nodes: dict[str, int]  # each site's node on the Grid
    patience: float = PATIENCE_SECONDS  # for one round, before stopping so as to resume later

    @classmethod
    def standalone(cls, study: Study, out: Path, patience: float = PATIENCE_SECONDS) -> "Job":
        """For a Grid that has no SuperLink to number its nodes."""
        return cls(study, str(out), {site: node_id(site) for site in study.sites}, patience)

    @property
    def run_config(self) -> dict[str, str]:
        return {"job": msgspec.json.encode(self).decode()}


def node_id(site: str) -> int:
    return int.from_bytes(hashlib.sha256(site.encode()).digest()[:7])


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
