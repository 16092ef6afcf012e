"""One request to every site and one reply from each, over any Grid.

The roster is fixed: a total without one site would reveal that site, so all are waited for.
"""

import logging
import time
from collections.abc import Iterator

from mosaic_server.grid import Grid
from mosaic_server.job import Job, StatusFile
from mosaic_server.refusals import SitesRefusedError
from mosaic_shared.errors import MosaicError, ProtocolError, UnsignedKeyError
from mosaic_shared.protocol.messages import Refusal, Reply
from mosaic_shared.records import from_bytes

REMINDER_SECONDS = 30.0
# A node that restarts can lose a message without a word. Asking twice is harmless.
RESEND_SECONDS = 120.0
RETRY_SECONDS = 2.0  # after a known loss, so that a node that keeps failing is not flooded
log = logging.getLogger("mosaic")


class Exchange:
    def __init__(self, grid: Grid, job: Job, status: StatusFile) -> None:
        self.grid, self.job, self.status = grid, job, status
        self.identities = {member.name: member.identity for member in job.study.roster}

    def replies(self, request: bytes, number: int, purpose: str) -> Iterator[tuple[Reply, int]]:
        """Each site's reply and its size. Ends only when every site has answered."""
        waiting, refusals = set(self.identities), {}
        asked: dict[str, str] = {}  # ticket -> site
        due = dict.fromkeys(waiting, 0.0)  # when to ask each site, or ask it again
        started = reminded = time.monotonic()
        while waiting:
            now, online = time.monotonic(), set(self.grid.online())
            self.status.update(
                state="running",
                round=number,
                purpose=purpose,
                connected=tuple(sorted(online)),
                absent=tuple(sorted(self.identities.keys() - online)),
                waiting_for=tuple(sorted(waiting)),
            )
            if now - started > self.job.patience:
                raise MosaicError(
                    f"Round {number} waited {self.job.patience:g} s for {_named(waiting, online)}. "
                    "Nothing is lost: start the coordinator again to resume."
                )
            if now - reminded > REMINDER_SECONDS:
                reminded = now
                log.warning("Round %d is waiting for %s.", number, _named(waiting, online))
            if sites := sorted(site for site in waiting & online if due[site] <= now):
                asked |= (sent := self.grid.send(request, sites))
                due |= dict.fromkeys(sites, now + RETRY_SECONDS)
                due |= dict.fromkeys(sent.values(), now + max(RESEND_SECONDS, now - started))
            before = len(waiting)
            for ticket, data in self.grid.receive(list(asked)) if asked else ():
                site = asked.pop(ticket, None)
                if site is None or site not in waiting:
                    continue
                if data is None:
                    log.warning("Round %d lost %s, and will ask it again.", number, site)
                    due[site] = now + min(max(RETRY_SECONDS, now - started), REMINDER_SECONDS)
                    continue
                reply = self._checked(data, site, number)
                waiting.remove(site)
                if isinstance(reply.body, Refusal):
                    refusals[site] = reply.body
                else:
                    yield reply, len(data)
            if refusals:
                raise SitesRefusedError(refusals)
            if len(waiting) == before:
                time.sleep(max(0, now + self.grid.poll_seconds - time.monotonic()))

    def _checked(self, data: bytes, site: str, number: int) -> Reply:
        try:
            reply = from_bytes(data, Reply)
        except ProtocolError as error:
            raise ProtocolError(f"Site {site!r} sent a malformed reply.") from error
        if reply.site != site:
            raise ProtocolError(f"Site {site!r} answered in another site's name, so the run stops.")
        if not isinstance(reply.body, Refusal):
            if not reply.is_signed_by(self.identities[site]):
                raise UnsignedKeyError(repr(site))
            if not reply.answers(self.job.study.run, number):
                raise ProtocolError(f"The reply from {site!r} belongs to another round or run.")
        return reply


def _named(sites: set[str], online: set[str]) -> str:
    return ", ".join(s if s in online else f"{s} (not connected)" for s in sorted(sites))
