"""What a site's report finds, as its metrics.json holds it."""

from mosaic_shared.evaluation.metrics import Comparison, Metrics
from mosaic_shared.records import Record
from mosaic_shared.study.settings import FamilyName

FORMAT_VERSION = 1
OTHER_PATTERNS = "(other patterns)"
# Each is the first model's metric less the second's.
CONTRASTS = {
    "calibrated_vs_alone": ("calibrated", "alone"),
    "first_stage_vs_alone": ("first_stage", "alone"),
    "calibrated_vs_first_stage": ("calibrated", "first_stage"),
    "without_site_vs_first_stage": ("without_site", "first_stage"),
}


class UnavailableError(Exception):
    """A model that this site's rows cannot give. The message says why, for the page."""


class Cell(Record, frozen=True):
    rows: int
    contrasts: dict[str, Comparison]  # those of `CONTRASTS` whose two models exist


class Difference(Record, frozen=True):
    """Means in the column's units, or shares. `standardised` is in pooled standard deviations."""

    modality: str
    column: str | None  # None: the share of rows that have the modality
    level: str | None
    here: float
    elsewhere: float
    standardised: float


class Sent(Record, frozen=True):
    round: int
    purpose: str
    what: str
    bytes: int


class Guarantee(Record, frozen=True):
    epsilon: float
    delta: float
    shared_noise: bool


class RunLedger(Record, frozen=True):
    sent: list[Sent]
    decisions: list[str]
    withheld: list[str]
    glossary: list[str]
    key: str  # the fingerprint of the key that signs it
    shares: dict[str, float]  # of the study's ρ, by purpose
    spending: list[str]  # over all runs, in words


class SiteFigures(Record, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    run: str
    site: str = ""
    sites: int
    outcome: str
    family: FamilyName
    metric: str
    modalities: tuple[str, ...]
    labelled_rows: int  # for training, here
    consortium_labelled_rows: int
    shares_metrics: bool
    models: dict[str, Metrics]  # alone, first_stage, calibrated, without_site
    unavailable: dict[str, str]  # why a model is absent
    overall: Cell
    by_pattern: dict[str, Cell]
    differences: list[Difference]  # largest first
    guarantee: Guarantee | None = None
    ledger: RunLedger | None = None  # once the run has ended
