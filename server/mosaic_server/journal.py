"""Each request, written before it is sent, and each result, written once it is whole."""

import shutil
from pathlib import Path

from msgspec import Struct

from mosaic_shared.files import write_atomically
from mosaic_shared.privacy.receipts import Receipt
from mosaic_shared.protocol.messages import Body
from mosaic_shared.records import Record, from_bytes, to_bytes


class Result(Record, frozen=True):
    """One sum, the total; or every site's declaration, in the roster's order."""

    bodies: tuple[Body, ...]
    receipts: dict[str, Receipt]
    bytes_sent: int
    format_version: int = 1


class Journal(Struct, frozen=True):
    folder: Path

    def request(self, round_number: int) -> bytes | None:
        return self._read(f"{round_number:04}.request")

    def record_request(self, round_number: int, request: bytes) -> None:
        write_atomically(self.folder / f"{round_number:04}.request", request)

    def result(self, round_number: int) -> Result | None:
        data = self._read(f"{round_number:04}.result")
        return None if data is None else from_bytes(data, Result)

    def record_result(self, round_number: int, result: Result) -> None:
        write_atomically(self.folder / f"{round_number:04}.result", to_bytes(result))

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _read(self, name: str) -> bytes | None:
        path = self.folder / name
        return path.read_bytes() if path.exists() else None
