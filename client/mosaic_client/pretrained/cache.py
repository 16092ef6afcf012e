"""Features kept between runs. SQLite makes a killed or concurrent writer harmless."""

import logging
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path

Row = NDArray[np.float32]
WAIT_SECONDS = 60

log = logging.getLogger("mosaic")


class FeatureCache:
    """One model's rows, by the hash of their content. A fault costs only time, so it warns."""

    def __init__(self, name: str) -> None:
        root = os.environ.get("MOSAIC_CACHE") or user_cache_path("mosaic", appauthor=False)
        self.path = Path(root).expanduser() / "features" / f"{name}.sqlite"
        self.usable = True

    def read(self, keys: Iterable[bytes]) -> dict[bytes, Row]:
        found = {}
        with self._faults_as_warnings(), closing(self._connect()) as database:
            for key in keys:
                for (row,) in database.execute("SELECT row FROM features WHERE key = ?", (key,)):
                    found[key] = np.frombuffer(row, "<f4")
        return found

    def write(self, rows: Mapping[bytes, Row]) -> None:
        if not self.usable:
            return
        with self._faults_as_warnings(), closing(self._connect()) as database, database:
            database.executemany(
                "INSERT OR IGNORE INTO features VALUES (?, ?)",
                ((key, row.astype("<f4").tobytes()) for key, row in rows.items()),
            )

    def _connect(self) -> sqlite3.Connection:
        # Features describe patients, so only their owner may enter the folder.
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path.parent.chmod(0o700)
        database = sqlite3.connect(self.path, timeout=WAIT_SECONDS)
        database.execute("CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, row BLOB)")
        return database

    @contextmanager
    def _faults_as_warnings(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            self.usable = False
            log.warning(
                f"The feature cache {self.path} cannot be used ({error}), so features are "
                "computed on every run. Delete it, or set MOSAIC_CACHE to a folder of your own."
            )
