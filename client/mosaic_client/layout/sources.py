"""What a site's files hold, whichever way they are laid out."""

from dataclasses import dataclass
from typing import NamedTuple

from mosaic_client.tables import Table
from mosaic_shared.study.settings import KindName


@dataclass(frozen=True)
class Source:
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


@dataclass(frozen=True)
class SiteFiles:
    sources: dict[str, Source]  # by name in lower case, sorted; eligible subjects only
    labels: Table | None  # all text, but for what the file's own format types
    ineligible: tuple[Removed, ...]  # by each eligibility rule, in turn
    notes: tuple[str, ...]  # for the site's eyes only


@dataclass(frozen=True)
class Contents:
    """What a layout gives, before eligibility and the limits."""

    sources: dict[str, Source]
    labels: Table | None
    ruling: list[Table]  # one row an id, with the columns that eligibility rules may read
