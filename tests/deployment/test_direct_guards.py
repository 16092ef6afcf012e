"""Who the direct runtime admits, and what it tells those that it does not."""

import logging
import select
import socket
import socketserver
import threading
import time
from concurrent.futures import Future
from contextlib import ExitStack, suppress

import grpc
import pytest
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from msgspec.structs import replace

from mosaic.cli import main
from mosaic.config import resolve_settings
from mosaic.deployment.runtime import LOOPBACK, Deployment
from mosaic.deployment.serving import serve_study
from mosaic_client import direct
from mosaic_client.connection import Route, UnreachableError
from mosaic_server.certificates import Authority, pem
from mosaic_server.consortium import Consortium
from mosaic_server.direct import DirectGrid
from mosaic_shared.errors import MosaicError
from mosaic_shared.study.documents import Enrolment, load_document, save_document
from tests.mosaic.conftest import Finished

SECONDS = 20
NO_PROXY = [("grpc.enable_http_proxy", 0)]


def in_thread(function, *arguments):
    future = Future()

    def run():
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


@pytest.fixture(autouse=True)
def brief_farewell(monkeypatch):
    """Most sites here never join, and closing would wait for them."""
    monkeypatch.setattr("mosaic_server.direct.FAREWELL_SECONDS", 0.2)


def until(condition):
    deadline = time.monotonic() + SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Network:
    """A consortium of `north` and `south`. The tests are about north's connection."""

    def __init__(self, folder, stack):
        settings = resolve_settings(overrides=["outcome=y"])
        self.deployment = Deployment.create({"north": folder, "south": folder}, folder, settings)
        self.consortium, self.stack = self.deployment.consortium, stack
        self.north, self.south = self.deployment.hospitals
        self.port = self.consortium.register().port

    def listen(self, sites=("north", "south")):
        self.grid = DirectGrid(self.consortium, sites, f"{LOOPBACK}:{self.port}")
        self.stack.callback(self.grid.close, finished=True)

    def serve(self):
        serve_study(self.consortium.path, self.deployment.study_file, self.deployment.out, None, 0)

    def enrol(self, days=365):
        return self.consortium.enrol(load_document(self.north.enrolment, Enrolment), days)

    def certify(self, authority, name="north"):
        key = load_pem_private_key(self.north.tls_key.read_bytes(), None).public_key()
        self.hold(certificate=pem(authority.for_site(key, name, 365)).decode())

    def hold(self, **changes):
        invitation = replace(self.north.invitation(), **changes)
        save_document(invitation, self.north.folder.path / "invitation.json")

    def join(self):
        return in_thread(direct.join, self.north, Route.of(self.north))

    def joined(self):
        joining = self.join()
        until(self.grid.online)
        return joining

    def ask_unchecked(self, hospital=None):
        """Ask the server, without the site's own check."""
        hospital = hospital or self.north
        certificate = hospital.invitation().certificate.encode()
        own = (hospital.tls_key.read_bytes(), certificate) if certificate else ()
        credentials = grpc.ssl_channel_credentials(hospital.authority.read_bytes(), *own)
        with grpc.secure_channel(f"{LOOPBACK}:{self.port}", credentials, NO_PROXY) as channel:
            direct.ask_admission(channel)

    def listener(self, handle, port=0):
        handler = type("Handler", (socketserver.BaseRequestHandler,), {"handle": handle})
        server = self.stack.enter_context(
            socketserver.ThreadingTCPServer((LOOPBACK, port), handler)
        )
        server.daemon_threads = True
        in_thread(server.serve_forever, 0.01)
        self.stack.callback(server.shutdown)
        return f"http://{LOOPBACK}:{server.server_address[1]}"


@pytest.fixture
def network(tmp_path):
    with ExitStack() as stack:
        yield Network(tmp_path, stack)


@pytest.fixture
def check(network, monkeypatch, capsys):
    def call(*options):
        folder = str(network.north.folder.path)
        monkeypatch.setattr("sys.argv", ["mosaic", "join", folder, "--check", *options])
        with pytest.raises(SystemExit) as exit_:
            main()
        return Finished(exit_.value.code, *capsys.readouterr())

    return call


