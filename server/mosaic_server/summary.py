"""From what each stage of a study found to its `Results`."""

import time

from msgspec import Struct, field
from msgspec.structs import asdict

from mosaic_server.evaluation import Findings
from mosaic_server.federation import Federation
from mosaic_server.results import CodeRanks, Results, Spending, TrainingStep, versions
from mosaic_shared.evaluation.characteristics import table_one
from mosaic_shared.model.model import Model


class Training(Struct, frozen=True):
    rows: int
    labelled_rows: int
    labelled_patients: int
    mean_target: float
    notes: list[str]
    privacy_notes: list[str] = field(default_factory=list)
    min_count: int = 1
    ineligible: dict[str, int] = field(default_factory=dict)
    loss_curve: list[TrainingStep] = field(default_factory=list)
    penalties: dict[str, float] = field(default_factory=dict)
    deviances: list[float] = field(default_factory=list)
    spending: Spending | None = None


def results_of(
    federation: Federation, model: Model, training: Training, tested: Findings, started: float
) -> Results:
    outcome, layout = model.outcome, model.first_stage.design.representation.layout
    return Results(
        run=federation.study.run,
        rounds=federation.rounds,
        bytes_sent=federation.bytes_sent,
        seconds=round(time.perf_counter() - started, 3),
        outcome=model.settings.outcome,
        family=outcome.family_name,
        event_level=outcome.event_level,
        classes=outcome.classes,
        horizon=outcome.horizon,
        sites=len(federation.study.sites),
        evaluated_sites=tested.evaluated_sites,
        min_count=training.min_count,
        ineligible=training.ineligible,
        training_rows=training.rows,
        labelled_rows=training.labelled_rows,
        labelled_patients=training.labelled_patients,
        outcome_mean=outcome.centre + outcome.scale * training.mean_target,
        **asdict(tested.calibrated),
        first_stage=tested.first_stage,
        baseline=tested.baseline,
        contributions=tested.contributions,
        presence=dict(zip(model.schema.names, model.presence.tolist(), strict=True)),
        patterns_by_site=tested.patterns_by_site,
        table_one=table_one(model.features),
        ranks=dict(
            zip(model.schema.names, map(CodeRanks, layout.shared, layout.specific), strict=True)
        ),
        loss_curve=training.loss_curve,
        penalties=training.penalties,
        deviance_by_step=training.deviances,
        notes=[*training.notes, *training.privacy_notes],
        privacy_notes=training.privacy_notes,
        versions=versions(),
        spending=training.spending,
    )
