"""The ledger: a line for all that leaves a site, each chained to the one before by its hash.

A chain alone does not show that its last lines were cut. So a signed head, with the count of
lines, is kept in a file of its own, and goes to the coordinator with every reply.
"""

import hashlib
import secrets
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec import Struct

from mosaic_shared.errors import LedgerError
from mosaic_shared.files import flush_to_disk, write_atomically
from mosaic_shared.privacy.identity import sign
from mosaic_shared.privacy.receipts import Head, Receipt
from mosaic_shared.protocol.query import Side
from mosaic_shared.records import Record

Kind = Literal["masked sum", "unmasked sum", "declaration", "refusal", "decision"]


class Spend(Record, frozen=True):
    """What a reply cost under differential privacy."""

    study: str  # its digest
    side: Side
    rho: float
    delta: float = 0.0
    draw: str = ""  # names the noise: two draws can give the same reply, and each must be paid


class Event(Record, frozen=True, omit_defaults=True):
    kind: Kind
    purpose: str
    run: str = ""
    round: int = 0
    query: str = ""
    bytes: int = 0
    digest: str = ""
    shapes: tuple[tuple[int, ...], ...] = ()
    content: Any = None  # a declaration or a refusal, in full
    withheld: tuple[str, ...] = ()
    spend: Spend | None = None


class Line(Record, frozen=True):
    format_version: int
    time: str
    event: Event
    salt: str
    previous: str


class Ledger(Struct, frozen=True):
    path: Path

    @property
    def head_path(self) -> Path:
        return self.path.with_suffix(".head")

    def record(self, event: Event, site: str, identity: Ed25519PrivateKey) -> Receipt:
        """Append a line, unless it only repeats the last. It is on disk when this returns."""
        lines, receipt = self._settled()
        public = identity.public_key().public_bytes_raw()
        if receipt and receipt.head.identity != public:
            raise self._broken("its head is signed by a key other than this site's")

        def sign_head() -> Receipt:
            line, count = lines[-1], len(lines)
            last = self._parse(line, count).event
            head = Head(site, public, count, _hash(line), last.digest, last.run, last.round)
            signed = Receipt(head, sign(identity, head))
            write_atomically(self.head_path, msgspec.json.encode(signed))
            return signed

        if len(lines) > (receipt.head.lines if receipt else 0):
            receipt = sign_head()
        if receipt and _repeats(event, self._parse(lines[-1], len(lines)).event):
            return receipt
        lines.append(self._append(event, lines))
        return sign_head()

    def events(self) -> list[Event]:
        """All so far, if the site may go on writing to it."""
        return [line.event for line in self._chained(self._settled()[0])]

    def check_holds(self, event: Event) -> None:
        """A ledger put back with its head is whole in itself, but lacks the latest reply."""
        if not any(event.digest.encode() in line for line in reversed(self._settled()[0])):
            raise self._broken(f"the line for round {event.round} of this run is gone")

    def verified(self, copy: Receipt | None = None) -> tuple[Head, list[Line]]:
        """Check every line against the site's head, and against a `copy` of an earlier one."""
        *lines, unfinished = self.path.read_bytes().split(b"\n")
        if (receipt := self._receipt()) is None:
            raise self._broken(f"its signed head, {self.head_path.name}, is not beside it")
        parsed, head = self._chained(lines), receipt.head
        self._check_head(lines, receipt)
        if len(lines) > head.lines or unfinished:
            raise self._broken(
                f"line {head.lines + 1} is not covered by the signed head (if the site crashed "
                "while writing it, its next reply mends this)"
            )
        if copy and copy.head.identity != head.identity:
            raise LedgerError(
                f"{self.path} and the coordinator's receipt are signed by different keys. Either "
                "the receipts are from another simulation or site, or the ledger was replaced."
            )
        if copy:
            self._check_head(lines, copy)
        return head, parsed

    def _append(self, event: Event, lines: list[bytes]) -> bytes:
        time = f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC"
        previous = _hash(lines[-1]) if lines else ""
        line = msgspec.json.encode(Line(1, time, event, secrets.token_hex(16), previous))
        if not lines:
            write_atomically(self.path, b"")
        with self.path.open("r+b") as file:
            file.truncate(file.seek(sum(len(earlier) + 1 for earlier in lines)))
            file.write(line + b"\n")
            flush_to_disk(file, self.path)
        return line

    def _chained(self, lines: list[bytes]) -> list[Line]:
        parsed, previous = [], ""
        for number, line in enumerate(lines, start=1):
            parsed.append(self._parse(line, number))
            if parsed[-1].previous != previous:
                raise self._broken(
                    f"line {number} does not follow from the line before it, so a line was "
                    "changed, moved, added or removed there"
                )
            previous = _hash(line)
        return parsed

    def _settled(self) -> tuple[list[bytes], Receipt | None]:
        """The whole lines. A crash can leave one beyond the head, but so does an older head put
        back after that reply went out. So it is kept, and only an unfinished line is dropped.
        """
        lines = self.path.read_bytes().split(b"\n")[:-1] if self.path.exists() else []
        if receipt := self._receipt():
            self._check_head(lines, receipt)
        count = receipt.head.lines if receipt else 0
        if len(lines) > count + 1:
            raise self._broken("it has lines that its signed head does not cover")
        if len(lines) > count:
            self._chained(lines)
        return lines, receipt

    def _check_head(self, lines: list[bytes], receipt: Receipt) -> None:
        count = receipt.head.lines
        if not receipt.is_signed_by(receipt.head.identity):
            raise self._broken("a head is not signed by the site's key")
        if len(lines) < count:
            raise self._broken(f"it has {len(lines)} lines, but the site signed for {count}")
        if _hash(lines[count - 1]) != receipt.head.last_line:
            raise self._broken(f"line {count} is not the one that the site signed for")

    def _receipt(self) -> Receipt | None:
        try:
            return msgspec.json.decode(self.head_path.read_bytes(), type=Receipt)
        except FileNotFoundError:
            return None
        except ValueError as error:
            raise self._broken(f"its head, {self.head_path.name}, is damaged") from error

    def _parse(self, line: bytes, number: int) -> Line:
        try:
            return msgspec.json.decode(line, type=Line)
        except ValueError as error:
            raise self._broken(f"line {number} is not a ledger line") from error

    def _broken(self, cause: str) -> LedgerError:
        return LedgerError(
            f"{self.path} is not intact: {cause}. Restore it and {self.head_path.name} from a "
            "backup, and tell the site's privacy officer."
        )


def _repeats(event: Event, last: Event) -> bool:
    same = (event.run, event.round, event.digest) == (last.run, last.round, last.digest)
    return same and event.spend == last.spend and event.kind not in ("refusal", "decision")


def _hash(line: bytes) -> str:
    return hashlib.sha256(line).hexdigest()
