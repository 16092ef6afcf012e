"""One request and one reply a round."""

import hashlib
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from mosaic_shared.errors import RefusalCode
from mosaic_shared.privacy.masking import SignedKey
from mosaic_shared.privacy.receipts import Receipt
from mosaic_shared.protocol.fixed_point import FixedPoint, WideFixedPoint
from mosaic_shared.protocol.queries import Query
from mosaic_shared.protocol.query import SumQuery
from mosaic_shared.records import Record, to_bytes
from mosaic_shared.study.terms import PROTOCOL_VERSION, Study

Octets = NDArray[np.uint8]


class Versioned(msgspec.Struct):
    """The one part of a request that every release can read."""

    protocol: int


class Request(Record, frozen=True):
    study: Study
    round: int
    query: Query
    fraction_bits: int
    keys: tuple[SignedKey, ...]  # from the second round on
    protocol: int = PROTOCOL_VERSION

    def fixed_point(self, query: SumQuery[Any]) -> FixedPoint:
        sites = len(self.study.sites)
        return WideFixedPoint(sites) if query.wide else FixedPoint(sites, self.fraction_bits)


class Sum(Record, frozen=True, tag=True):
    words: Octets


class Declaration(Record, frozen=True, tag=True):
    content: Octets
    key: SignedKey | None = None  # in the first round


class Refusal(Record, frozen=True, tag=True):
    """The details may quote a file, and stay in the site's own log."""

    code: RefusalCode
    threshold: int | None = None  # the policy's own figure, never a count


Body = Sum | Declaration | Refusal


class Reply(Record, frozen=True):
    site: str
    body: Body
    receipt: Receipt | None  # absent only where the ledger itself is broken

    def answers(self, run: str, number: int) -> bool:
        head = self.receipt.head if self.receipt else None
        return head is not None and (head.run, head.round) == (run, number)

    def is_signed_by(self, identity: bytes) -> bool:
        if self.receipt is None or not self.receipt.is_signed_by(identity):
            return False
        return self.receipt.head.reply == body_digest(to_bytes(self.body))


def body_digest(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()


def octets(data: bytes) -> Octets:
    return np.frombuffer(data, np.uint8)
