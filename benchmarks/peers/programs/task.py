"""What the harness tells a peer's process, and where the process leaves its model."""

import socket
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.peers.programs.design import Array

HOST, PORT = "127.0.0.1", 18765  # in a network namespace of the run's own
WEIGHTS, CERTIFICATE, KEY = "weights.npy", "server.crt", "server.key"


@dataclass(frozen=True)
class Task:
    role: str  # a site's name, or one that the program defines
    data: Path
    out: Path
    rounds: int
    tls: bool

    @classmethod
    def from_arguments(cls) -> "Task":
        role, data, out, rounds, tls = sys.argv[1:]
        return cls(role, Path(data), Path(out), int(rounds), tls == "True")

    def arguments(self) -> list[str]:
        return [str(value) for value in vars(self).values()]

    @property
    def sites(self) -> list[str]:
        return sorted(path.name for path in self.data.iterdir())

    @property
    def width(self) -> int:
        """The design's columns. A presence flag takes the place of each table's id."""
        width = 1
        for path in (self.data / self.sites[0]).glob("m*.csv"):
            with path.open() as table:
                width += len(table.readline().split(","))
        return width

    def save(self, weights: Array) -> None:
        """The clock stops when this file appears."""
        np.save(partial := self.out / f"partial-{WEIGHTS}", weights.ravel())
        partial.rename(self.out / WEIGHTS)


def await_server() -> None:
    """Spares a client its framework's retry delay of a second or more."""
    while True:
        with socket.socket() as probe:
            if probe.connect_ex((HOST, PORT)) == 0:
                return
        time.sleep(0.01)
