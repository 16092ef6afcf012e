"""What the names of columns say: a modality's kind, a column's role, a match to a setting."""

import re
from collections.abc import Iterable, Sequence

from mosaic_client.outcomes import RESERVED
from mosaic_shared.study.settings import KindName, Settings

# The kinds with any number of rows an id, and the column that each is known by.
CONTENT: dict[KindName, str] = {"codes": "code", "text": "text", "image": "path"}
VALUES = ("value", "numeric_value")
TIME = re.compile(
    r"(?:.*[_ .-])?(?:minute|hour|day|week|month|year|dt|dttm|when)s?"
    r"|(?:minute|hour|day|time|date)s?[_ .-].*|.*(?:time|timestamp|date|offset|_at)",
    re.IGNORECASE,
)


def event_kind(columns: Sequence[str]) -> KindName | None:
    """Codes, text or image, if the columns are just those of that kind."""
    if len(columns) > 2 + len(VALUES):  # more than a content, a time and the values
        return None
    rest = {column.casefold() for column in columns if not TIME.fullmatch(column)}
    for kind, content in CONTENT.items():
        if content in rest and rest <= {content, *(VALUES if kind == "codes" else ())}:
            return kind if len(columns) - len(rest) <= 1 else None
    return None


def kind_hint(name: str, columns: Sequence[str]) -> str:
    """What to set if a table was meant as another kind; empty if nothing suggests so."""
    for kind, content in CONTENT.items():
        if column := find(columns, content):
            return (
                f"It is read as a table, as it has other columns beside {column!r}. "
                f"Set kinds={{{name}:{kind}}} if it is not one, or kinds={{{name}:table}}."
            )
    return ""


def find(columns: Iterable[str], name: str) -> str | None:
    return next((column for column in columns if column.casefold() == name.casefold()), None)


def never_features(settings: Settings) -> set[str]:
    names = (*settings.label_columns, *RESERVED, settings.prediction_time)
    return {name.casefold() for name in names}


def matching(patterns: Iterable[str], names: Iterable[str]) -> list[str]:
    """The names that fit a pattern, in any case. Only * is special: names often hold brackets."""
    folded = {pattern.strip().casefold() for pattern in patterns}
    globs = [".*".join(map(re.escape, each.split("*"))) for each in folded if "*" in each]
    glob = re.compile("|".join(globs) or "(?!)", re.DOTALL)
    return [name for name in names if name.casefold() in folded or glob.fullmatch(name.casefold())]


def not_excluded(name: str, columns: Sequence[str], exclude: Sequence[str]) -> list[str]:
    """The columns of the modality `name` that the study keeps."""
    if matching(exclude, [name]):
        return []
    parted = (pattern.partition("/") for pattern in exclude)
    own = [column for modality, _, column in parted if column and matching([modality], [name])]
    gone = set(matching([*exclude, *own], columns))
    return [column for column in columns if column not in gone]
