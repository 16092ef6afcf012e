"""The ledger: a line for all that leaves a site, each chained to the one before by its hash.

A chain alone does not show that its last lines were cut. So a signed head, with the count of
lines, is kept in a file of its own, and goes to the coordinator with every reply.
"""

import hashlib
import os
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from mosaic_shared.errors import LedgerError
from mosaic_shared.files import write_atomically
from mosaic_shared.privacy.identity import sign
from mosaic_shared.privacy.receipts import Head, Receipt
from mosaic_shared.records import Record

Kind = Literal["masked sum", "unmasked sum", "declaration", "refusal"]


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


class Line(Record, frozen=True):
    format_version: int
    time: str
    event: Event
    salt: str
    previous: str


@dataclass(frozen=True)
class Ledger:
    path: Path

    @property
    def head_path(self) -> Path:
        return self.path.with_suffix(".head")

    def record(self, event: Event, site: str, identity: Ed25519PrivateKey) -> Receipt:
        """Append a line, unless it only repeats the last. It is on disk when this returns."""
        lines, receipt = self._settled()
        if receipt and event.kind != "refusal" and receipt.head.reply == event.digest:
            last = self._parse(lines[-1], len(lines)).event
            if (last.run, last.round) == (event.run, event.round):
                return receipt
        time = f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC"
        previous = _hash(lines[-1]) if lines else ""
        line = msgspec.json.encode(Line(1, time, event, secrets.token_hex(16), previous))
        if not lines:
            write_atomically(self.path, b"")
        with self.path.open("r+b") as file:
            file.seek(sum(len(earlier) + 1 for earlier in lines))
            file.write(line + b"\n")
            file.truncate()
            os.fsync(file.fileno())
        public = identity.public_key().public_bytes_raw()
        head = Head(site, public, len(lines) + 1, _hash(line), event.digest)
        receipt = Receipt(head, sign(identity, head))
        write_atomically(self.head_path, msgspec.json.encode(receipt))
        return receipt

    def check(self) -> None:
        """Whether the site may go on writing to it."""
        self._chained(self._settled()[0])

    def verified(self, copy: Receipt | None = None) -> tuple[Head, list[Line]]:
        """Check every line against the site's head, and against a `copy` of an earlier one."""
        lines, receipt = self.path.read_bytes().splitlines(), self._receipt()
        if receipt is None:
            raise self._broken(f"its signed head, {self.head_path.name}, is not beside it")
        if len(lines) > receipt.head.lines:
            raise self._broken(f"line {receipt.head.lines + 1} is not covered by the signed head")
        parsed = self._chained(lines)
        for signed in filter(None, (receipt, copy)):
            self._check_head(lines, signed, receipt.head.identity)
        return receipt.head, parsed

    def _chained(self, lines: list[bytes]) -> list[Line]:
        parsed, previous = [], ""
        for number, line in enumerate(lines, start=1):
            parsed.append(self._parse(line, number))
            if parsed[-1].previous != previous:
                raise self._broken(f"line {number} does not follow from the line before it")
            previous = _hash(line)
        return parsed

    def _settled(self) -> tuple[list[bytes], Receipt | None]:
        """One line beyond the head is left by a crash. Its reply never went out."""
        lines = self.path.read_bytes().split(b"\n") if self.path.exists() else [b""]
        lines, receipt = lines[:-1], self._receipt()
        count = receipt.head.lines if receipt else 0
        if len(lines) > count + 1:
            raise self._broken("it has lines that its signed head does not cover")
        if receipt:
            self._check_head(lines, receipt, receipt.head.identity)
        return lines[:count], receipt

    def _check_head(self, lines: list[bytes], receipt: Receipt, identity: bytes) -> None:
        count = receipt.head.lines
        if not receipt.is_signed_by(identity):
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


def _hash(line: bytes) -> str:
    return hashlib.sha256(line).hexdigest()
