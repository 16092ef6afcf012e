"""The signed head of a site's ledger, which goes with every reply."""

from mosaic_shared.privacy.identity import is_signed
from mosaic_shared.records import Record


class Head(Record, frozen=True):
    site: str
    identity: bytes
    lines: int
    last_line: str  # SHA-256. Lines are salted, so it tells nothing of their content
    reply: str  # SHA-256 of the body of the reply that the last line records
    run: str  # with `round`, what it answers, so that it cannot pass for another reply
    round: int


class Receipt(Record, frozen=True):
    head: Head
    signature: bytes
    format_version: int = 1

    def is_signed_by(self, identity: bytes) -> bool:
        return self.head.identity == identity and is_signed(identity, self.head, self.signature)
