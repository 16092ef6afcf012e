"""The two Grids of a simulation. Nothing is lost on them, so a site's name serves as its ticket."""

import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import ClassVar, cast

from mosaic.workers import Workers
from mosaic_client.enrolment import Hospital
from mosaic_server.grid import Delivery
from mosaic_shared.cores import cores
from mosaic_shared.errors import MosaicError


class InProcessGrid:
    """The sites run in threads. Only bytes pass between them and the coordinator."""

    poll_seconds: ClassVar[float] = 0.0

    def __init__(self, hospitals: Iterable[Hospital]) -> None:
        from mosaic_client.site import Site  # which the other Grid's process is spared

        self._sites = {
            each.name: Site(each.name, each.data, each.folder.path) for each in hospitals
        }
        self._threads = ThreadPoolExecutor(cores())
        self._pending: dict[str, Future[bytes]] = {}

    def online(self) -> list[str]:
        return list(self._sites)

    def send(self, request: bytes, sites: Sequence[str]) -> dict[str, str]:
        for site in sites:
            self._pending[site] = self._threads.submit(self._sites[site].reply, request)
        return {site: site for site in sites}

    def receive(self, tickets: Sequence[str]) -> Iterator[Delivery]:
        for site in tickets:
            yield site, self._pending.pop(site).result()

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)


class WorkerGrid:
    """Each site stays with one worker. The largest are dealt first, each to the least loaded."""

    poll_seconds: ClassVar[float] = 0.0

    def __init__(self, hospitals: Sequence[Hospital], workers: Workers) -> None:
        self._workers = workers
        self._places = {h.name: (h.name, str(h.data), str(h.folder.path)) for h in hospitals}
        self._pipes: dict[str, Connection] = {}
        self._busy: set[str] = set()
        loads = dict.fromkeys(workers.pipes, 0)
        for size, name in sorted(((_size(each), each.name) for each in hospitals), reverse=True):
            self._pipes[name] = pipe = min(loads, key=loads.__getitem__)
            loads[pipe] += size

    def online(self) -> list[str]:
        return list(self._pipes)

    def send(self, request: bytes, sites: Sequence[str]) -> dict[str, str]:
        self._busy.update(sites)
        for pipe in {self._pipes[site] for site in sites}:
            asked = [self._places[site] for site in sites if self._pipes[site] is pipe]
            with suppress(ConnectionError):  # which `receive` reports
                pipe.send_bytes(json.dumps(asked).encode())
                pipe.send_bytes(request)
        return {site: site for site in sites}

    def receive(self, tickets: Sequence[str]) -> Iterator[Delivery]:
        while waiting := self._busy.intersection(tickets):
            pipe = cast(Connection, wait({self._pipes[site] for site in waiting})[0])
            try:
                if "site" not in (header := json.loads(pipe.recv_bytes())):
                    logging.getLogger("mosaic").handle(logging.makeLogRecord(header))
                    continue
                reply = pipe.recv_bytes()
            except (EOFError, OSError):
                lost = ", ".join(sorted(site for site in waiting if self._pipes[site] is pipe))
                raise MosaicError(
                    f"The process that simulates {lost} has died. If the system ran out of memory, "
                    "free some, or use fewer rows or columns."
                ) from None
            self._busy.remove(header["site"])
            yield header["site"], reply

    def close(self) -> None:
        """Only a busy worker could still write a file, so idle ones are not waited for."""
        if self._busy:
            self._workers.close()
        else:
            self._workers.dismiss()


def _size(hospital: Hospital) -> int:
    return 1 + sum(path.stat().st_size for path in hospital.data.glob("*") if path.is_file())
