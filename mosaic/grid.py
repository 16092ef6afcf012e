"""A Grid whose sites live in this process. Only bytes pass between its two sides."""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import ClassVar

from mosaic_client.enrolment import Hospital
from mosaic_client.site import Site
from mosaic_server.grid import Delivery


class InProcessGrid:
    """Nothing is lost here, so a site's name serves as its ticket."""

    poll_seconds: ClassVar[float] = 0.0

    def __init__(self, hospitals: Iterable[Hospital]) -> None:
        self._sites = {
            each.name: Site(each.name, each.data, each.folder.path) for each in hospitals
        }
        self._workers = ThreadPoolExecutor(os.cpu_count())
        self._pending: dict[str, Future[bytes]] = {}

    def online(self) -> list[str]:
        return list(self._sites)

    def send(self, request: bytes, sites: Sequence[str]) -> dict[str, str]:
        for site in sites:
            self._pending[site] = self._workers.submit(self._sites[site].reply, request)
        return {site: site for site in sites}

    def receive(self, tickets: Sequence[str]) -> Iterator[Delivery]:
        for site in tickets:
            yield site, self._pending.pop(site).result()

    def close(self) -> None:
        self._workers.shutdown(cancel_futures=True)