def failure(result):
    assert result.code == 1
    return result.err


def forbid(handler):
    handler.request.recv(4096)
    handler.request.sendall(b"HTTP/1.1 403 Forbidden\r\n\r\n")


def test_the_check_passes_each_step(network, check):
    network.listen()
    printed = check().succeeded().out
    assert "is reachable" in printed
    assert "The coordinator admits north." in printed


SITE_FAULTS = {
    "has no certificate": lambda n: n.hold(certificate=""),
    "is from a foreign authority": lambda n: n.certify(Authority.create()),
    "certificate expired on": lambda n: n.north.accept(n.enrol(days=-1)),
    "is for another site's key": lambda n: n.hold(certificate=n.south.invitation().certificate),
}
ROSTER_FAULTS = {
    "north is revoked.*enrol the site again": lambda n: n.consortium.revoke("north"),
    "north was replaced.*mosaic site accept": Network.enrol,
}


@pytest.mark.parametrize("fault", SITE_FAULTS)
def test_a_bad_site_certificate_is_explained_and_fails_the_handshake(network, check, fault):
    SITE_FAULTS[fault](network)
    network.listen()
    for message in (failure(check()), str(network.join().exception(SECONDS))):
        assert fault in message
        assert "mosaic site accept" in message
    with pytest.raises(UnreachableError):
        network.ask_unchecked()
    network.ask_unchecked(network.south)


def test_plain_text_is_refused(network):
    network.listen()
    channel = grpc.insecure_channel(f"{LOOPBACK}:{network.port}", NO_PROXY)
    with channel, pytest.raises(UnreachableError, match="failed to connect"):
        direct.ask_admission(channel)


@pytest.mark.parametrize("fault", ROSTER_FAULTS)
@pytest.mark.parametrize("mid_run", [False, True])
def test_the_server_refuses_a_certificate_off_the_roster(network, caplog, fault, mid_run):
    network.listen()
    joining = network.joined() if mid_run else None
    ROSTER_FAULTS[fault](network)
    network.grid.send(b"a request", ["north"])
    with pytest.raises(MosaicError, match=fault):
        (joining or network.join()).result(SECONDS)
    assert "Refused a connection. The certificate of north" in caplog.text
    assert not network.north.folder.problem(), "the request reached the site"
    network.ask_unchecked(network.south)


def test_a_certificate_that_expires_in_mid_run_is_refused(network, monkeypatch):
    network.listen()
    joining = network.joined()
    monkeypatch.setattr("mosaic_server.direct.days_left", lambda _: -1)
    network.grid.send(b"a request", ["north"])
    with pytest.raises(MosaicError, match=r"north has expired.*renew"):
        joining.result(SECONDS)


def test_the_check_suspects_a_slow_clock(network, check, monkeypatch):
    network.north.accept(network.enrol(days=-1))
    monkeypatch.setattr("mosaic_client.connection.days_left", lambda _: 100)
    network.listen()
    assert "compare both clocks" in failure(check())


def test_a_site_is_who_its_certificate_says(network):
    network.listen()
    in_thread(direct.join, replace(network.north, name="south"), Route.of(network.north))
    until(network.grid.online)
    assert network.grid.online() == ["north"]


def test_a_certificate_in_another_sites_name_is_refused(network):
    network.certify(network.consortium.authority(), "south")
    network.listen()
    with pytest.raises(MosaicError, match="certificate of south"):
        network.ask_unchecked()


def test_a_site_outside_the_study_is_told_so(network, check):
    network.listen(sites=("south",))
    assert "north is not in the study" in failure(check())


@pytest.mark.parametrize(
    ("renewal", "expected"),
    [
        ({"days": -1}, "has expired. Ask it to run `mosaic coordinator renew`"),
        ({"hosts": ["other.invalid"]}, f"`mosaic coordinator renew --host {LOOPBACK}`"),
        (None, "is from a foreign authority, not the invitation's. Check the address"),
    ],
)
def test_a_bad_coordinator_certificate_is_refused(network, check, tmp_path, renewal, expected):
    if renewal:
        network.consortium.renew(**renewal)
    else:
        foreign = Consortium.create(tmp_path / "foreign", [LOOPBACK], network.port)
        foreign.key.replace(network.consortium.key)
        foreign.certificate.replace(network.consortium.certificate)
    network.listen()
    assert expected in failure(check())
    assert expected in str(network.join().exception(SECONDS))
    with pytest.raises(UnreachableError):
        network.ask_unchecked()


