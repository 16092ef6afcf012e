"""The way to the coordinator, step by step, so that a failure names its step and its fix."""

import base64
import http.client
import socket
import ssl
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from msgspec import Struct

from mosaic_client.enrolment import Hospital
from mosaic_shared.errors import MosaicError
from mosaic_shared.protocol.tls import days_left, is_loopback, warn_if_expiring
from mosaic_shared.study.documents import Invitation

TIMEOUT_SECONDS = 10
# OpenSSL's codes.
NOT_YET_VALID, EXPIRED, WRONG_NAME, WRONG_ADDRESS = 9, 10, 62, 64


class UnreachableError(MosaicError):
    """A fault that may pass, so that a site waits rather than stops."""


class Route(Struct, frozen=True):
    invitation: Invitation
    key: Path
    host: str
    port: int
    proxy: str | None

    @classmethod
    def of(cls, hospital: Hospital, proxy: str | None = None) -> "Route":
        """Unless given, the proxy is https_proxy's, but for loopback and hosts in no_proxy."""
        invitation = hospital.invitation()
        address = urlsplit(f"//{invitation.address}")
        host, port = address.hostname or "", address.port or 443
        if not (proxy or is_loopback(host) or proxy_bypass_environment(host)):
            proxy = getproxies_environment().get("https")
        return cls(invitation, hospital.tls_key, host, port, _proxy_url(proxy) if proxy else None)

    def check(self) -> None:
        for _ in self.steps():
            pass

    def steps(self) -> Iterator[str]:
        """Say what each step found. Raise at the first that fails."""
        yield _validity(self.own_certificate(), "This site's")
        with closing(self._connect()) as connection:
            via = " through the proxy" if self.proxy else ""
            yield f"{self.invitation.address} is reachable{via}."
            yield _validity(self._shake_hands(connection), "The coordinator's")

    def own_certificate(self) -> x509.Certificate:
        remedy = "Ask the coordinator for a new invitation, and run `mosaic site accept`."
        try:
            own = x509.load_pem_x509_certificate(self.invitation.certificate.encode())
        except ValueError as error:
            raise MosaicError(f"This site has no certificate. {remedy}") from error
        try:
            own.verify_directly_issued_by(
                x509.load_pem_x509_certificate(self.invitation.authority.encode())
            )
        except (ValueError, InvalidSignature) as error:
            raise MosaicError(
                f"This site's certificate is from a foreign authority. {remedy}"
            ) from error
        if own.public_key() != load_pem_private_key(self.key.read_bytes(), None).public_key():
            raise MosaicError(f"This site's certificate is for another site's key. {remedy}")
        if days_left(own) < 0:
            day = f"{own.not_valid_after_utc:%Y-%m-%d}"
            raise MosaicError(f"This site's certificate expired on {day}. {remedy}")
        return own

    def _connect(self) -> socket.socket:
        proxy = urlsplit(self.proxy) if self.proxy else None
        host, port = (proxy.hostname or "", proxy.port or 443) if proxy else (self.host, self.port)
        peer = f"the {'proxy' if proxy else 'coordinator'} at {host}, port {port}"
        connection = http.client.HTTPConnection(host, port, timeout=TIMEOUT_SECONDS)
        if proxy:
            login = f"{unquote(proxy.username or '')}:{unquote(proxy.password or '')}"
            headers = {"Proxy-Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"}
            connection.set_tunnel(self.host, self.port, headers if proxy.username else {})
        try:
            connection.connect()
        except socket.gaierror as error:
            raise UnreachableError(f"Cannot look up {peer}. Check the name, and DNS.") from error
        except ConnectionRefusedError as error:
            raise UnreachableError(f"Nothing listens for {peer}. Has it been started?") from error
        except (OSError, http.client.HTTPException) as error:
            if proxy and "Tunnel" in str(error):
                fix = f"Have it allow CONNECT to {self.invitation.address}, and check its login."
                raise UnreachableError(f"The proxy gave no tunnel ({error}). {fix}") from error
            fix = "Have the firewall allow this outbound port, or set https_proxy."
            raise UnreachableError(f"Cannot reach {peer} ({error}). {fix}") from error
        return connection.sock

    def _shake_hands(self, connection: socket.socket) -> x509.Certificate:
        tls = ssl.create_default_context(cadata=self.invitation.authority)
        tls.set_alpn_protocols(["h2"])
        try:
            with tls.wrap_socket(connection, server_hostname=self.host) as secured:
                return x509.load_der_x509_certificate(secured.getpeercert(binary_form=True) or b"")
        except ssl.SSLCertVerificationError as error:
            raise MosaicError(f"The coordinator's certificate {self._fault(error)}") from error
        except OSError as error:
            raise UnreachableError(
                f"{self.invitation.address} did not complete a TLS handshake ({error}). Check that "
                "`mosaic serve` is what listens there."
            ) from error

    def _fault(self, error: ssl.SSLCertVerificationError) -> str:
        renew = "Ask it to run `mosaic coordinator renew"
        if error.verify_code in (WRONG_NAME, WRONG_ADDRESS):
            return f"is not for the host name {self.host}. {renew} --host {self.host}`."
        if error.verify_code == EXPIRED:
            return f"has expired. {renew}`."
        if error.verify_code == NOT_YET_VALID:
            return "is not valid yet. Set this machine's clock right."
        return (
            "is from a foreign authority, not the invitation's. Check the address, and have any "
            "proxy that inspects TLS leave it alone."
        )


def _proxy_url(proxy: str) -> str:
    url = proxy if "://" in proxy else f"http://{proxy}"
    with suppress(ValueError):
        if (parts := urlsplit(url)).scheme == "http" and parts.hostname and parts.port != 0:
            return url
    raise MosaicError("The proxy must be an HTTP one. Give it as http://HOST:PORT.")


def _validity(certificate: x509.Certificate, whose: str) -> str:
    warn_if_expiring(certificate, whose)
    return f"{whose} certificate is valid until {certificate.not_valid_after_utc.date()}."
