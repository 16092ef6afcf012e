"""`mosaic evaluate`: a frozen model on new labelled data, offline, with a study's report."""

import hashlib
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import asdict, replace

from mosaic.characteristics import characteristics
from mosaic.config import Override, all_among, resolve_settings
from mosaic.prediction import has_noisy_scales
from mosaic_client.cohort import Cohort, read_cohort
from mosaic_client.evaluation import Evaluation
from mosaic_client.policy import read_policy
from mosaic_client.scoring import score_folder
from mosaic_server.evaluation import cells_of, findings
from mosaic_server.report import write_report
from mosaic_server.results import CodeRanks, Results, versions
from mosaic_shared.arrays import Mask
from mosaic_shared.errors import DataError, MosaicError, SettingsError
from mosaic_shared.evaluation.ranking import RANKED, Ranking
from mosaic_shared.files import STAGE_PREFIX, settle
from mosaic_shared.model.model import Model
from mosaic_shared.model.store import load_model
from mosaic_shared.privacy.limits import enough
from mosaic_shared.protocol.declarations import SiteResults
from mosaic_shared.records import to_bytes
from mosaic_shared.study.patterns import by_pattern, pattern_name
from mosaic_shared.study.rows import Rows

LOCAL_SETTINGS = (
    "subgroups=",
    "baseline=",
    "threshold=",
    "horizon=",
    "report=",
    "privacy.min_count=",
    "reading.",
)
PRODUCTS = ("tables", "report.html", "metrics.json")


def validate(
    folder: Path,
    data: Path,
    out: Path,
    overrides: Sequence[Override] = (),
    *,
    test_only: bool = False,
    accept_units: bool = False,
    overwrite: bool = False,
) -> tuple[Results, list[str]]:
    """Returns the results, and warnings that stay out of the report, as they name files and ids."""
    started = time.perf_counter()
    _check_destination(out, data, overwrite=overwrite)
    model = _frozen(folder, overrides)
    settings = replace(model.settings, family=model.outcome.family_name)
    least = read_policy(data).limits(settings.privacy).min_count
    accept_units = accept_units or has_noisy_scales(model)
    warnings = score_folder(model, data, settings.reading, accept_units=accept_units).warnings
    cohort = read_cohort(data, settings, model.schema, all_test=not test_only)
    rows = model.outcome.labelled(
        cohort.coding.recode(cohort.test, model.schema, model.projections)
    )
    if not len(rows) or not enough(rows.patient, least):
        raise DataError(
            f"{data} has {len(rows)} {'test ' * test_only}rows with a usable {settings.outcome!r}, "
            f"and privacy.min_count asks for {least} patients. Check the labels and their split."
        )
    tested = Evaluation(model, rows, cohort.annotations, least, len(rows))
    results = _results(tested, cohort, data.resolve().name, _notes(model, cohort))
    results = replace(results, seconds=round(time.perf_counter() - started, 3))
    _save(model, results, out)
    return results, list(dict.fromkeys([*results.notes, *warnings, *cohort.notes]))


def _frozen(folder: Path, overrides: Sequence[Override]) -> Model:
    if not all_among(overrides, LOCAL_SETTINGS):
        raise SettingsError(
            "Only subgroups, baseline, threshold, horizon, report, privacy.min_count and reading.* "
            "apply to an evaluation; the model has the rest."
        )
    model = load_model(folder)
    settings = resolve_settings(overrides=["report=true", *overrides], base=model.settings)
    settings.check()
    outcome = replace(model.outcome, horizon=settings.horizon or model.outcome.horizon)
    return replace(model, settings=settings, outcome=outcome)


def _notes(model: Model, cohort: Cohort) -> list[str]:
    notes = []
    if cohort.marked_train:
        notes.append(
            "The labels mark some of these rows as train. If the model was fitted on them, the "
            "figures are too good: pass --split test."
        )
    if unknown := [name for name in cohort.classes if name not in model.outcome.classes]:
        notes.append(f"Left out the rows of {len(unknown)} classes that the model lacks.")
    return notes


