"""From the headers alone: which columns of which file form each modality, and the labels."""

from collections import Counter
from pathlib import Path

from msgspec import Struct

from mosaic_client.layout.findings import Findings, listed
from mosaic_client.layout.folder import LABELS
from mosaic_client.layout.names import event_kind, find, matching, never_features, not_excluded
from mosaic_client.outcomes import RESERVED
from mosaic_shared.study.schema import Schema
from mosaic_shared.study.settings import Settings

# The modality of a site's only table. Sites name that file as they like, so its name cannot serve.
FEATURES = "features"


class Columns(Struct, frozen=True):
    path: Path
    names: list[str]


class Plan(Struct, frozen=True):
    modalities: dict[str, Columns]
    labels: Columns | None  # also where the prediction times are, if anywhere
    labelled: bool  # whether those columns are meant to hold the outcome


def plan_site(
    headers: dict[str, Columns], settings: Settings, known: Schema | None, findings: Findings
) -> Plan:
    files = dict(headers)
    labels = files.pop(LABELS, None)
    if settings.modalities:
        name = _wide_table(files, settings)
    else:
        name = _only_table(files, settings, known, has_labels=labels is not None)
    if name is None:
        return Plan(files, labels, labelled=labels is not None)

    table, reserved = files.pop(name), never_features(settings)
    features = [column for column in table.names if column.casefold() not in reserved]
    if settings.modalities:
        groups = _groups(table, features, settings, findings)
    else:
        groups = {FEATURES: features}
        if not known:
            findings.notes.append(
                f"{table.path} is read as one modality, {FEATURES!r}. Any other outcome in it is "
                "then a feature: list it in exclude. `mosaic init` proposes groups of columns."
            )
    for group, columns in groups.items():
        if group in files:
            findings.problems.append(
                f"{files[group].path} and columns of {table.path} are both the modality "
                f"{group!r}. Rename the file, or the modality."
            )
        files[group] = Columns(table.path, columns)
    if not known:
        findings.notes += _left_over(table, features, groups, files, settings)
    if labels:
        # Two splits or outcomes could disagree, and only one would be used.
        findings.problems += [
            f"{table.path}, column {column!r}: this is never a feature. "
            f"Keep it in {labels.path.name} only, or remove that file."
            for column in table.names
            if column.casefold() in reserved and not known
        ]
        return Plan(files, labels, labelled=True)
    used = {column for columns in groups.values() for column in columns}
    rest = Columns(table.path, [column for column in table.names if column not in used])
    return Plan(files, rest, any(find(rest.names, n) for n in (settings.outcome, *RESERVED)))


def _wide_table(files: dict[str, Columns], settings: Settings) -> str | None:
    """The file that `modalities` describes: the one with the outcome, or most of its columns."""
    patterns = [pattern for columns in settings.modalities.values() for pattern in columns]
    fit = {
        name: (find(file.names, settings.outcome) is not None, len(matching(patterns, file.names)))
        for name, file in files.items()
        if not event_kind(file.names)
    }
    return max((name for name in fit if any(fit[name])), key=fit.__getitem__, default=None)


def _only_table(
    files: dict[str, Columns], settings: Settings, known: Schema | None, *, has_labels: bool
) -> str | None:
    """The file that is both the labels and a modality, where the study names no modalities."""
    tables = [name for name, file in files.items() if not event_kind(file.names)]
    if known:
        if FEATURES not in known.names:
            return None
        others = [name for name in files if name not in known.names]
        others = [name for name in others if name in tables] or others
        return FEATURES if FEATURES in files else others[0] if len(others) == 1 else None
    if has_labels or len(tables) != 1 or not find(files[tables[0]].names, settings.outcome):
        return None
    return tables[0]


def _groups(
    table: Columns, features: list[str], settings: Settings, findings: Findings
) -> dict[str, list[str]]:
    """A column named in full is not also taken by another modality's *."""
    present, reserved = {column.casefold() for column in table.names}, never_features(settings)
    named = {name.strip().casefold() for names in settings.modalities.values() for name in names}
    free = [column for column in features if column.casefold() not in named]
    groups = {}
    for name, patterns in settings.modalities.items():
        exact = [pattern.strip() for pattern in patterns if "*" not in pattern]
        findings.problems += [
            f"{table.path}, column {column!r}: this is never a feature. "
            f"Remove it from modalities.{name}."
            for column in exact
            if column.casefold() in reserved
        ]
        if not (columns := [*matching(exact, features), *matching(patterns, free)]):
            continue
        groups[name.casefold()] = columns
        needed = not_excluded(name, exact, settings.exclude)
        if absent := [column for column in needed if column.casefold() not in present]:
            findings.problems.append(
                f"{table.path} lacks the columns {listed(absent)} of modalities.{name}. "
                "Rename or add them; a column that was not recorded may be empty."
            )
    uses = Counter(column for columns in groups.values() for column in columns)
    if twice := [column for column, count in uses.items() if count > 1]:
        findings.problems.append(
            f"{table.path}: the columns {listed(twice)} are in more than one of `modalities`. "
            "Keep each in one."
        )
    return groups


def _left_over(
    table: Columns,
    features: list[str],
    groups: dict[str, list[str]],
    modalities: dict[str, Columns],
    settings: Settings,
) -> list[str]:
    notes = [
        f"{table.path} has no column of modalities.{name}, so nobody here has that modality."
        for name in settings.modalities
        if name.casefold() not in modalities
    ]
    placed = {
        c for columns in (*groups.values(), matching(settings.exclude, features)) for c in columns
    }
    if unused := [column for column in features if column not in placed]:
        notes.append(
            f"{table.path}: the columns {listed(unused)} are in no modality, so they are not "
            "features. Add them to `modalities`, or to `exclude`."
        )
    return notes
