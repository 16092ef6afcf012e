"""One request to every site and one reply from each, over any Flower Grid.

The roster is fixed: a total without one site would reveal that site, so all are waited for.
"""

import logging
import time
from collections.abc import Iterator

from flwr.app import Message
from flwr.serverapp import Grid

from mosaic_server.job import Job, StatusFile
from mosaic_server.refusals import SitesRefusedError
from mosaic_shared.errors import MosaicError, ProtocolError, UnsignedKeyError
from mosaic_shared.protocol.flower import instruction, unwrap
from mosaic_shared.protocol.messages import Refusal, Reply
from mosaic_shared.records import from_bytes

POLL_SECONDS = 0.2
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
        asked: dict[str, str] = {}  # message id -> site
        due = dict.fromkeys(waiting, 0.0)  # when to ask each site, or ask it again
        started = reminded = time.monotonic()
        while waiting:
            now, online = time.monotonic(), self._online()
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
            sites = sorted(site for site in waiting & online if due[site] <= now)
            messages = [instruction(request, self.job.nodes[site]) for site in sites]
            if messages:
                names, pause = list(self.grid.push_messages(messages)), RETRY_SECONDS
                if len(names) == len(sites):  # otherwise, which id is whose is unknown
                    asked.update(zip(names, sites, strict=True))
                    pause = max(RESEND_SECONDS, now - started)
                due.update(dict.fromkeys(sites, now + pause))
            before = len(waiting)
            for message in self.grid.pull_messages(list(asked)) if asked else ():
                site = asked.pop(message.metadata.reply_to_message_id, None)
                if site is None or site not in waiting:
                    continue
                if message.has_error():
                    log.warning("Round %d lost %s, and will ask it again.", number, site)
                    due[site] = now + min(max(RETRY_SECONDS, now - started), REMINDER_SECONDS)
                    continue
                reply, size = self._checked(message, site, number)
                waiting.remove(site)
                if isinstance(reply.body, Refusal):
                    refusals[site] = reply.body
                else:
                    yield reply, size
            if refusals:
                raise SitesRefusedError(refusals)
            if len(waiting) == before:
                time.sleep(max(0, now + POLL_SECONDS - time.monotonic()))

    def _online(self) -> set[str]:
        nodes = set(self.grid.get_node_ids())
        return {site for site in self.identities if self.job.nodes[site] in nodes}

    def _checked(self, message: Message, site: str, number: int) -> tuple[Reply, int]:
        try:
            reply = from_bytes(data := unwrap(message), Reply)
        except ProtocolError as error:
            raise ProtocolError(f"Site {site!r} sent a malformed reply.") from error
        if reply.site != site:
            raise ProtocolError(f"Site {site!r} answered in another site's name, so the run stops.")
        if not isinstance(reply.body, Refusal):
            if not reply.is_signed_by(self.identities[site]):
                raise UnsignedKeyError(repr(site))
            if not reply.answers(self.job.study.run, number):
                raise ProtocolError(f"The reply from {site!r} belongs to another round or run.")
        return reply, len(data)


def _named(sites: set[str], online: set[str]) -> str:
    return ", ".join(s if s in online else f"{s} (not connected)" for s in sorted(sites))
