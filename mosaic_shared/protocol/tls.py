"""What both ends of a connection check."""

import ipaddress
import logging
from datetime import UTC, datetime, timedelta

from cryptography import x509

WARNING_DAYS = 30


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def days_left(certificate: x509.Certificate) -> float:
    return (certificate.not_valid_after_utc - datetime.now(UTC)) / timedelta(days=1)


def warn_if_expiring(certificate: x509.Certificate, whose: str) -> None:
    if (days := days_left(certificate)) < WARNING_DAYS:
        logging.getLogger("mosaic").warning(
            "%s certificate %s %s. `mosaic coordinator renew` renews it.",
            whose,
            "expired on" if days < 0 else "is valid only until",
            certificate.not_valid_after_utc.date(),
        )
