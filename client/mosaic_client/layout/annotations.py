"""The study's subgroups and existing score: columns that only evaluation reads."""

import re
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from mosaic_client.layout.eligibility import (
    QUOTED,
    Rule,
    extremes,
    meets,
    parse_rule,
    reads_as_rule,
    unquoted,
)
from mosaic_client.layout.findings import Findings
from mosaic_client.layout.names import find
from mosaic_client.layout.sources import Annotated
from mosaic_client.tables import Table
from mosaic_shared.errors import DataError
from mosaic_shared.study.settings import Settings

GREATEST_LEVELS = 20


def annotation_columns(settings: Settings) -> tuple[str, ...]:
    """The columns that `subgroups` and `baseline` read."""
    columns = [_parsed(text)[0] for text in settings.subgroups]
    return tuple(dict.fromkeys([*columns, *filter(None, [settings.baseline])]))


def read_annotations(
    folder: Path,
    tables: Sequence[Table],
    labels: Table | None,
    settings: Settings,
    findings: Findings,
) -> tuple[dict[str, Annotated], Annotated]:
    """Each subgroup's levels by its text, and the baseline's scores."""
    subgroups, baseline = dict.fromkeys(settings.subgroups, Annotated()), Annotated()
    for text in subgroups:
        name, rule = _parsed(text)
        with findings.gathering():
            if held := _holder(folder, tables, name, "subgroups", findings):
                subgroups[text] = (
                    _answers(rule, *held, labels, findings) if rule else _levels(*held)
                )
    with findings.gathering():
        if settings.baseline and (
            held := _holder(folder, tables, settings.baseline, "baseline", findings)
        ):
            table, column = held
            baseline = Annotated(table.ids, table.numbers(column))
    return subgroups, baseline


def _parsed(text: str) -> tuple[str, Rule | None]:
    """Quotes mark a column whose name would pass for a rule."""
    if re.fullmatch(QUOTED, text.strip()) or not reads_as_rule(text):
        return unquoted(text), None
    rule = parse_rule(text, "subgroup")
    return rule.column, rule


def _holder(
    folder: Path, tables: Sequence[Table], name: str, setting: str, findings: Findings
) -> tuple[Table, str] | None:
    found = [(table, column) for table in tables if (column := find(table.cells.columns, name))]
    if len(found) > 1:
        raise DataError(
            f"{found[0][0].path} and {found[1][0].path} both have the column {name!r}, which "
            f"`{setting}` names. Rename or remove one."
        )
    if not found:
        findings.notes.append(
            f"{folder}: no table has the column {name!r}, which `{setting}` names, so it counts "
            "as unknown for everyone here. Check the spelling."
        )
    return found[0] if found else None


def _levels(table: Table, column: str) -> Annotated:
    words = table.cells[column].cast(pl.String).str.to_lowercase()
    words = words.str.replace(r"^(-?\d+)\.0*$", "${1}")  # one site's 1.0 is another's 1
    if words.drop_nulls().n_unique() > GREATEST_LEVELS:
        raise DataError(
            f"{table.path}, column {column!r}: it has over {GREATEST_LEVELS} levels, too many for "
            f"`subgroups`. Give a rule, such as '{column} >= NUMBER' or '{column} in [a,b]'."
        )
    return Annotated(table.ids, words)


def _answers(
    rule: Rule, table: Table, column: str, labels: Table | None, findings: Findings
) -> Annotated:
    if rule.test in ("first", "last"):
        passed = table.ids.is_in(extremes(rule, table, column, labels, findings).implode())
    else:
        passed = meets(rule, table, column)
    words = passed.replace_strict({True: "yes", False: "no"}, default=None, return_dtype=pl.String)
    filled = table.cells[column].is_not_null()
    otherwise = "no" if rule.test == "known" else ""
    return Annotated(table.ids.filter(filled), words.filter(filled), otherwise)
