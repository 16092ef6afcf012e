"""What a study found: the contents of metrics.json."""

import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path

import msgspec
import yaml

from mosaic_server.report import write_report
from mosaic_shared.evaluation.characteristics import Characteristic
from mosaic_shared.evaluation.metrics import Comparison, Performance
from mosaic_shared.files import write_atomically
from mosaic_shared.method.neural.objective import Losses
from mosaic_shared.model.model import Model
from mosaic_shared.model.store import save_model
from mosaic_shared.privacy.receipts import Receipt
from mosaic_shared.records import Record


class CodeRanks(Record, frozen=True):
    shared: int
    specific: int


class TrainingStep(Record, frozen=True):
    """The pooled losses of the neural encoders at one point in their training."""

    round: int
    training: Losses
    validation: Losses | None
    kept: bool = False


class Spending(Record, frozen=True):
    """Of a study under differential privacy. Its test patients spend all of it on evaluation."""

    epsilon: float
    delta: float
    rho: float
    shared_noise: bool
    shares: dict[str, float]  # of ρ, by purpose, for a training patient


class Results(Performance, frozen=True, kw_only=True):
    """At its top level, the `Performance` of the sites' calibrated models."""

    format_version: int = 1
    validation: bool = False  # a frozen model on new rows, which the counts then describe
    run: str
    rounds: int
    bytes_sent: int
    seconds: float
    outcome: str
    family: str
    event_level: str | None
    classes: tuple[str, ...]
    horizon: float | None
    sites: int
    evaluated_sites: int  # whose test rows are in the totals
    min_count: int  # the strictest site's
    ineligible: dict[str, int]  # subjects removed by each eligibility rule, in turn
    training_rows: int
    labelled_rows: int
    labelled_patients: int
    outcome_mean: float  # among the labelled training rows; for survival, of the event
    first_stage: Performance  # of the coordinator's model
    baseline: Comparison | None
    contributions: dict[str, Comparison]  # the coordinator's model with and without each modality
    presence: dict[str, float]  # the share of training rows with each modality
    patterns_by_site: dict[str, dict[str, int]]  # training rows, at the sites that share
    table_one: list[Characteristic]
    ranks: dict[str, CodeRanks]
    loss_curve: list[TrainingStep]
    penalties: dict[str, float]
    deviance_by_step: list[float]
    notes: list[str]
    privacy_notes: list[str]  # those of `notes` that tell what the privacy rules cost
    versions: dict[str, str]
    spending: Spending | None = None  # then every figure is noisy, and of the coordinator's model


@cache
def versions() -> dict[str, str]:
    libraries = ("mosaic-fl", "numpy", "scipy", "polars", "lightgbm", "torch", "flwr")
    return {"python": platform.python_version()} | {name: version(name) for name in libraries}


def save_run(model: Model, results: Results, receipts: dict[str, Receipt], folder: Path) -> None:
    """metrics.json is written last, and so marks a finished run."""
    save_model(model, folder / "model")
    settings = msgspec.to_builtins(model.settings)
    study = yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)
    write_atomically(folder / "receipts.json", msgspec.json.encode(receipts, order="deterministic"))
    write_atomically(folder / "study.yaml", study.encode())
    write_report(model, results, folder)
    write_atomically(folder / "metrics.json", msgspec.json.format(msgspec.json.encode(results)))


def load_results(folder: Path) -> Results:
    return msgspec.json.decode((folder / "metrics.json").read_bytes(), type=Results)
