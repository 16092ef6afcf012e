"""The consortium's own certificate authority."""

import ipaddress
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID
from msgspec import Struct

from mosaic_shared.errors import MosaicError

AUTHORITY_DAYS = 3650
CLOCK_SLACK = timedelta(hours=1)


def new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def pem(certificate: x509.Certificate) -> bytes:
    return certificate.public_bytes(Encoding.PEM)


class Authority(Struct, frozen=True):
    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate

    @classmethod
    def create(cls) -> "Authority":
        key, name = new_key(), _name(f"MOSAIC authority {x509.random_serial_number():x}"[:32])
        only_signing = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        builder = (
            _builder(name, name, key.public_key(), AUTHORITY_DAYS)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(only_signing, critical=True)
        )
        return cls(key, builder.sign(key, hashes.SHA256()))

    def for_coordinator(
        self, key: ec.EllipticCurvePublicKey, hosts: Sequence[str], days: float
    ) -> x509.Certificate:
        names = x509.SubjectAlternativeName([_host(host) for host in hosts])
        builder = self._leaf("coordinator", key, days, ExtendedKeyUsageOID.SERVER_AUTH)
        return builder.add_extension(names, critical=False).sign(self.key, hashes.SHA256())

    def for_site(self, key: ec.EllipticCurvePublicKey, name: str, days: float) -> x509.Certificate:
        builder = self._leaf(name, key, days, ExtendedKeyUsageOID.CLIENT_AUTH)
        return builder.sign(self.key, hashes.SHA256())

    def _leaf(
        self, name: str, key: ec.EllipticCurvePublicKey, days: float, use: x509.ObjectIdentifier
    ) -> x509.CertificateBuilder:
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key())
        return (
            _builder(_name(name), self.certificate.subject, key, days)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(x509.ExtendedKeyUsage([use]), critical=False)
            .add_extension(issuer, critical=False)
        )


def _builder(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePublicKey, days: float
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    end = now + timedelta(days)
    return x509.CertificateBuilder(
        issuer, subject, key, x509.random_serial_number(), min(now, end) - CLOCK_SLACK, end
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        if not all(
            label.isascii() and label.replace("-", "").isalnum() for label in host.split(".")
        ):
            raise MosaicError(
                f"{host!r} is not a host name or an IP address. Give it without a scheme or port."
            ) from None
        return x509.DNSName(host)
