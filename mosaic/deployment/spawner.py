"""Starts `mosaic` commands by forking one process that has already imported what they need.

Each is still a process of its own. A rehearsal would otherwise spend most of its time importing.
"""

import gc
import json
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from mosaic.deployment.processes import child_environment
from mosaic.forking import end_with_parent, fill_standard_streams, is_fresh
from mosaic_shared.errors import MosaicError

# Importing these starts no thread and no connection, which a fork would not survive.
PRELOADED = ("mosaic.display", "mosaic.deployment.serving", "mosaic_client.direct", "numpy.ma")


class Spawner:
    def __init__(self) -> None:
        fill_standard_streams()
        (theirs, requests), (replies, to_us) = os.pipe(), os.pipe()
        self._pid: int | None = os.fork()
        if not self._pid:
            os.dup2(theirs, 0)
            os.dup2(to_us, 1)
            for end in (theirs, requests, replies, to_us):
                os.close(end)
            _become_spawner()
        os.close(theirs)
        os.close(to_us)
        self._requests, self._replies = os.fdopen(requests, "wb", 0), os.fdopen(replies, "rb", 0)
        self._asked = 0

    def start(self, arguments: Sequence[object], log: Path) -> "Spawned":
        return Spawned(self, self.ask("start", [str(word) for word in arguments], str(log)))

    def ask(self, *request: object) -> Any:
        """Replies are numbered, as Ctrl-C may leave one unread."""
        self._asked += 1
        with suppress(BrokenPipeError):
            self._requests.write(json.dumps([self._asked, *request]).encode() + b"\n")
            for number, reply in map(json.loads, self._replies):
                if number == self._asked:
                    return reply
        raise MosaicError("The rehearsal's processes could not be started.")

    def close(self) -> None:
        if pid := self._pid:
            self._pid = None
            with self._requests, self._replies:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


@dataclass
class Spawned:
    spawner: Spawner
    pid: int
    status: int | None = None

    def poll(self) -> int | None:
        if self.status is None:
            self.status = self.spawner.ask("wait", self.pid, os.WNOHANG)
        return self.status

    def wait(self) -> int | None:
        if self.status is None:
            self.status = self.spawner.ask("wait", self.pid, 0)
        return self.status


def _serve() -> list[str] | None:
    """Returns in each child, with its arguments."""
    statuses: dict[int, int] = {}
    for line in os.fdopen(0, closefd=False):
        number, verb, *details = json.loads(line)
        if verb == "wait":
            pid, flags = details
            if pid not in statuses and (ended := os.waitpid(pid, flags))[0]:
                statuses[pid] = os.waitstatus_to_exitcode(ended[1])
            print(json.dumps([number, statuses.get(pid)]), flush=True)
        elif not os.fork():
            _detach()
            print(json.dumps([number, os.getpid()]), flush=True)
            with Path(details[1]).open("ab") as log, Path(os.devnull).open("rb") as nothing:
                for file, descriptor in ((nothing, 0), (log, 1), (log, 2)):
                    os.dup2(file.fileno(), descriptor)
            return details[0]
    return None


def _detach() -> None:
    os.setsid()
    end_with_parent()


def _become_spawner() -> NoReturn:
    _detach()
    environment = child_environment()
    if not (is_fresh() and sys.stdout and sys.stderr):  # each is None if it was closed at the start
        os.execve(sys.executable, [sys.executable, "-m", __name__], environment)
    os.environ.clear()
    os.environ.update(environment)
    _main()


def _main() -> NoReturn:
    from mosaic import cli

    cli.command()
    for module in PRELOADED:
        import_module(module)
    gc.freeze()  # or each child's first collection would copy all that it shares
    if arguments := _serve():
        sys.argv = ["mosaic", *arguments]
        cli.main()
    sys.exit()


if __name__ == "__main__":
    from mosaic.launch import start_quickly

    start_quickly()
    _main()
