"""A site's rows for one study. All that it holds can be rebuilt from the site's files."""

import hashlib
from pathlib import Path

from mosaic_client.coding import recode
from mosaic_client.cohort import read_cohort
from mosaic_client.folder import SiteFolder
from mosaic_shared.arrays import Array
from mosaic_shared.method.design import Design
from mosaic_shared.method.features import schema_of
from mosaic_shared.records import to_bytes
from mosaic_shared.study.rows import Rows
from mosaic_shared.study.schema import Schema
from mosaic_shared.study.settings import Settings


class Workspace:
    def __init__(self, data: Path, folder: SiteFolder, settings: Settings) -> None:
        self.folder, self.settings = folder, settings
        self.cohort = read_cohort(data, settings)
        folder.write_notes(self.cohort.notes)
        self._shareable: tuple[Schema, Rows] | None = None
        self._matrices: tuple[bytes, list[tuple[Rows, Array]]] | None = None

    def shareable(self, schema: Schema) -> Rows:
        """The rows that totals may be computed from."""
        if self._shareable is None or self._shareable[0] != schema:
            self._shareable = schema, self.training(schema)
        return self._shareable[1]

    def training(self, schema: Schema) -> Rows:
        """The true training rows, for what stays at the site."""
        return recode(self.cohort.training, self.cohort.schema, schema)

    def test(self, schema: Schema) -> Rows:
        return recode(self.cohort.test, self.cohort.schema, schema)

    def design_matrices(self, design: Design) -> list[tuple[Rows, Array]]:
        """The labelled shareable rows in chunks, each with its matrix. Kept between rounds."""
        digest = hashlib.sha256(to_bytes(design)).digest()
        if self._matrices is None or self._matrices[0] != digest:
            rows = self.shareable(schema_of(design.representation.features)).labelled()
            self._matrices = digest, [(chunk, design.matrix(chunk)) for chunk in rows.chunks()]
        return self._matrices[1]

    def release_memory(self) -> None:
        self._shareable = self._matrices = None
