"""The settings of a study. `mosaic settings` and docs/settings.md are made from this file."""

from fnmatch import fnmatchcase
from typing import Annotated, Literal

from msgspec import Meta, field

from mosaic_shared.errors import SettingsError
from mosaic_shared.records import Record

Count = Annotated[int, Meta(ge=0)]
PositiveCount = Annotated[int, Meta(ge=1)]
Weight = Annotated[float, Meta(ge=0, le=1e12)]
Positive = Annotated[float, Meta(gt=0, le=1e12)]
Share = Annotated[float, Meta(ge=0, lt=1)]
Delta = Annotated[float, Meta(ge=1e-12, le=1e-3)]
Seed = Annotated[int, Meta(ge=0, lt=2**32)]
Names = tuple[str, ...]
FamilyName = Literal["gaussian", "binomial", "poisson", "multiclass", "survival"]
KindName = Literal["table", "wide", "codes", "text", "image"]
MISSING = ("NA", "N/A", "#N/A", "NaN", "NULL")


def doc(text: str) -> Meta:
    return Meta(description=text)


def names(pattern: str, column: str) -> bool:
    return fnmatchcase(column.casefold(), pattern.casefold().replace("[", "[[]"))


class Reading(Record, frozen=True):
    encoding: Annotated[str, doc("The encoding of every file, such as cp1252.")] = "utf-8"
    missing: Annotated[Names, doc("Spellings of a missing cell, besides an empty one.")] = MISSING
    categorical: Annotated[Names, doc("Columns whose numbers are names of levels.")] = ()
    id: Annotated[Names, doc("Other names for the `id` column, such as [mrn,subject_id].")] = ()
    rename: Annotated[
        dict[str, str], doc("A site's own names for columns, as {theirs:the_study's}.")
    ] = {}  # noqa: RUF012 (a Record copies it)
    dates: Annotated[
        Literal["dmy", "mdy"] | None, doc("The order in dates such as 01/02/2024: dmy or mdy.")
    ] = None


class Wide(Record, frozen=True):
    components: Annotated[
        Annotated[int, Meta(ge=1, le=1000)] | None,
        doc("Components kept of each wide, code, text or image modality; null follows the rows."),
    ] = None
    vocabulary: Annotated[
        Annotated[int, Meta(ge=1, le=200_000)], doc("The most words or codes in a modality.")
    ] = 20_000


class Ranks(Record, frozen=True):
    shared: Annotated[Count | None, doc("Shared coordinates; null reads the spectrum.")] = None
    specific: Annotated[Count | None, doc("Specific coordinates a modality; likewise.")] = None


class Loss(Record, frozen=True):
    alignment: Annotated[Weight, doc("The weight of Eq. (2.4); 0 switches a term off.")] = 1.0
    orthogonality: Annotated[
        Weight, doc("The weight of Eq. (2.5). Linear encoders meet it exactly instead.")
    ] = 1.0
    reconstruction: Annotated[Weight, doc("The weight of Eq. (2.6).")] = 0.1
    supervised: Annotated[
        Weight, doc("The weight of predicting the outcome from neural codes, such as 0.05.")
    ] = 0.0
    align_by: Annotated[
        Literal["squared", "contrastive"], doc("Neural alignment: squared or contrastive.")
    ] = "squared"
    temperature: Annotated[Positive, doc("Divides distances in contrastive alignment.")] = 1.0


