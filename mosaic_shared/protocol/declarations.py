"""What a site says in its own name, unmasked."""

from msgspec import field

from mosaic_shared.evaluation.metrics import Metrics
from mosaic_shared.records import Record
from mosaic_shared.study.settings import FamilyName, KindName


class DeclaredModality(Record, frozen=True):
    name: str
    numeric: tuple[str, ...]
    categorical: dict[str, tuple[str, ...]]
    empty: tuple[str, ...]  # columns with no value here, whose kind other sites decide
    kind: KindName = "table"
    terms: tuple[str, ...] = ()  # the codes, or pieces of words, that pass the limits
    encoder: str | None = None  # the digest of a pretrained model

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.numeric, *self.categorical, *self.empty)

    def kinds(self) -> dict[str, tuple[str, ...] | None]:
        """The levels of each column that has values, or None for numbers, by its folded name."""
        kinds = dict.fromkeys(self.numeric) | self.categorical
        return {column.casefold(): levels for column, levels in kinds.items()}


class Description(Record, frozen=True):
    modalities: tuple[DeclaredModality, ...]
    patterns: tuple[tuple[str, ...], ...]  # those among the training rows, without their counts
    family: FamilyName | None  # None at a site with no labelled training row
    event_level: str | None
    min_count: int  # the site's limits, which the coordinator must heed too
    min_sites: int
    classes: tuple[str, ...] = ()  # those of a multiclass outcome that are common here


class SiteResults(Record, frozen=True):
    """All is empty from a site that does not share its metrics."""

    shared: bool = False
    first_stage: Metrics = field(default_factory=Metrics)
    calibrated: Metrics = field(default_factory=Metrics)
    patterns: dict[str, int] = field(default_factory=dict)  # among the coarsened training rows
    levels: dict[str, tuple[str, ...]] = field(default_factory=dict)  # each subgroup's common ones
