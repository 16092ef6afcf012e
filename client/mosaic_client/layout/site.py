"""One site's modalities and labels, for the subjects that the study admits."""

from pathlib import Path

import polars as pl
from msgspec.structs import replace

from mosaic_client.layout.annotations import annotation_columns, read_annotations
from mosaic_client.layout.eligibility import eligible_ids, parse_rule
from mosaic_client.layout.files import read_files
from mosaic_client.layout.findings import Findings
from mosaic_client.layout.folder import is_meds
from mosaic_client.layout.limits import beyond_limits
from mosaic_client.layout.meds import read_meds
from mosaic_client.layout.sources import Removed, SiteFiles, Source
from mosaic_client.tables import Table
from mosaic_shared.errors import DataError
from mosaic_shared.study.schema import Schema
from mosaic_shared.study.settings import Settings


def read_site(
    folder: Path, settings: Settings, known: Schema | None = None, *, scoring: bool = False
) -> SiteFiles:
    """Read a site's folder, or raise one `DataError` with a line for each problem.

    With a model's `known` schema, only its modalities are read, each as its kind. With `scoring`,
    no rule, subgroup or baseline applies, and the labels only give the prediction times.
    """
    if scoring:
        settings = replace(settings, eligibility=(), subgroups=(), baseline=None)
    rules = [parse_rule(text) for text in settings.eligibility]
    ruled = [*(rule.column for rule in rules), *annotation_columns(settings)]
    findings = Findings()
    if is_meds(folder):
        contents = read_meds(folder, settings, known, findings, scoring=scoring)
    else:
        contents = read_files(folder, settings, known, ruled, findings, scoring=scoring)
    sources, labels = dict(sorted(contents.sources.items())), contents.labels
    if not sources and not findings.problems:
        raise _nothing_to_read(folder, known, findings)

    ineligible: tuple[Removed, ...] = ()
    ruling = contents.ruling
    # A rule's column may be in a file that could not be read.
    if rules and not findings.problems:
        ids, ineligible = eligible_ids(folder, contents, rules, findings)
        sources = {name: Source(s.kind, _among(s.table, ids)) for name, s in sources.items()}
        labels = labels and _among(labels, ids)
        ruling = [_among(table, ids) for table in ruling]
    subgroups, baseline = read_annotations(folder, ruling, labels, settings, findings)
    if not known:
        findings.problems += beyond_limits(sources)
    findings.raise_problems()
    notes = tuple(dict.fromkeys(findings.notes))
    return SiteFiles(sources, labels, ineligible, notes, subgroups, baseline)


def _among(table: Table, ids: pl.Series) -> Table:
    kept = table.ids.is_in(ids.implode())
    return table if kept.all() else table.take(kept.arg_true())


def _nothing_to_read(folder: Path, known: Schema | None, findings: Findings) -> DataError:
    if known:
        expected = ", ".join(f"{name}.csv" for name in known.names)
        problem = f"{folder} has no patient in any file that the model reads: {expected}."
    else:
        problem = f"{folder} has no modality left. Check `modalities`, `exclude` and the times."
    return DataError("\n".join([problem, *findings.notes]))