class Neural(Record, frozen=True):
    width: Annotated[PositiveCount, doc("Hidden units in each residual branch.")] = 128
    modules: Annotated[
        dict[str, str], doc("Installed modules to use as branches, as {modality:name}.")
    ] = {}  # noqa: RUF012 (a Record copies it)
    start: Annotated[
        Literal["linear", "random"], doc("Start from the linear solution, or at random.")
    ] = "linear"
    exact: Annotated[
        bool, doc("Measure the pooled moments in a round of their own before each averaging.")
    ] = False
    averagings: Annotated[PositiveCount, doc("The most times that weights are averaged.")] = 14
    local_steps: Annotated[PositiveCount, doc("Steps at each site between averagings.")] = 20
    batch_size: Annotated[PositiveCount, doc("Rows a step.")] = 256
    optimiser: Annotated[Literal["adam", "sgd"], doc("adam, or plain sgd.")] = "adam"
    learning_rate: Annotated[Positive, doc("The first rate; it decays along a cosine.")] = 0.03
    momentum: Annotated[Share, doc("The share of the last averaged step added to the next.")] = 0.6
    validation_fraction: Annotated[
        Share, doc("The share of training rows that decides when to stop.")
    ] = 0.15
    patience: Annotated[PositiveCount, doc("Averagings without gain before stopping.")] = 8


class Fitting(Record, frozen=True):
    penalty: Annotated[
        Weight | None, doc("One ridge penalty for all groups; null lets the evidence set each.")
    ] = None
    tolerance: Annotated[
        Positive, doc("Newton stops when a step moves the linear predictor by less.")
    ] = 0.02
    max_steps: Annotated[PositiveCount, doc("Newton steps before the study gives up.")] = 40


class Calibrating(Record, frozen=True):
    boosting: Annotated[bool, doc("Whether a site with enough rows also fits a boosted gap.")] = (
        True
    )
    enabled: Annotated[bool, doc("Whether each site fits its own offset and gaps.")] = True
    penalty: Annotated[
        Weight | None,
        doc("The gap's penalty, in multiples of the gradient due to noise; null cross-validates."),
    ] = None


class Privacy(Record, frozen=True):
    min_count: Annotated[
        PositiveCount, doc("The fewest patients behind any sum; 1 switches all limits off.")
    ] = 5
    masking: Annotated[bool, doc("Whether the coordinator sees only totals over sites.")] = True
    min_rows: Annotated[Count, doc("A site with fewer training patients adds none of them.")] = 0
    min_sites: Annotated[PositiveCount, doc("Sites refuse a roster with fewer members.")] = 1
    share_metrics: Annotated[bool, doc("Whether sites report on their test rows.")] = True
    epsilon: Annotated[
        Annotated[float, Meta(ge=0.01, le=1000)] | None,
        doc("The ε of differential privacy for the whole study; null uses the limits instead."),
    ] = None
    delta: Annotated[Delta, doc("Its δ, well under one over the number of patients.")] = 1e-6
    shared_noise: Annotated[
        bool, doc("Whether the sites add the noise between them, trusting that all do.")
    ] = False
    bounds: Annotated[
        dict[str, tuple[float, float]],
        doc("With epsilon: plausible ranges, as {age:[18,100]}; * matches anything."),
    ] = {}  # noqa: RUF012
    levels: Annotated[
        dict[str, Names], doc("With epsilon: levels and classes, as {sex:[female,male]}.")
    ] = {}  # noqa: RUF012

    def bounds_of(self, column: str) -> tuple[float, float] | None:
        """The first that name it."""
        return next((each for name, each in self.bounds.items() if names(name, column)), None)


