"""The settings of a study. `mosaic settings` and docs/settings.md are made from this file."""

from typing import Annotated, Literal

from msgspec import Meta

from mosaic_shared.records import Record

Count = Annotated[int, Meta(ge=0)]
PositiveCount = Annotated[int, Meta(ge=1)]
Weight = Annotated[float, Meta(ge=0, le=1e12)]
Positive = Annotated[float, Meta(gt=0, le=1e12)]
Share = Annotated[float, Meta(ge=0, lt=1)]
Seed = Annotated[int, Meta(ge=0, lt=2**32)]
Names = tuple[str, ...]
FamilyName = Literal["gaussian", "binomial"]
MISSING = ("NA", "N/A", "#N/A", "NaN", "NULL")


def doc(text: str) -> Meta:
    return Meta(description=text)


class Reading(Record, frozen=True):
    encoding: Annotated[str, doc("The encoding of every file, such as cp1252.")] = "utf-8"
    missing: Annotated[Names, doc("Spellings of a missing cell, besides an empty one.")] = MISSING
    categorical: Annotated[Names, doc("Columns whose numbers are names of levels.")] = ()


class Ranks(Record, frozen=True):
    shared: Annotated[Count | None, doc("Shared coordinates; null reads the spectrum.")] = None
    specific: Annotated[Count | None, doc("Specific coordinates a modality; likewise.")] = None


class Loss(Record, frozen=True):
    reconstruction: Annotated[Weight, doc("The weight of reconstruction, Eq. (2.6).")] = 0.1


class Fitting(Record, frozen=True):
    penalty: Annotated[
        Weight | None, doc("One ridge penalty for all groups; null lets the evidence set each.")
    ] = None
    tolerance: Annotated[
        Positive, doc("Newton stops when a step moves the linear predictor by less.")
    ] = 0.02
    max_steps: Annotated[PositiveCount, doc("Newton steps before the study gives up.")] = 40


class Calibrating(Record, frozen=True):
    enabled: Annotated[bool, doc("Whether each site fits its own offset and gaps.")] = True
    penalty: Annotated[
        Weight | None,
        doc("The gap's penalty, in multiples of the gradient due to noise; null cross-validates."),
    ] = None


class Settings(Record, frozen=True):
    outcome: Annotated[str, doc("The column of labels.csv to predict, as --outcome.")] = ""
    family: Annotated[FamilyName | None, doc("gaussian or binomial; null infers it.")] = None
    event_level: Annotated[
        str | None, doc("The event of a binary outcome not coded 0/1, true/false or yes/no.")
    ] = None
    preset: Annotated[
        Literal["default", "paper"], doc("default, or paper for Algorithm 1 as published.")
    ] = "default"
    encoder: Annotated[Literal["linear"], doc("The kind of encoder.")] = "linear"
    seed: Annotated[Seed, doc("Decides splits and folds.")] = 0
    test_fraction: Annotated[
        Share, doc("The share held out where labels.csv has no split; 0 for a final model.")
    ] = 0.2
    reading: Reading = Reading()
    ranks: Ranks = Ranks()
    loss: Loss = Loss()
    first_stage: Fitting = Fitting()
    calibration: Calibrating = Calibrating()
