"""Eligibility rules, which are matched as text and never run as code."""

import operator
import re
from collections.abc import Sequence
from pathlib import Path

import polars as pl
from msgspec import Struct

from mosaic_client.layout.findings import Findings
from mosaic_client.layout.names import find
from mosaic_client.layout.sources import Contents, Removed
from mosaic_client.tables import Table
from mosaic_shared.errors import DataError, SettingsError
from mosaic_shared.study.settings import Settings

ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
QUOTED = r"""'[^']*'|"[^"]*\""""
COLUMN = rf"""(?P<column>{QUOTED}|[^<>=!'"][^<>=!]*?)"""
# Words that would join two rules are refused, lest they pass for part of a level.
VALUE = rf"(?P<values>{QUOTED}|(?!.*\s(?:and|or)\s)[^<>=!&|\s][^<>=!&|]*)"
FORMS = (
    rf"{COLUMN}\s+(?P<test>in)\s*\[(?P<values>[^\]]*[^\]\s,][^\]]*)\]",
    rf"{COLUMN}\s*(?P<test><=|>=|==|!=|<|>)\s*{VALUE}",
    rf"{COLUMN}\s+is\s+(?P<test>known)",
    rf"(?P<test>first|last)\s+{COLUMN}",
)
NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?")
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d)?)?")


class Rule(Struct, frozen=True):
    text: str
    column: str
    test: str
    values: tuple[str, ...]
    use: str = "eligibility"


def rule_columns(settings: Settings) -> tuple[str, ...]:
    """The columns that the study's rules read."""
    return tuple(dict.fromkeys(parse_rule(text).column for text in settings.eligibility))


def reads_as_rule(text: str) -> bool:
    """Whether `text` is meant as a rule, well formed or not."""
    forms = (*FORMS, r".*(?:[<>=]|\sin\s*\[).*")
    return any(re.fullmatch(form, text.strip(), re.IGNORECASE) for form in forms)


def parse_rule(text: str, use: str = "eligibility") -> Rule:
    matches = (re.fullmatch(form, text.strip(), re.IGNORECASE) for form in FORMS)
    if not (match := next(filter(None, matches), None)):
        raise SettingsError(
            f"The {use} rule {text!r} is not understood. Write one test a rule, such as "
            "'age >= 18', 'sex == f', 'ward in [a,b]', 'bmi is known' or 'first admitted'."
        )
    test, written = match["test"].lower(), match.groupdict().get("values")
    values = [written] if written else []
    if written and test == "in":
        values = re.findall(rf"{QUOTED}|[^,\s][^,]*", written)
    rule = Rule(text, unquoted(match["column"]), test, tuple(map(unquoted, values)), use)
    if test in ORDERS and not any(form.fullmatch(rule.values[0]) for form in (NUMBER, ISO_DATE)):
        raise SettingsError(
            f"The {use} rule {text!r} needs a number, or a date such as 2024-01-31, after {test}."
        )
    return rule


def eligible_ids(
    folder: Path, contents: Contents, rules: Sequence[Rule], findings: Findings
) -> tuple[pl.Series, tuple[Removed, ...]]:
    """The ids that meet every rule, and whom each removed of those that were left."""
    labels = contents.labels
    tables = [*(each.table for each in contents.sources.values()), *([labels] if labels else [])]
    ids, removed = pl.concat([table.ids.unique() for table in tables]).unique(), []
    for rule in rules:
        with findings.gathering():
            table, column = _holder(folder, rule, contents.ruling)
            table = table.take(table.ids.is_in(ids.implode()).arg_true())
            if rule.test in ("first", "last"):
                passed = extremes(rule, table, column, labels, findings)
            else:
                passed = table.ids.filter(meets(rule, table, column))
            gone = ids.filter(~ids.is_in(passed.implode()))
            removed.append(Removed(len(gone), _patients(gone, labels).n_unique()))
            ids = passed
    return ids, tuple(removed)


def unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1] if re.fullmatch(QUOTED, text) else text


def _holder(folder: Path, rule: Rule, tables: Sequence[Table]) -> tuple[Table, str]:
    found = [(table, name) for table in tables if (name := find(table.cells.columns, rule.column))]
    if not found:
        raise DataError(
            f"{folder}: no table has the column {rule.column!r} of the eligibility rule "
            f"{rule.text!r}. Correct the rule, or add the column to the labels or a table."
        )
    if len(found) > 1:
        raise DataError(
            f"{found[0][0].path} and {found[1][0].path} both have the column {rule.column!r} of "
            f"the eligibility rule {rule.text!r}. Rename or remove one."
        )
    return found[0]


def meets(rule: Rule, table: Table, column: str) -> pl.Series:
    """Null, which fails, where the cell is missing."""
    cells = table.cells[column]
    if rule.test == "known" or not cells.count():
        return cells.is_not_null()
    if rule.test in ORDERS:
        values, are_dates = table.times(column)
        bound = pl.DataFrame({column: rule.values})
        limit, is_date = Table(table.path, pl.Series(["rule"]), bound, pl.Series([0])).times(column)
        if are_dates != is_date:
            raise DataError(
                f"{table.path}, column {column!r}: it holds {'dates' if are_dates else 'numbers'}, "
                f"but the {rule.use} rule {rule.text!r} does not. Correct the rule."
            )
        ordered: pl.Series = ORDERS[rule.test](values, limit[0])
        return ordered
    words = cells.cast(pl.String).str.to_lowercase()
    equal = words.is_in([value.lower() for value in rule.values])
    if numbers := [float(value) for value in rule.values if NUMBER.fullmatch(value)]:
        pointed = words.str.replace(",", ".") if table.decimal_mark == "," else words
        equal |= pointed.cast(pl.Float64, strict=False).is_in(numbers).fill_null(False)
    return ~equal if rule.test == "!=" else equal


def extremes(
    rule: Rule, table: Table, column: str, labels: Table | None, findings: Findings
) -> pl.Series:
    rows = pl.DataFrame({"id": table.ids, "value": table.times(column)[0]}).drop_nulls()
    if not labels or not find(labels.cells.columns, "patient"):
        findings.notes.append(
            f"The labels have no 'patient' column, so the rule {rule.text!r} takes each id for "
            "another patient."
        )
    rows = rows.sort("value", "id", descending=[rule.test == "last", False])
    return rows["id"].filter(_patients(rows["id"], labels).is_first_distinct())


def _patients(ids: pl.Series, labels: Table | None) -> pl.Series:
    if not labels or not (column := find(labels.cells.columns, "patient")):
        return ids
    patients = labels.cells[column].cast(pl.String)
    return ids.replace_strict(labels.ids, patients, default=None).fill_null(ids)
