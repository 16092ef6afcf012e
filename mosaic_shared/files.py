"""Writing that survives a crash: a file is the old one or the new one, never a part."""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO

from mosaic_shared.errors import DataError

# Begins the name of a folder that nothing resumes from: it is published whole, or thrown away.
# No folder of a user's own may pass for one, or what is written there would not be flushed.
STAGE_PREFIX = ".running-mosaic-stage-"


def write_atomically(path: Path, data: bytes, *, durable: bool = True) -> None:
    """Replace `path` in one step. The file is readable by its owner only."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            if durable:
                flush_to_disk(file, path)
        if durable and _is_staged(path):
            path.unlink(missing_ok=True)  # or ext4 would flush it for replacing a file
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)


def flush_to_disk(file: BinaryIO, path: Path) -> None:
    """A stage's files wait for `settle`, as most of them are gone by then."""
    file.flush()
    if not _is_staged(path):
        os.fsync(file.fileno())


def _is_staged(path: Path) -> bool:
    return any(part.startswith(STAGE_PREFIX) for part in path.parts)


def settle(*products: Path) -> None:
    """Put staged files, or folders' files, on disk before they replace anything."""

    def flush(path: Path) -> None:
        with path.open("r+b") as file:
            os.fsync(file.fileno())

    files = [path for each in products for path in (each, *each.rglob("*")) if path.is_file()]
    with ThreadPoolExecutor() as waiters:  # a disk commits those that wait together at once
        list(waiters.map(flush, files))


def check_utf8(name: str) -> None:
    """For a folder's name that goes into a document."""
    try:
        name.encode()
    except UnicodeEncodeError:
        raise DataError(f"{name!r} is not valid UTF-8. Rename the folder.") from None
