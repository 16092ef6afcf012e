"""Copies of this process, one a core, in which a simulation's sites run.

Threads would share the interpreter's lock, which a site holds for most of a small study. On a pipe,
a JSON list of sites precedes their request, and a JSON object precedes each reply.
"""

import gc
import glob
import json
import logging
import os
import signal
import traceback
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

from mosaic.forking import end_with_parent, fill_standard_streams, is_fresh
from mosaic_shared.cores import cores

THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class Workers:
    """Start them early: they import the sites' code while this process imports the rest."""

    def __init__(self, count: int) -> None:
        fill_standard_streams()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # the leader's id stays ours until `close`
        self.pipes, theirs = zip(*(Pipe() for _ in range(count)), strict=True)
        self._leader = os.fork()
        if not self._leader:
            try:
                for pipe in self.pipes:
                    pipe.close()
                _branch_out(list(theirs))
            except (EOFError, ConnectionError):  # the parent is gone
                pass
            except Exception:
                traceback.print_exc()
            finally:
                os._exit(0)
        os.setpgid(self._leader, self._leader)  # which Ctrl-C does not reach, and `close` does
        for pipe in theirs:
            pipe.close()

    def dismiss(self) -> None:
        """They take a moment to go."""
        os.killpg(self._leader, signal.SIGKILL)

    def close(self) -> None:
        """Returns when none can write a file any more, which its closed pipe shows."""
        if self.pipes[0].closed:
            return
        self.dismiss()
        for pipe in self.pipes:
            with pipe, suppress(ConnectionError):
                while os.read(pipe.fileno(), 2**20):
                    pass
        os.waitpid(self._leader, 0)


def workers_for(arguments: list[str]) -> AbstractContextManager[Workers | None]:
    """None where this process may not be copied. Any argument may be the folder of the sites."""
    sites = max((len(glob.glob("*/", root_dir=word)) for word in arguments), default=0)  # noqa: PTH207
    count = min(cores(), sites)
    if count and is_fresh():
        with suppress(OSError):  # the system has no process or pipe to spare
            return closing(Workers(count))
    return nullcontext()


def _branch_out(pipes: list[Connection]) -> None:
    os.setpgid(0, 0)
    end_with_parent()
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # by which a terminal may stop it for writing
    # Set before any library loads. With more, workers' threads would spin in one another's way.
    os.environ.update(dict.fromkeys(THREAD_COUNTS, "1"))
    import mosaic_client.site  # noqa: F401

    gc.freeze()
    own = pipes.pop()
    while pipes and not os.fork():
        end_with_parent()
        own.close()
        own = pipes.pop()
    for pipe in pipes:
        pipe.close()
    _answer(own)


def _answer(pipe: Connection) -> None:
    """Until the pipe closes."""
    from mosaic_client.site import Site

    log = logging.getLogger("mosaic")
    log.setLevel(logging.INFO)
    log.addHandler(_Forwarder(pipe))
    sites: dict[str, Site] = {}
    while True:
        asked, request = json.loads(pipe.recv_bytes()), pipe.recv_bytes()
        for name, data, folder in asked:
            if name not in sites:
                sites[name] = Site(name, Path(data), Path(folder))
            reply = sites[name].reply(request)
            pipe.send_bytes(json.dumps({"site": name}).encode())
            pipe.send_bytes(reply)


class _Forwarder(logging.Handler):
    """Lets the parent show a site's progress and warnings."""

    def __init__(self, pipe: Connection) -> None:
        super().__init__()
        self._pipe = pipe

    def emit(self, record: logging.LogRecord) -> None:
        fields = {name: getattr(record, name, 0) for name in ("name", "levelno", "done", "total")}
        self._pipe.send_bytes(json.dumps(fields | {"msg": self.format(record)}).encode())
