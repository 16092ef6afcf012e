"""The child processes of a rehearsal. None outlives it."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

MOSAIC = (sys.executable, "-m", "mosaic")


class Processes:
    """Each child leads a process group of its own, which is ended with it."""

    def __init__(self, logs: Path) -> None:
        self.logs = logs
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        logs.mkdir(parents=True, exist_ok=True)

    def start(
        self, name: str, command: Sequence[object], environment: Mapping[str, str] | None = None
    ) -> None:
        # All of it is on loopback, and shares this machine's cores.
        inherited = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
        with self._log_path(name).open("ab") as log:
            self._running[name] = subprocess.Popen(
                [str(word) for word in command],
                env={**inherited, "OMP_NUM_THREADS": "1", **(environment or {})},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def exited(self) -> dict[str, int]:
        """The exit status of each child that has ended by itself."""
        codes = {name: process.poll() for name, process in self._running.items()}
        return {name: code for name, code in codes.items() if code is not None}

    def log(self, name: str) -> str:
        return self._log_path(name).read_text("utf-8", errors="replace")

    def kill(self, name: str) -> None:
        process = self._running.pop(name)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def close(self) -> None:
        for name in list(self._running):
            self.kill(name)

    def _log_path(self, name: str) -> Path:
        return self.logs / f"{name}.log"
