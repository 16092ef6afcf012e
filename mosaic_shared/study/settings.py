"""The settings of a study. docs/settings.md describes each one."""

from typing import Annotated, Literal

from msgspec import Meta

from mosaic_shared.records import Record

Count = Annotated[int, Meta(ge=0)]
PositiveCount = Annotated[int, Meta(ge=1)]
Weight = Annotated[float, Meta(ge=0, le=1e12)]
Positive = Annotated[float, Meta(gt=0, le=1e12)]
Fraction = Annotated[float, Meta(ge=0, lt=1)]
FamilyName = Literal["gaussian", "binomial"]


class Reading(Record, frozen=True):
    encoding: str = "utf-8"
    missing: tuple[str, ...] = ("NA", "N/A", "#N/A", "NaN", "NULL")
    categorical: tuple[str, ...] = ()


class Ranks(Record, frozen=True):
    shared: Count | None = None
    specific: Count | None = None


class Loss(Record, frozen=True):
    reconstruction: Weight = 0.1


class FirstStage(Record, frozen=True):
    penalty: Weight | None = None
    tolerance: Positive = 0.02
    max_steps: PositiveCount = 40


class Calibrating(Record, frozen=True):
    enabled: bool = True
    penalty: Weight | None = None


class Settings(Record, frozen=True):
    outcome: str = ""
    family: FamilyName | None = None
    event_level: str | None = None
    preset: Literal["default", "paper"] = "default"
    encoder: Literal["linear"] = "linear"
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    test_fraction: Fraction = 0.2
    reading: Reading = Reading()
    ranks: Ranks = Ranks()
    loss: Loss = Loss()
    first_stage: FirstStage = FirstStage()
    calibration: Calibrating = Calibrating()
