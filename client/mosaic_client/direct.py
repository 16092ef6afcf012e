"""A site on the direct runtime: one outbound connection, on which it answers and runs nothing."""

import logging
import time
from queue import SimpleQueue

import grpc

from mosaic_client.app import client_app
from mosaic_client.connection import Route, UnreachableError
from mosaic_client.enrolment import Hospital
from mosaic_shared.errors import MosaicError
from mosaic_shared.protocol.flower import context, instruction, stand_alone, unwrap
from mosaic_shared.protocol.messages import Refusal, Reply
from mosaic_shared.protocol.stream import CHANNEL_OPTIONS, SERVICE, next_message, parts
from mosaic_shared.records import from_bytes

CALL_SECONDS = 10
CLIENT_OPTIONS = (
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 5_000),
    ("grpc.service_config_disable_resolution", 1),
)
FINAL = (
    grpc.StatusCode.ABORTED,
    grpc.StatusCode.INVALID_ARGUMENT,
    grpc.StatusCode.RESOURCE_EXHAUSTED,
    grpc.StatusCode.UNAUTHENTICATED,
)
log = logging.getLogger("mosaic")


def open_channel(route: Route) -> grpc.Channel:
    invitation = route.invitation
    credentials = grpc.ssl_channel_credentials(
        invitation.authority.encode(), route.key.read_bytes(), invitation.certificate.encode()
    )
    proxy = ("grpc.http_proxy", route.proxy) if route.proxy else ("grpc.enable_http_proxy", 0)
    options = (*CHANNEL_OPTIONS, *CLIENT_OPTIONS, proxy)
    return grpc.secure_channel(f"dns:///{invitation.address}", credentials, options)


def ask_admission(channel: grpc.Channel, *, wait: bool = False) -> None:
    call: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(f"/{SERVICE}/Check")
    try:
        call(b"", timeout=CALL_SECONDS, wait_for_ready=wait)
    except grpc.RpcError as error:
        raise _explained(error) from error


def join(hospital: Hospital, route: Route) -> None:
    """Answer until the study ends. A lost connection is waited out; a refusal is an error."""
    stand_alone()
    responder, told = _Responder(hospital), ""
    with open_channel(route) as channel:
        while True:
            try:
                try:
                    route.check()
                except UnreachableError as error:
                    told = _tell_once(error, told)
                ask_admission(channel, wait=True)
                log.info("Connected to %s", route.invitation.address)
                told = ""
                return responder.serve(channel)
            except UnreachableError as error:
                told = told or _tell_once(error, told)
                time.sleep(error.pause)


def _tell_once(error: UnreachableError, told: str) -> str:
    if str(error) != told:
        log.warning("%s This site keeps trying.", error)
    return str(error)


class _Responder:
    """The ClientApp lives as long as this does, and so reads the site's files once."""

    def __init__(self, hospital: Hospital) -> None:
        self.hospital, self.app = hospital, client_app()

    def serve(self, channel: grpc.Channel) -> None:
        outgoing: SimpleQueue[bytes | None] = SimpleQueue()
        call: grpc.StreamStreamMultiCallable[bytes, bytes] = channel.stream_stream(
            f"/{SERVICE}/Join"
        )
        incoming = call(iter(outgoing.get, None))
        try:
            while (request := next_message(incoming)) is not None:
                for part in parts(self._reply(request)):
                    outgoing.put(part)
        except grpc.RpcError as error:
            raise _explained(error) from error
        finally:
            incoming.cancel()
            outgoing.put(None)

    def _reply(self, request: bytes) -> bytes:
        reply = unwrap(self.app(instruction(request, 1), context(self.hospital.node_config)))
        answer = from_bytes(reply, Reply)
        if isinstance(answer.body, Refusal):
            log.warning("Refused a request. %s", self.hospital.folder.problem() or "")
        elif answer.receipt:
            log.info("Answered round %d", answer.receipt.head.round)
        return reply


def _explained(error: grpc.RpcError) -> MosaicError:
    if error.code() in FINAL:
        return MosaicError(f"The connection was refused. {error.details()}")
    if error.code() == grpc.StatusCode.NOT_FOUND:
        return UnreachableError(f"{error.details()}", pause=5)
    return UnreachableError(f"The coordinator does not answer ({error.details()}).")
