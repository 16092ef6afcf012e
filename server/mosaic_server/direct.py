"""A Grid on gRPC with mutual TLS. It carries messages, and does nothing else."""

import logging
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from queue import SimpleQueue
from secrets import token_hex
from typing import ClassVar, NamedTuple, NoReturn, cast

import grpc
from cryptography import x509

from mosaic_server.consortium import Consortium
from mosaic_server.grid import Delivery
from mosaic_shared.errors import MosaicError, ProtocolError
from mosaic_shared.protocol.stream import CHANNEL_OPTIONS, SERVICE, check_size, next_message, parts
from mosaic_shared.protocol.tls import days_left

WAIT_SECONDS = 0.2
FAREWELL_SECONDS = 8.0  # longer than a site's pause between attempts to connect
SERVER_OPTIONS = (
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
    ("grpc.max_concurrent_streams", 2),
    ("grpc.so_reuseport", 0),
)
ACCEPT = "run `mosaic site accept`, and join again"
Ending = tuple[grpc.StatusCode, str]
log = logging.getLogger("mosaic")


class _Message(NamedTuple):
    ticket: str
    request: bytes


@dataclass(eq=False)
class _Link:
    """One site's open stream."""

    outbox: SimpleQueue[_Message | Ending] = field(default_factory=SimpleQueue)
    unanswered: set[str] = field(default_factory=set)


class DirectGrid:
    poll_seconds: ClassVar[float] = 0.01

    def __init__(self, consortium: Consortium, sites: tuple[str, ...], listen: str) -> None:
        self._consortium, self._sites = consortium, sites
        self._links: dict[str, _Link] = {}
        self._replies: dict[str, bytes | None] = {}
        self._news = threading.Condition()
        methods: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
            "Check": grpc.unary_unary_rpc_method_handler(self._check),
            "Join": grpc.stream_stream_rpc_method_handler(self._join),
        }
        self._server = grpc.server(
            ThreadPoolExecutor(4 * len(sites) + 8),
            [grpc.method_handlers_generic_handler(SERVICE, methods)],
            options=CHANNEL_OPTIONS + SERVER_OPTIONS,
        )
        credentials = grpc.ssl_server_credentials(
            [(consortium.key.read_bytes(), consortium.certificate.read_bytes())],
            consortium.authority_certificate.read_bytes(),
            require_client_auth=True,
        )
        try:
            self._server.add_secure_port(listen, credentials)
        except RuntimeError as error:
            raise MosaicError(
                f"Cannot listen on {listen}. Stop what is using that port, or give --listen."
            ) from error
        self._server.start()

    def online(self) -> list[str]:
        with self._news:
            return list(self._links)

    def send(self, request: bytes, sites: Sequence[str]) -> dict[str, str]:
        check_size(len(request))
        sent = {token_hex(): site for site in sites}
        with self._news:
            for ticket, site in sent.items():
                if link := self._links.get(site):
                    link.unanswered.add(ticket)
                    link.outbox.put(_Message(ticket, request))
                else:
                    self._replies[ticket] = None
        return sent

    def receive(self, tickets: Sequence[str]) -> list[Delivery]:
        """Waits a moment for news. Replies that are not asked for any more are dropped."""
        with self._news:
            if not self._replies:
                self._news.wait(WAIT_SECONDS)
            replies, self._replies = self._replies, {}
        return [(ticket, replies[ticket]) for ticket in tickets if ticket in replies]

    def close(self, *, finished: bool) -> None:
        """Unless the study has finished, the sites keep waiting for it to resume."""
        ending = (
            grpc.StatusCode.OK if finished else grpc.StatusCode.UNAVAILABLE,
            "The coordinator has stopped.",
        )
        told: set[str] = set()
        with self._news:
            # After a restart the journal may finish the study before any site is back.
            while self._news.wait_for(
                lambda: self._links.keys() - told, FAREWELL_SECONDS * finished
            ):
                for site in self._links.keys() - told:
                    self._links[site].outbox.put(ending)
                    told.add(site)
                if len(told) == len(self._sites):
                    break
        self._server.stop(grace=2).wait()

    def _caller(self, context: grpc.ServicerContext) -> str:
        """The site that the certificate names, if the roster still holds that very certificate."""
        (pem,) = cast(list[bytes], context.auth_context()["x509_pem_cert"])
        certificate = x509.load_pem_x509_certificate(pem)
        site = str(certificate.subject.get_attributes_for_oid(x509.OID_COMMON_NAME)[0].value)
        enrolled = self._consortium.register().sites.get(site)
        if not enrolled:
            _refuse(context, site, "is revoked. Ask the coordinator to enrol the site again")
        if certificate != x509.load_pem_x509_certificate(enrolled.certificate.encode()):
            _refuse(context, site, f"was replaced. Get the newest invitation, {ACCEPT}")
        if days_left(certificate) < 0:
            _refuse(context, site, f"has expired. Ask the coordinator to renew it, {ACCEPT}")
        if site not in self._sites:
            context.abort(grpc.StatusCode.NOT_FOUND, f"{site} is not in the study that is running.")
        return site

    def _check(self, _: bytes, context: grpc.ServicerContext) -> bytes:
        self._caller(context)
        return b""

    def _join(self, incoming: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        site, link = self._caller(context), _Link()
        with self._news:
            if earlier := self._links.get(site):
                self._drop(site, earlier)
            self._links[site] = link
            self._news.notify()
        if not context.add_callback(lambda: self._drop(site, link)):
            self._drop(site, link)
        log.info("%s has connected", site)
        while isinstance(message := link.outbox.get(), _Message):
            self._caller(context)
            yield from parts(message.request)
            self._answer(link, message.ticket, _reply(site, incoming, context))
            del message  # it may be large, and the next may be long in coming
        if message[0] != grpc.StatusCode.OK:
            context.abort(*message)

    def _answer(self, link: _Link, ticket: str, reply: bytes) -> None:
        with self._news:
            if ticket in link.unanswered:
                link.unanswered.remove(ticket)
                self._replies[ticket] = reply
                self._news.notify()

    def _drop(self, site: str, link: _Link) -> None:
        with self._news:
            if self._links.get(site) is link:
                del self._links[site]
            self._replies |= dict.fromkeys(link.unanswered)
            link.unanswered.clear()
            self._news.notify()
        ousted = f"Another process has joined as {site}. Run one `mosaic join` for each site."
        link.outbox.put((grpc.StatusCode.ABORTED, ousted))


def _reply(site: str, incoming: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
    try:
        reply = next_message(incoming)
    except ProtocolError as error:
        log.warning(problem := f"The reply from {site} cannot be used. {error}")
        context.abort(grpc.StatusCode.INVALID_ARGUMENT, problem)
    if reply is None:
        context.abort(grpc.StatusCode.UNAVAILABLE, "The stream ended without a reply.")
    return reply


def _refuse(context: grpc.ServicerContext, site: str, fault: str) -> NoReturn:
    problem = f"The certificate of {site} {fault}."
    log.warning("Refused a connection. %s", problem)
    context.abort(grpc.StatusCode.UNAUTHENTICATED, problem)
