"""Pairwise masks: one site adds a stream and the other subtracts it, leaving only the total."""

from collections.abc import Sequence

import numpy as np
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from mosaic_shared.errors import UnsignedKeyError
from mosaic_shared.privacy.identity import is_signed, sign
from mosaic_shared.protocol.fixed_point import FixedPoint, Words
from mosaic_shared.records import Record
from mosaic_shared.study.terms import Study


class RunKey(Record, frozen=True):
    """A site's X25519 key for one study: its run, its roster and its settings."""

    study: bytes
    site: str
    public: bytes


class SignedKey(Record, frozen=True):
    public: bytes
    signature: bytes

    @classmethod
    def of(
        cls, key: X25519PrivateKey, study: Study, site: str, identity: Ed25519PrivateKey
    ) -> "SignedKey":
        public = key.public_key().public_bytes_raw()
        return cls(public, sign(identity, RunKey(study.digest(), site, public)))


def check_keys(study: Study, keys: Sequence[SignedKey]) -> None:
    """`keys` must hold one key for each member of the roster, in its order, signed by it."""
    if len(keys) != len(study.roster):
        raise UnsignedKeyError("one of the sites")
    digest = study.digest()
    for member, key in zip(study.roster, keys, strict=True):
        if not is_signed(member.identity, RunKey(digest, member.name, key.public), key.signature):
            raise UnsignedKeyError(repr(member.name))


class Masks:
    """One site's masks for one run."""

    def __init__(
        self, study: Study, keys: Sequence[SignedKey], site: str, own: X25519PrivateKey
    ) -> None:
        check_keys(study, keys)
        place = study.sites.index(site)
        if keys[place].public != own.public_key().public_bytes_raw():
            raise UnsignedKeyError(repr(site))
        self._study = study.digest()
        self._secrets = [
            (other > place, own.exchange(X25519PublicKey.from_public_bytes(key.public)))
            for other, key in enumerate(keys)
            if other != place
        ]

    def apply(self, words: Words, ring: FixedPoint, round_number: int, request: bytes) -> Words:
        """`request` is the request's digest. A site answers a round once, so no stream repeats."""
        context = b"mosaic mask" + self._study + round_number.to_bytes(8) + request
        zeros, words = bytes(len(words) * ring.word_bytes), words.copy()
        for adds, secret in self._secrets:
            key = HKDF(hashes.SHA256(), 32, salt=None, info=context).derive(secret)
            stream = Cipher(algorithms.AES(key), modes.CTR(bytes(16))).encryptor().update(zeros)
            (np.add if adds else np.subtract)(words, ring.from_bytes(stream), out=words)
        return words