def _results(tested: Evaluation, cohort: Cohort, site: str, notes: list[str]) -> Results:
    """As from a study with one site, whose counts and Table 1 describe the evaluated rows."""
    model, rows, least = tested.model, tested.rows, tested.least
    names, outcome = model.schema.names, model.outcome
    patterns, counts = _common_patterns(rows, least)
    own = SiteResults(
        True,
        tested.own_metrics(tested.first_stage),
        tested.own_metrics(tested.calibrated),
        {pattern_name(each, names): count for each, count in zip(patterns, counts, strict=True)},
        tested.common_levels(),
    )
    cells = cells_of(model, patterns, {site: own})
    parted = tested.parted(cells, blurred=False)
    rankings: tuple[Ranking, ...] = (Ranking(), Ranking())
    if outcome.family_name in RANKED:
        rankings = tuple(each.pooled(least) for each in tested.rank_sums(parted))
    sums, yardstick = tested.sums(parted, rankings), tested.calibrated.yardstick
    found = findings(model, yardstick, cells, rankings, sums, {site: own}, least)
    removed = [rule.subjects * (rule.patients >= least) for rule in cohort.ineligible]
    layout = model.first_stage.design.representation.layout
    return Results(
        validation=True,
        run=hashlib.sha256(to_bytes((model.first_stage, model.calibration))).hexdigest()[:16],
        rounds=0,
        bytes_sent=0,
        seconds=0.0,
        outcome=model.settings.outcome,
        family=outcome.family_name,
        event_level=outcome.event_level,
        classes=outcome.classes,
        horizon=outcome.horizon,
        sites=1,
        evaluated_sites=found.evaluated_sites,
        min_count=least,
        ineligible=dict(zip(model.settings.eligibility, removed, strict=True)),
        training_rows=len(rows),
        labelled_rows=len(rows),
        labelled_patients=len(np.unique(rows.patient)),
        outcome_mean=0.0 if outcome.classes else float(rows.outcome.mean()),
        **asdict(found.calibrated),
        first_stage=found.first_stage,
        baseline=found.baseline,
        contributions=found.contributions,
        presence=dict(zip(names, rows.observed.mean(axis=0).tolist(), strict=True)),
        patterns_by_site=found.patterns_by_site,
        table_one=characteristics(model.schema, rows, least),
        ranks=dict(zip(names, map(CodeRanks, layout.shared, layout.specific), strict=True)),
        loss_curve=[],
        penalties={},
        deviance_by_step=[],
        notes=notes,
        privacy_notes=[],
        versions=versions(),
    )


def _common_patterns(rows: Rows, least: int) -> tuple[Mask, list[int]]:
    """Commonest first, with their rows."""
    groups = sorted(by_pattern(rows.observed), key=lambda group: -len(group[1]))
    groups = [group for group in groups if enough(rows.patient[group[1]], least)]
    patterns = rows.observed[[members[0] for _, members in groups]]
    return patterns, [len(members) for _, members in groups]


def _check_destination(out: Path, data: Path, *, overwrite: bool) -> None:
    if out.exists() and not out.is_dir():
        raise MosaicError(f"{out} is a file. Give --out a folder.")
    if out.resolve().is_relative_to(data.resolve()):
        raise MosaicError(f"{out} lies in {data}, among the site's files. Move --out.")
    if data.resolve().is_relative_to((out / "tables").resolve()):
        raise MosaicError(f"The tables would replace {data}. Give another --out.")
    if (out / "model").exists():
        raise MosaicError(f"{out} holds a model, whose own results must stay. Give another --out.")
    taken = [name for name in PRODUCTS if (out / name).exists()]
    if taken and not overwrite:
        raise MosaicError(f"{out / taken[0]} exists. Give another --out, or pass --overwrite.")


def _save(model: Model, results: Results, out: Path) -> None:
    """Nothing is replaced until all is written, and no table of an earlier evaluation stays."""
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out, prefix=STAGE_PREFIX) as name:
        stage = Path(name)
        write_report(model, results, stage)
        (stage / "metrics.json").write_bytes(msgspec.json.format(msgspec.json.encode(results)))
        settle(stage)
        for product in PRODUCTS:
            if (out / product).exists():
                (out / product).rename(stage / f"replaced-{product}")
            if (stage / product).exists():
                (stage / product).rename(out / product)
