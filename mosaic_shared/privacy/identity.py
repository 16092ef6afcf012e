"""Signed statements. A site's identity is an Ed25519 key, and the roster lists the public ones."""

import hashlib
import textwrap
from functools import lru_cache

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from mosaic_shared.records import Record


def sign(identity: Ed25519PrivateKey, statement: Record) -> bytes:
    return identity.sign(_signed_bytes(statement))


def is_signed(public: bytes, statement: Record, signature: bytes) -> bool:
    return _verifies(public, _signed_bytes(statement), signature)


@lru_cache(maxsize=1)  # a ledger checks its head each time that it is opened
def _verifies(public: bytes, message: bytes, signature: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(public).verify(signature, message)
    except (InvalidSignature, ValueError):
        return False
    return True


def private_pem(
    key: Ed25519PrivateKey | EllipticCurvePrivateKey, form: PrivateFormat = PrivateFormat.PKCS8
) -> bytes:
    return key.private_bytes(Encoding.PEM, form, NoEncryption())


def fingerprint(data: bytes) -> str:
    """128 bits in groups of four digits, to compare by phone."""
    return " ".join(textwrap.wrap(hashlib.sha256(data).hexdigest()[:32], 4))


def _signed_bytes(statement: Record) -> bytes:
    """The type's name is signed too, so that one kind of statement never passes for another."""
    return msgspec.json.encode(("mosaic", type(statement).__name__, statement))
