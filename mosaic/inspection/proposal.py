"""A study to start from, guessed from the sites' files. A setting that the user gave stands."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import polars as pl
from msgspec.structs import replace

from mosaic.inspection import naming
from mosaic.inspection.cells import stacked
from mosaic.inspection.columns import content_kind, reason_to_exclude
from mosaic.inspection.draft import Draft
from mosaic.inspection.findings import Findings, inspect, leak_warnings, modalities_of
from mosaic.inspection.headers import WIDE_TABLE, Header, survey_headers
from mosaic.inspection.outcome import choose_outcome, choose_task
from mosaic.inspection.sites import find_sites
from mosaic.inspection.wide_table import propose_modalities
from mosaic.inspection.wording import counted
from mosaic_client.layout.folder import LABELS
from mosaic_client.layout.limits import WIDE_ABOVE
from mosaic_client.layout.names import event_kind, never_features, not_excluded
from mosaic_client.tables import read_table
from mosaic_shared.errors import DataError, MosaicError
from mosaic_shared.study.settings import Reading, Settings


def propose(data: Path, given: Settings) -> Draft:
    folders = find_sites(data)
    reading, tables = survey_headers(folders, given.reading)
    draft = Draft(data, replace(given, reading=reading))
    cells = {name: _read(headers, draft.settings) for name, headers in tables.items()}
    labels = cells.pop(LABELS, None)
    if (source := cells.get(WIDE_TABLE) if labels is None else labels) is not None:
        choose_outcome(draft, source, are_labels=labels is not None)
    else:
        choose_task(draft, folders.values())
    for name, own in cells.items():
        _exclude_columns(draft, name, own, has_outcomes=labels is None)

    def inspected() -> Findings:
        if WIDE_TABLE in cells and not given.modalities:
            _group(draft, given, cells[WIDE_TABLE], tables)
        return inspect(data, draft.settings)

    findings = inspected()
    if not tables and not findings.sites:
        raise DataError("\n".join(findings.problems))
    if _exclude_leaks(draft, findings):
        del findings  # it holds every site's rows
        findings = inspected()
    draft.summaries = {name: _summary(name, findings) for name in modalities_of(findings.sites)}
    draft.warnings += [*findings.warnings, *leak_warnings(findings.leaks)]
    draft.problems = findings.problems
    return draft


def _read(headers: Sequence[Header], settings: Settings) -> pl.DataFrame:
    """`inspect` tells of the files that cannot be read."""
    frames = []
    for header in headers:
        if not event_kind(header.names):
            with suppress(MosaicError, OSError):
                frames.append(_cells(header.path, settings.reading))
    return stacked(frames)


def _cells(path: Path, reading: Reading) -> pl.DataFrame:
    """With dates as written. Reading all as text refuses less, but is slow for a wide table."""
    try:
        table = read_table(path, reading)
    except DataError:
        return read_table(path, reading, all_text=True).cells
    return read_table(path, reading, text=table.dated).cells if table.dated else table.cells


def _features(draft: Draft, modality: str, cells: pl.DataFrame) -> list[str]:
    reserved = never_features(draft.settings)
    kept = not_excluded(modality, cells.columns, draft.settings.exclude)
    return [name for name in kept if name.casefold() not in reserved]


def _exclude_columns(
    draft: Draft, modality: str, cells: pl.DataFrame, *, has_outcomes: bool
) -> None:
    if modality in draft.settings.kinds or draft.settings.modalities:
        return
    is_wide, reasons = modality == WIDE_TABLE, {}
    for name in _features(draft, modality, cells):
        column = cells.get_column(name)
        reason = reason_to_exclude(column, in_panel=cells.width > WIDE_ABOVE)
        if is_wide and has_outcomes and naming.outcome_rank(name) is not None:
            reason = reason or "looks like another outcome"
        if not reason and not is_wide and (kind := content_kind(column)):
            if cells.width == 1:
                kinds = {**draft.settings.kinds, modality: kind}
                draft.settings = replace(draft.settings, kinds=kinds)
                continue
            reason = f"{kind}, which needs a file of its own"
        if reason:
            reasons[name if is_wide else f"{modality}/{name}"] = reason
    _exclude(draft, reasons)


def _exclude(draft: Draft, reasons: dict[str, str]) -> None:
    draft.reasons |= reasons
    draft.settings = replace(draft.settings, exclude=(*draft.settings.exclude, *reasons))


def _group(
    draft: Draft, given: Settings, cells: pl.DataFrame, tables: dict[str, list[Header]]
) -> None:
    # `exclude` takes modalities as well as columns, so no name may stand for both.
    taken = [LABELS, *tables, *map(str.casefold, draft.settings.exclude)]
    headers = [header.names for header in tables[WIDE_TABLE]]
    features = cells[_features(draft, WIDE_TABLE, cells)]
    modalities, kinds = propose_modalities(features, headers, taken)
    draft.settings = replace(draft.settings, modalities=modalities, kinds=kinds | given.kinds)


def _exclude_leaks(draft: Draft, findings: Findings) -> bool:
    """Only where outcomes share the features' table. Elsewhere the user has parted them already."""
    reasons: dict[str, str] = {}
    for leak in findings.leaks:
        if columns := draft.settings.modalities.get(leak.modality):
            how = "its presence " if leak.by_presence else ""
            reasons |= dict.fromkeys([leak.column] if leak.column else columns, how + leak.evidence)
    reasons.pop("*", None)
    if not reasons or all({*each} <= {*reasons} for each in draft.settings.modalities.values()):
        return False
    _exclude(draft, reasons)
    return True


def _summary(name: str, findings: Findings) -> str:
    holders = [site for site in findings.sites if name in site.files.sources]
    source, cells = holders[0].files.sources[name], holders[0].cells(name)
    having = sum(len(site.having[name]) for site in holders)
    share = having / max(sum(len(site.ids) for site in findings.sites), 1)
    width = "" if cells is None else f" of {counted(cells.width, 'column')}"
    where = f"{len(holders)} of {counted(len(findings.sites), 'site')}"
    return f"{source.kind}{width}, for {share:.0%} of subjects, at {where}"
