"""A site's rows for one study. All that it holds can be rebuilt from the site's files."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from mosaic_client.coding import recode
from mosaic_client.cohort import read_cohort
from mosaic_client.folder import SiteFolder
from mosaic_shared.arrays import Array
from mosaic_shared.method.design import Design
from mosaic_shared.method.features import schema_of
from mosaic_shared.protocol.queries import NetworkState
from mosaic_shared.records import to_bytes
from mosaic_shared.study.rows import Rows
from mosaic_shared.study.schema import Schema
from mosaic_shared.study.settings import Settings

if TYPE_CHECKING:
    from mosaic_client.neural import Trainer

T = TypeVar("T")


class Workspace:
    def __init__(self, data: Path, folder: SiteFolder, settings: Settings) -> None:
        self.folder, self.settings = folder, settings
        self.cohort = read_cohort(data, settings)
        folder.write_notes(self.cohort.notes)
        self._kept: dict[str, tuple[bytes, Any]] = {}

    def shareable(self, schema: Schema) -> Rows:
        """The rows that totals may be computed from."""
        return self._keep("shareable", schema, lambda: self.training(schema))

    def training(self, schema: Schema) -> Rows:
        """The true training rows, for what stays at the site."""
        return recode(self.cohort.training, self.cohort.schema, schema)

    def test(self, schema: Schema) -> Rows:
        return recode(self.cohort.test, self.cohort.schema, schema)

    def design_matrices(self, design: Design) -> list[tuple[Rows, Array]]:
        """The labelled shareable rows in chunks, each with its matrix."""

        def build() -> list[tuple[Rows, Array]]:
            rows = self.shareable(schema_of(design.representation.features)).labelled()
            return [(chunk, design.matrix(chunk)) for chunk in rows.chunks()]

        return self._keep("matrices", design, build)

    def trainer(self, state: NetworkState) -> "Trainer":
        from mosaic_client.neural import Trainer

        rows, basis = self.shareable(schema_of(state.features)), (state.features, state.outcome)
        return self._keep("trainer", basis, lambda: Trainer(rows, state, self.settings))

    def release_memory(self) -> None:
        self._kept.clear()

    def _keep(self, name: str, basis: object, build: Callable[[], T]) -> T:
        """Keep a result between rounds, for as long as the queries rest on the same `basis`."""
        digest = hashlib.sha256(to_bytes(basis)).digest()
        if name not in self._kept or self._kept[name][0] != digest:
            self._kept[name] = digest, build()
        return self._kept[name][1]