class Settings(Record, frozen=True):
    outcome: Annotated[str, doc("The column of labels.csv to predict, as --outcome.")] = ""
    family: Annotated[
        FamilyName | None,
        doc("gaussian, binomial, poisson, multiclass or survival; null infers it."),
    ] = None
    event: Annotated[
        str | None,
        doc("Survival's event column, as --event; the outcome is then the time."),
    ] = None
    horizon: Annotated[
        Positive | None,
        doc("The time by which survival's risk is given; null rounds the mean follow-up."),
    ] = None
    exposure: Annotated[str | None, doc("For counts, the column with each one's exposure.")] = None
    event_level: Annotated[
        str | None, doc("The event of a binary outcome not coded 0/1, true/false or yes/no.")
    ] = None
    preset: Annotated[
        Literal["default", "paper"], doc("default, or paper for Algorithm 1 as published.")
    ] = "default"
    encoder: Annotated[Literal["linear", "neural"], doc("linear or neural.")] = "linear"
    device: Annotated[
        Literal["auto", "cpu", "cuda"], doc("Where neural encoders train; auto prefers CUDA.")
    ] = "auto"
    seed: Annotated[Seed, doc("Decides the test split, first weights and batches.")] = 0
    test_fraction: Annotated[
        Share, doc("The share held out where labels.csv has no split; 0 for a final model.")
    ] = 0.2
    modalities: Annotated[
        dict[str, Names], doc("For one wide table a site: the columns of each modality.")
    ] = {}  # noqa: RUF012
    kinds: Annotated[
        dict[str, KindName],
        doc("A modality's kind, where not inferred: table, wide, codes, text or image."),
    ] = {}  # noqa: RUF012
    pretrained: Annotated[
        dict[str, str], doc("A Hugging Face model or a folder for text or images, as {notes:NAME}.")
    ] = {}  # noqa: RUF012
    eligibility: Annotated[
        Names, doc("Rules that a subject must meet, such as 'age >= 18' or 'first admitted'.")
    ] = ()
    exclude: Annotated[Names, doc("Columns or whole modalities to leave out.")] = ()
    prediction_time: Annotated[
        str, doc("The column of labels.csv after whose time no event or note is used.")
    ] = "prediction_time"
    subgroups: Annotated[
        Names, doc("Columns or rules, such as sex or 'age >= 65', to report the metrics by.")
    ] = ()
    baseline: Annotated[
        str | None, doc("A column with an existing score, such as APACHE, to compare with.")
    ] = None
    threshold: Annotated[
        Annotated[float, Meta(gt=0, lt=1)], doc("The risk at which F1 and net benefit are given.")
    ] = 0.5
    report: Annotated[bool, doc("Whether to write the HTML reports.")] = True
    privacy: Privacy = field(default_factory=Privacy)
    reading: Reading = field(default_factory=Reading)
    wide: Wide = Wide()
    ranks: Ranks = Ranks()
    loss: Loss = Loss()
    neural: Neural = field(default_factory=Neural)
    first_stage: Fitting = Fitting()
    calibration: Calibrating = Calibrating()

    @property
    def given_family(self) -> FamilyName | None:
        """The family, if a setting decides it."""
        return self.family or ("survival" if self.event else "poisson" if self.exposure else None)

    @property
    def label_columns(self) -> tuple[str, ...]:
        return tuple(name for name in (self.outcome, self.event, self.exposure) if name)

    def check(self) -> None:
        """Refuse settings that contradict one another."""
        family = self.given_family
        if (family == "survival") != (self.event is not None):
            raise SettingsError("Survival takes --outcome for the time and --event for the event.")
        if self.exposure and family != "poisson":
            raise SettingsError("exposure= applies to counts. Set family=poisson, or leave it out.")
        if self.horizon and family != "survival":
            raise SettingsError("horizon= applies to survival. Give --event, or leave it out.")
        if self.privacy.epsilon:
            self._check_private()
        elif self.privacy.shared_noise:
            raise SettingsError(
                "privacy.shared_noise needs privacy.epsilon. Give both, or neither."
            )

    def _check_private(self) -> None:
        impossible = {
            "survival, whose risk sets couple patients; predict an event by a set time": self.event,
            "preset=paper, whose rule for each pattern would divide the budget": self.preset
            == "paper",
            "neural.start=random, as the budget pays for few steps": self.neural.start == "random",
            "loss.align_by=contrastive, which couples patients": self.loss.align_by
            == "contrastive",
            "subgroups or baseline, as only overall metrics are released": self.subgroups
            or self.baseline,
            "shared noise without masking": self.privacy.shared_noise and not self.privacy.masking,
        }
        for what, asked in impossible.items():
            if asked:
                raise SettingsError(f"privacy.epsilon cannot be combined with {what}.")
        for column, (low, high) in self.privacy.bounds.items():
            if not -1e30 < low < high < 1e30:
                raise SettingsError(f"privacy.bounds.{column} must be [least,greatest].")
