"""The child processes of a rehearsal. None outlives it."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from mosaic.forking import tied_to_parent

MOSAIC = (sys.executable, "-m", "mosaic")


def child_environment() -> dict[str, str]:
    """All of it is on loopback, and shares this machine's cores."""
    inherited = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    return inherited | {"OMP_NUM_THREADS": "1"}


class Child(Protocol):
    pid: int

    def poll(self) -> int | None: ...

    def wait(self) -> int | None: ...


class Processes:
    """Each child leads a process group of its own, which ends with it, as do those below it."""

    def __init__(self, logs: Path) -> None:
        self.logs = logs
        self._running: dict[str, Child] = {}
        logs.mkdir(parents=True, exist_ok=True)

    def start(
        self, name: str, command: Sequence[object], environment: Mapping[str, str] | None = None
    ) -> None:
        def launch(path: Path) -> Child:
            with path.open("ab") as log:
                return subprocess.Popen(
                    [str(word) for word in command],
                    env={**child_environment(), **(environment or {})},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                    preexec_fn=tied_to_parent(),
                )

        self.start_by(name, launch)

    def start_by(self, name: str, launch: Callable[[Path], Child]) -> None:
        """`launch` is given the child's log."""
        if name in self._running:
            self.kill(name)
        self._log_path(name).touch()
        self._running[name] = launch(self._log_path(name))

    def is_running(self, name: str) -> bool:
        return name in self._running and self._running[name].poll() is None

    def exited(self) -> dict[str, int]:
        """The exit status of each child that has ended by itself."""
        codes = {name: process.poll() for name, process in self._running.items()}
        return {name: code for name, code in codes.items() if code is not None}

    def log(self, name: str) -> str:
        return self._log_path(name).read_text("utf-8", errors="replace")

    def kill(self, *names: str) -> None:
        leaders = [self._running[name].pid for name in names]
        for leader in leaders:
            _signal(leader, signal.SIGSTOP)  # so that it starts nothing more
        for group in reversed(_groups_from(leaders)):
            _signal(group, signal.SIGKILL)
        for name in names:
            self._running.pop(name).wait()

    def close(self) -> None:
        while self._running:
            with suppress(KeyboardInterrupt):  # a second Ctrl-C must not spare the rest
                self.kill(*self._running)

    def _log_path(self, name: str) -> Path:
        return self.logs / f"{name}.log"


def _signal(group: int, number: signal.Signals) -> None:
    with suppress(ProcessLookupError):
        os.killpg(group, number)


def _groups_from(leaders: list[int]) -> list[int]:
    """Process groups and their descendants' groups. A SuperLink starts its apps in a new one."""
    processes = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, ValueError):
            _, parent, group, *_ = (process / "stat").read_bytes().rpartition(b")")[2].split()
            processes[int(process.name)] = int(parent), int(group)
    groups = list(leaders)
    for above in groups:
        members = {pid for pid, (_, group) in processes.items() if group == above}
        groups += {group for parent, group in processes.values() if parent in members} - {*groups}
    return groups
