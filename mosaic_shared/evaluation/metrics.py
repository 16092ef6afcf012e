"""What an evaluation finds, as metrics.json holds it. Every interval is a 95% one."""

from mosaic_shared.records import Record

Interval = tuple[float, float]
HEADINGS = {
    "auroc": "AUROC",
    "auprc": "AUPRC",
    "f1": "F1",
    "brier": "Brier score",
    "accuracy": "Accuracy",
    "log_loss": "Log loss",
    "calibration_slope": "Calibration slope",
    "calibration_intercept": "Calibration intercept",
    "net_benefit": "Net benefit",
    "deviance": "Deviance",
    "c_index": "C-index",
    "pooled_c_index": "C-index across sites",
    "mse": "MSE",
    "balanced_mse": "Balanced MSE",
    "r2": "R²",
}
PRIMARY = {
    "binomial": "auroc",
    "gaussian": "mse",
    "poisson": "deviance",
    "multiclass": "accuracy",
    "survival": "c_index",
}


class Metrics(Record, frozen=True, omit_defaults=True):
    """A figure that is absent has its reason in `note`."""

    rows: int | None = None
    events: int | None = None
    auroc: float | None = None
    auprc: float | None = None  # average precision
    f1: float | None = None  # at the study's threshold, as is net benefit
    brier: float | None = None
    accuracy: float | None = None
    log_loss: float | None = None
    calibration_slope: float | None = None
    calibration_intercept: float | None = None  # with the slope held at 1
    net_benefit: float | None = None
    mse: float | None = None
    balanced_mse: float | None = None  # the mean over patterns
    r2: float | None = None
    deviance: float | None = None
    c_index: float | None = None  # among pairs from the same site
    pooled_c_index: float | None = None  # among all pairs
    intervals: dict[str, Interval] = {}  # noqa: RUF012 (a Record copies it)
    note: str | None = None


class Comparison(Record, frozen=True, omit_defaults=True):
    """One model against another on the same rows. Rank metrics count pairs from the same site."""

    metric: str
    rows: int | None = None
    value: float | None = None
    other: float | None = None
    difference: float | None = None  # value − other
    interval: Interval | None = None  # of the difference
    note: str | None = None


class Curve(Record, frozen=True, omit_defaults=True):
    x: list[float]
    y: list[float]
    lower: list[float] = []  # noqa: RUF012
    upper: list[float] = []  # noqa: RUF012


class Heterogeneity(Record, frozen=True):
    """A random-effects summary of the sites' primary metric (DerSimonian and Laird)."""

    metric: str
    sites: int
    mean: float
    interval: Interval
    prediction_interval: Interval | None  # for a new site; it needs three
    i_squared: float


class Performance(Record, frozen=True, kw_only=True):
    """Of one model. `curves` has those that suit the outcome, as x against y:

    roc: 1 − specificity, sensitivity. precision_recall: recall, precision.
    decision, treat_all: threshold, net benefit.
    calibration: predicted, observed. For classes, of the likeliest; for survival, events a row.
    survival_low, survival_middle, survival_high: time, Kaplan–Meier survival by third of risk.
    recall: each class's place in `classes`, the share of it that was predicted.
    """

    overall: Metrics
    by_site: dict[str, Metrics]  # only the sites that share their metrics
    by_pattern: dict[str, Metrics]
    by_subgroup: dict[str, dict[str, Metrics]]
    heterogeneity: Heterogeneity | None
    curves: dict[str, Curve]
