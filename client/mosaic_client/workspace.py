"""A site's rows for one study. All that it holds can be rebuilt from the site's files."""

import hashlib
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from mosaic_client.disclosure import Disclosure, rows_digest
from mosaic_client.evaluation import Evaluation, Parted
from mosaic_client.folder import SiteFolder
from mosaic_client.policy import Policy
from mosaic_client.releases import Release
from mosaic_shared.arrays import Array, Indices
from mosaic_shared.evaluation.totals import Cells
from mosaic_shared.files import write_atomically
from mosaic_shared.method.design import Design
from mosaic_shared.method.features import schema_of
from mosaic_shared.method.outcome import Outcome
from mosaic_shared.method.projection import Projection, WideCells
from mosaic_shared.model.model import Model
from mosaic_shared.model.store import load_model
from mosaic_shared.protocol.queries import NetworkState
from mosaic_shared.records import from_bytes, to_bytes
from mosaic_shared.study.rows import Rows
from mosaic_shared.study.schema import Schema
from mosaic_shared.study.terms import Study

if TYPE_CHECKING:
    from mosaic_client.neural import Trainer

T = TypeVar("T")
EXACT_ROWS = 20_000


class Workspace(Disclosure):
    def __init__(self, data: Path, folder: SiteFolder, study: Study, policy: Policy) -> None:
        super().__init__(data, study.settings, policy)
        self.run, self._projections = study.run, folder.projections_file(study)
        self._study, self.sites = study, len(study.roster)
        self.folder, self.digest = folder, rows_digest(self.cohort, self.coarsened.rows)
        self.withheld: list[str] = []  # from the answer in hand, for its line in the ledger
        self._kept: dict[str, tuple[bytes, Any]] = {}
        folder.write_notes(self.notes)

    @cached_property
    def own_release(self) -> Release:
        return self.release(self._study)

    def newly_withheld(self) -> tuple[str, ...]:
        withheld, self.withheld = tuple(self.withheld), []
        return withheld

    def shareable(self, schema: Schema) -> Rows:
        """The coarsened rows. Every total about the training rows comes from these."""
        rows, coding = self.coarsened.rows, self.coarse_coding
        return self._keep(
            "shareable", schema, lambda: coding.recode(rows, schema, self._kept_axes())
        )

    def adopt(self, projections: dict[str, Projection]) -> None:
        """They are large, so they come once, and wait on disk for the later rounds."""
        if projections:
            write_atomically(self._projections, to_bytes(projections))

    def wide_cells(self, name: str) -> tuple[WideCells, Indices] | None:
        """A wide modality's coarsened cells, and the subjects who have it."""
        if (cells := self.coarse_coding.wide.get(name)) is None:
            return None
        rows = self.coarsened.rows
        return cells, rows.subjects[rows.observed[:, self.cohort.schema.names.index(name)]]

    def training(self, model: Model) -> Rows:
        """The true training rows, for what stays at the site."""
        return self.cohort.coding.recode(self.cohort.training, model.schema, model.projections)

    def shared(self, model: Model) -> Rows:
        """`shareable`, for after the rounds that fit the model."""
        return self.coarse_coding.recode(self.coarsened.rows, model.schema, model.projections)

    def evaluation(self, training_rows: int, saved: Model | None = None) -> Evaluation:
        """The site's own saved model on its test rows. Pass it as `saved` to spare reading it."""

        def build() -> Evaluation:
            model, cohort = saved or load_model(self.folder.model), self.cohort
            rows = model.outcome.labelled(
                cohort.coding.recode(cohort.test, model.schema, model.projections)
            )
            return Evaluation(model, rows, cohort.annotations, self.limits.min_count, training_rows)

        return self._keep("evaluation", training_rows, build)

    def parted(self, test: Evaluation, cells: Cells) -> Parted:
        return self._keep("parted", cells, lambda: test.parted(cells, blurred=True))

    def design_matrices(self, design: Design, outcome: Outcome) -> Iterator[tuple[Rows, Array]]:
        """The labelled shareable rows in chunks, each with its matrix."""

        def build() -> list[tuple[Rows, NDArray[np.floating]]]:
            rows = outcome.labelled(self.shareable(schema_of(design.representation.features)))
            # Single precision halves a large site's memory. Its sums stay in double.
            large = len(rows) > EXACT_ROWS and not self.limits.epsilon
            chunks = [rows] if outcome.family_name == "survival" else rows.chunks()  # risk sets
            return [(c, design.matrix(c).astype(np.float32 if large else float)) for c in chunks]

        for rows, matrix in self._keep("matrices", design, build):
            yield rows, matrix.astype(float, copy=False)

    def trainer(self, state: NetworkState) -> "Trainer":
        from mosaic_client.neural import Trainer

        rows, basis = self.shareable(schema_of(state.features)), (state.features, state.outcome)
        least = self.limits.min_count
        return self._keep("trainer", basis, lambda: Trainer(rows, state, self.settings, least))

    def release_memory(self) -> None:
        self._kept.clear()
        self._projections.unlink(missing_ok=True)

    def _kept_axes(self) -> dict[str, Projection]:
        if not self._projections.exists():
            return {}
        return from_bytes(self._projections.read_bytes(), dict[str, Projection])

    def _keep(self, name: str, basis: object, build: Callable[[], T]) -> T:
        """Keep a result between rounds, for as long as the queries rest on the same `basis`."""
        digest = hashlib.sha256(to_bytes(basis)).digest()
        if name not in self._kept or self._kept[name][0] != digest:
            self._kept[name] = digest, build()
        return self._kept[name][1]
