"""A site on the direct runtime: one outbound connection, on which it answers and runs nothing."""

import logging
import os
import time
from functools import cache
from queue import SimpleQueue

import grpc

from mosaic_client.connection import Route, UnreachableError
from mosaic_client.enrolment import Hospital
from mosaic_client.site import Site
from mosaic_shared.errors import MosaicError
from mosaic_shared.protocol.messages import Refusal, Reply
from mosaic_shared.protocol.stream import CHANNEL_OPTIONS, SERVICE, next_message, parts
from mosaic_shared.records import from_bytes

CALL_SECONDS = 10
PAUSE_SECONDS = 1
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
    route.own_certificate()  # without one, gRPC aborts the whole process
    invitation = route.invitation
    credentials = grpc.ssl_channel_credentials(
        invitation.authority.encode(), route.key.read_bytes(), invitation.certificate.encode()
    )
    # The route has weighed no_proxy already. gRPC would let it overrule even a given proxy.
    os.environ["no_grpc_proxy"] = ""  # noqa: SIM112
    proxy = ("grpc.http_proxy", route.proxy) if route.proxy else ("grpc.enable_http_proxy", 0)
    options = (*CHANNEL_OPTIONS, *CLIENT_OPTIONS, proxy)
    return grpc.secure_channel(f"dns:///{invitation.address}", credentials, options)


def ask_admission(channel: grpc.Channel, *, wait: bool = False) -> None:
    call: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(f"/{SERVICE}/Check")
    try:
        call(b"", timeout=CALL_SECONDS, wait_for_ready=wait)
    except grpc.RpcError as error:
        if error.code() == grpc.StatusCode.UNAVAILABLE and not wait:
            # gRPC's server closes a failed handshake without an alert.
            raise UnreachableError(
                f"{_explained(error)} It hangs up on a certificate that has expired by its own "
                "clock: compare both clocks, or ask for a new invitation."
            ) from error
        raise _explained(error) from error


def join(hospital: Hospital, route: Route) -> None:
    """Answer until the study ends. A lost connection is waited out; a refusal is an error."""
    responder = _Responder(hospital)
    with open_channel(route) as channel:
        while True:
            _await_admission(route, channel)
            log.info("Connected to %s", route.invitation.address)
            try:
                return responder.serve(channel)
            except UnreachableError as error:
                _warn(str(error))
                time.sleep(PAUSE_SECONDS)
            except MosaicError as error:
                raise MosaicError(f"{hospital.name} has left the study. {error}") from error


def _await_admission(route: Route, channel: grpc.Channel) -> None:
    """gRPC paces the attempts. The check explains the wait, or finds a fault that will not pass."""
    warn_once = cache(_warn)
    while True:
        try:
            route.check()
        except UnreachableError as error:
            warn_once(str(error))
        try:
            return ask_admission(channel, wait=True)
        except UnreachableError as error:
            warn_once(str(error))
            time.sleep(PAUSE_SECONDS)


def _warn(problem: str) -> None:
    log.warning("%s This site keeps trying.", problem)


class _Responder:
    """The site lives as long as this does, and so reads its files once."""

    def __init__(self, hospital: Hospital) -> None:
        self.site = Site(hospital.name, hospital.data, hospital.folder.path)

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
        reply = self.site.reply(request)
        answer = from_bytes(reply, Reply)
        if isinstance(answer.body, Refusal):
            log.warning("Refused a request. %s", self.site.folder.problem() or "")
        elif answer.receipt:
            log.info("Answered round %d", answer.receipt.head.round)
        return reply


def _explained(error: grpc.RpcError) -> MosaicError:
    if error.code() in FINAL:
        return MosaicError(f"The connection was refused. {error.details()}")
    if error.code() == grpc.StatusCode.NOT_FOUND:
        return UnreachableError(f"{error.details()}")
    return UnreachableError(
        f"The coordinator does not answer ({str(error.details()).rstrip('.')})."
    )
