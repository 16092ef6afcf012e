"""A site's rows for one study. All that it holds can be rebuilt from the site's files."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from mosaic_client.coding import recode
from mosaic_client.disclosure import Disclosure, rows_digest
from mosaic_client.folder import SiteFolder
from mosaic_client.policy import Policy
from mosaic_shared.arrays import Array
from mosaic_shared.method.design import Design
from mosaic_shared.method.features import schema_of
from mosaic_shared.method.outcome import Outcome
from mosaic_shared.protocol.queries import NetworkState
from mosaic_shared.records import to_bytes
from mosaic_shared.study.rows import Rows
from mosaic_shared.study.schema import Schema
from mosaic_shared.study.terms import Study

if TYPE_CHECKING:
    from mosaic_client.neural import Trainer

T = TypeVar("T")


class Workspace(Disclosure):
    def __init__(self, data: Path, folder: SiteFolder, study: Study, policy: Policy) -> None:
        super().__init__(data, study.settings, policy)
        self.run = study.run
        self.folder, self.digest = folder, rows_digest(self.cohort, self.coarsened.rows)
        self.withheld: list[str] = []  # from the answer in hand, for its line in the ledger
        self._kept: dict[str, tuple[bytes, Any]] = {}
        folder.write_notes(self.notes)

    def newly_withheld(self) -> tuple[str, ...]:
        withheld, self.withheld = tuple(self.withheld), []
        return withheld

    def shareable(self, schema: Schema) -> Rows:
        """The coarsened rows. Every total about the training rows comes from these."""
        rows, own = self.coarsened.rows, self.cohort.schema
        return self._keep("shareable", schema, lambda: recode(rows, own, schema))

    def training(self, schema: Schema) -> Rows:
        """The true training rows, for what stays at the site."""
        return recode(self.cohort.training, self.cohort.schema, schema)

    def test(self, schema: Schema) -> Rows:
        return recode(self.cohort.test, self.cohort.schema, schema)

    def design_matrices(self, design: Design, outcome: Outcome) -> list[tuple[Rows, Array]]:
        """The labelled shareable rows in chunks, each with its matrix."""

        def build() -> list[tuple[Rows, Array]]:
            rows = outcome.labelled(self.shareable(schema_of(design.representation.features)))
            if outcome.family_name == "survival":  # a risk set spans the site
                return [(rows, design.matrix(rows))]
            return [(chunk, design.matrix(chunk)) for chunk in rows.chunks()]

        return self._keep("matrices", design, build)

    def trainer(self, state: NetworkState) -> "Trainer":
        from mosaic_client.neural import Trainer

        rows, basis = self.shareable(schema_of(state.features)), (state.features, state.outcome)
        least = self.limits.min_count
        return self._keep("trainer", basis, lambda: Trainer(rows, state, self.settings, least))

    def release_memory(self) -> None:
        self._kept.clear()

    def _keep(self, name: str, basis: object, build: Callable[[], T]) -> T:
        """Keep a result between rounds, for as long as the queries rest on the same `basis`."""
        digest = hashlib.sha256(to_bytes(basis)).digest()
        if name not in self._kept or self._kept[name][0] != digest:
            self._kept[name] = digest, build()
        return self._kept[name][1]