def test_an_expired_coordinator_does_not_start(network):
    network.consortium.renew(days=-1)
    with pytest.raises(MosaicError, match=r"has expired.*coordinator renew"):
        network.serve()


def test_both_ends_warn_before_expiry(network, caplog):
    network.consortium.renew(days=5)
    network.north.accept(network.enrol(days=5))
    with pytest.raises(MosaicError, match="waited 0 s"):
        network.serve()
    network.listen()
    Route.of(network.north).check()
    warnings = [r.getMessage() for r in caplog.records if r.levelno == logging.WARNING]
    whose = [each.partition(" certificate is valid only until")[0] for each in warnings]
    assert whose == ["The coordinator's", "north's", "This site's", "The coordinator's"]


@pytest.mark.parametrize("host", ["localhost", LOOPBACK])
def test_any_of_several_host_names_works(network, check, host):
    network.consortium.renew(["other.invalid", "localhost", LOOPBACK])
    network.hold(address=f"{host}:{network.port}")
    network.listen()
    check().succeeded()


def test_the_check_finds_nothing_listening(check):
    assert "Nothing listens for the coordinator" in failure(check())


def test_the_check_finds_a_listener_without_tls(network, check):
    network.listener(forbid, network.port)
    result = check()
    assert "is reachable" in result.out
    assert "did not complete a TLS handshake" in failure(result)
    assert "`mosaic serve`" in result.err


def test_the_check_finds_a_proxy_that_refuses(network, check):
    proxy = network.listener(forbid).replace("//", "//ann:hunter2@")
    message = failure(check("--proxy", proxy))
    assert "403" in message
    assert f"allow CONNECT to {LOOPBACK}:{network.port}" in message
    assert "hunter2" not in message


@pytest.mark.parametrize("proxy", [f"socks5://{LOOPBACK}:1", f"{LOOPBACK}:port", "http://", "[::1"])
def test_a_proxy_address_that_cannot_work_is_refused(check, proxy):
    assert "http://HOST:PORT" in failure(check("--proxy", proxy))


def test_loopback_bypasses_the_proxy_variables(network, check, monkeypatch):
    proxy = network.listener(forbid)
    for name in ("https_proxy", "HTTPS_PROXY", "http_proxy", "grpc_proxy"):
        monkeypatch.setenv(name, proxy)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    network.listen()
    check().succeeded()


def test_a_given_proxy_overrules_no_proxy(network, check, monkeypatch):
    tunnels = []

    def tunnel(handler):
        tunnels.append(handler.request.recv(4096))
        with socket.create_connection((LOOPBACK, network.port)) as onward, suppress(OSError):
            handler.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            peers = {handler.request: onward, onward: handler.request}
            while data := (ready := select.select(peers, [], [])[0][0]).recv(65536):
                peers[ready].sendall(data)

    monkeypatch.setenv("no_proxy", LOOPBACK)
    monkeypatch.delenv("no_grpc_proxy", raising=False)
    network.listen()
    check("--proxy", network.listener(tunnel)).succeeded()
    assert len(tunnels) == 2, "both the check and gRPC go through it"


def test_a_site_waits_for_its_coordinator(network, caplog):
    joining = network.join()
    until(lambda: "Has it been started? This site keeps trying." in caplog.text)
    network.listen()
    until(network.grid.online)
    network.grid.close(finished=True)
    joining.result(SECONDS)


def test_a_second_process_takes_over_and_the_first_is_told(network):
    network.listen()
    first, second = network.joined(), network.join()
    with pytest.raises(MosaicError, match=r"Another process has joined as north. Run one"):
        first.result(SECONDS)
    network.grid.close(finished=True)
    second.result(SECONDS)


def test_a_port_in_use_is_named(network):
    network.listen()
    with pytest.raises(MosaicError, match=rf"Cannot listen on {LOOPBACK}:{network.port}.*--listen"):
        network.serve()
