"""What a site's files hold, whichever way they are laid out."""

from typing import NamedTuple

import polars as pl
from msgspec import Struct, field

from mosaic_client.tables import Table
from mosaic_shared.study.settings import KindName


class Source(Struct, frozen=True):
    """One modality. Its table's cells, by kind:

    table, wide: the columns as read, one row an id. A wide one has numbers only.
    codes: `code` and `value` (null where there is none), earliest first; ids repeat.
    text: `text`; ids repeat.
    image: `path`, absolute; ids repeat.

    Events, notes and images after an id's prediction time are gone, as are empty ones.
    """

    kind: KindName
    table: Table


class Removed(NamedTuple):
    subjects: int
    patients: int


class Annotated(Struct, frozen=True):
    """A value for some ids. By default, for none."""

    ids: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.String))
    values: pl.Series = field(default_factory=pl.Series)
    otherwise: str = ""  # a subgroup's level for any other id

    def of(self, ids: pl.Series) -> pl.Series:
        """Null where an id has no value."""
        own = pl.DataFrame({"id": self.ids, "value": self.values})
        return ids.to_frame("id").join(own, on="id", how="left", maintain_order="left")["value"]


class SiteFiles(Struct, frozen=True):
    sources: dict[str, Source]  # by name in lower case, sorted; eligible subjects only
    labels: Table | None  # all text, but for what the file's own format types
    ineligible: tuple[Removed, ...]  # by each eligibility rule, in turn
    notes: tuple[str, ...]  # for the site's eyes only
    subgroups: dict[str, Annotated] = field(default_factory=dict)  # by the setting's text
    baseline: Annotated = field(default_factory=Annotated)


class Contents(Struct, frozen=True):
    """What a layout gives, before eligibility and the limits."""

    sources: dict[str, Source]
    labels: Table | None
    ruling: list[Table]  # one row an id, with the columns that rules and annotations read
