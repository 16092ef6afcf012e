"""A folder of tables: a file a modality, one wide table, or both."""

from collections.abc import Collection, Sequence
from pathlib import Path

import polars as pl

from mosaic_client.layout import names
from mosaic_client.layout.events import PredictionTimes, events_of
from mosaic_client.layout.findings import Findings, listed
from mosaic_client.layout.folder import LABELS, table_files, unread_tables
from mosaic_client.layout.limits import WIDE_ABOVE
from mosaic_client.layout.parts import Part, part_of
from mosaic_client.layout.plan import Columns, Plan, plan_site
from mosaic_client.layout.sources import Contents, Source
from mosaic_client.tables import Table, read_header, read_table
from mosaic_shared.errors import DataError
from mosaic_shared.study.schema import Schema
from mosaic_shared.study.settings import Settings


def read_files(
    folder: Path,
    settings: Settings,
    known: Schema | None,
    ruled: Collection[str],
    findings: Findings,
    *,
    scoring: bool,
) -> Contents:
    """`ruled` names the columns that eligibility rules, subgroups and the baseline read."""
    files = table_files(folder)
    findings.notes += unread_tables(folder, files)
    headers = _headers(files, settings, known, findings, scoring=scoring)
    if LABELS in files and LABELS not in headers:
        headers[LABELS] = Columns(files[LABELS], [])
    plan = plan_site(headers, settings, known, findings)
    time = names.find(plan.labels.names, settings.prediction_time) if plan.labels else None
    parts = _parts(plan, settings, known, findings, timed=time is not None)
    if known:
        used = {each.path for name, each in plan.modalities.items() if name in known.names}
        findings.notes += [
            f"{path} is not a modality of this model, and was not read."
            for name, path in files.items()
            if path not in used and name != LABELS
        ]
    else:
        findings.notes += _idle_settings(plan, files, headers, settings)

    labels = until = None
    with findings.gathering():
        if plan.labels and not scoring:
            labels = _as_text(plan.labels, settings, findings)
        if plan.labels and time and any(part.time for part in parts):
            times = labels or _as_text(Columns(plan.labels.path, [time]), settings, findings)
            until = PredictionTimes(times, time)
    if not time and (timed := [part.path.name for part in parts if part.time]):
        findings.notes.append(
            f"The labels have no column {settings.prediction_time!r}, so every row of "
            f"{', '.join(timed)} is used, whatever its time."
        )
    sources: dict[str, Source] = {}
    for path in dict.fromkeys(part.path for part in parts):
        with findings.gathering():
            own = [part for part in parts if part.path == path]
            shared = plan.labels is not None and plan.labels.path == path
            sources |= _sources(own, settings, until, findings, one_row_each=shared)
    ruling = _ruling(ruled, headers, plan, parts, settings, findings)
    return Contents(sources, labels if plan.labelled else None, ruling)


def _headers(
    files: dict[str, Path],
    settings: Settings,
    known: Schema | None,
    findings: Findings,
    *,
    scoring: bool,
) -> dict[str, Columns]:
    """A file that will not be used may be unreadable, unless nothing else can be read."""
    headers, aside = {}, Findings()
    for name, path in files.items():
        if not known:
            needed = not names.matching(settings.exclude, [name])
        elif name == LABELS:
            needed = not scoring or any(each.kind in names.CONTENT for each in known.modalities)
        else:
            needed = name in known.names
        with (findings if needed else aside).gathering():
            headers[name] = Columns(path, list(read_header(path, settings.reading)))
    if not headers.keys() - {LABELS}:
        findings.problems += aside.problems
    return headers


def _parts(
    plan: Plan, settings: Settings, known: Schema | None, findings: Findings, *, timed: bool
) -> list[Part]:
    expected = {each.name: each for each in known.modalities} if known else {}
    parts = []
    for name, columns in plan.modalities.items():
        if known and name not in expected:
            continue
        with findings.gathering():
            if part := part_of(name, columns, settings, expected.get(name), findings, timed=timed):
                parts.append(part)
    return parts


def _idle_settings(
    plan: Plan, files: Collection[str], headers: dict[str, Columns], settings: Settings
) -> list[str]:
    """Not errors, as another site may have what they name."""
    places = [*plan.modalities.items(), *headers.items()]
    idle = {
        "kinds": [name for name in settings.kinds if name.casefold() not in plan.modalities],
        "exclude": [
            pattern
            for pattern in settings.exclude
            if not names.matching([pattern], files)
            and all(names.not_excluded(n, c.names, [pattern]) == c.names for n, c in places)
        ],
    }
    return [
        f"`{setting}` names {listed(unmatched)}, which this site does not have. Check the spelling."
        for setting, unmatched in idle.items()
        if unmatched
    ]


def _as_text(columns: Columns, settings: Settings, findings: Findings) -> Table:
    wanted = set(columns.names)
    table = read_table(columns.path, settings.reading, all_text=True, columns=wanted.__contains__)
    findings.notes += table.notes
    return table


def _sources(
    parts: Sequence[Part],
    settings: Settings,
    until: PredictionTimes | None,
    findings: Findings,
    *,
    one_row_each: bool,
) -> dict[str, Source]:
    """The modalities of one file, which is read once."""
    wanted = {column for part in parts for column in (*part.columns, part.time)}
    first = parts[0]
    hint = "" if first.kind or parts[1:] else names.kind_hint(first.name, first.columns)
    try:
        table = read_table(
            first.path,
            settings.reading,
            text=[column for part in parts for column in part.text],
            numbers=[column for part in parts for column in part.numbers],
            repeated_ids=not one_row_each and all(part.kind in names.CONTENT for part in parts),
            columns=wanted.__contains__,
        )
    except DataError as error:
        raise DataError(f"{error} {hint}".strip()) from None
    findings.notes += [*table.notes, *([f"{first.path}: {hint}"] if hint else [])]
    sources = {}
    for part in parts:
        with findings.gathering():
            if source := _source(part, table, until, findings):
                sources[part.name] = source
    return sources


def _source(
    part: Part, table: Table, until: PredictionTimes | None, findings: Findings
) -> Source | None:
    if part.kind and part.kind in names.CONTENT:
        own = table.select([*part.columns, *([part.time] if part.time else [])])
        events = events_of(part, own, until, findings)
        if events.ids.is_empty():
            findings.notes.append(
                f"{part.path} has no row to use, so nobody here has the modality {part.name!r}."
            )
            return None
        return Source(part.kind, events)
    dtypes = table.cells.schema
    numeric = [column for column in part.columns if dtypes[column] == pl.Float64]
    is_wide = len(numeric) == len(part.columns) > WIDE_ABOVE
    kind = part.kind or ("wide" if is_wide else "table")
    columns = numeric if kind == "wide" else list(part.columns)
    return Source(kind, table if columns == table.cells.columns else table.select(columns))


def _ruling(
    ruled: Collection[str],
    headers: dict[str, Columns],
    plan: Plan,
    parts: Sequence[Part],
    settings: Settings,
    findings: Findings,
) -> list[Table]:
    """The rules' columns, from each file with one row an id, whether or not they are features."""
    events = {part.path for part in parts if part.kind in names.CONTENT}
    events -= {part.path for part in parts if part.kind not in names.CONTENT}
    events |= {file.path for file in headers.values() if names.event_kind(file.names)}
    events -= {plan.labels.path} if plan.labels else set()
    tables = []
    for file in headers.values():
        if file.path not in events and (columns := names.matching(ruled, file.names)):
            with findings.gathering():
                tables.append(_as_text(Columns(file.path, columns), settings, findings))
    return tables
