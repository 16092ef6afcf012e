"""A draft as commented YAML, in which any name from a user's file stays text."""

import math
import re
import shlex
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
import yaml

from mosaic.inspection.draft import Draft
from mosaic.inspection.wording import some
from mosaic_shared.study.settings import Settings

WIDTH = 96
REMARKS = {
    "modalities": "Columns that go missing together. Rename and regroup them freely; * matches "
    "any text.",
    "kinds": "Modalities that are not plain tables.",
    "exclude": "Left out. To use a column after all, delete its line here",
    "reading.id": "The columns that identify a row.",
    "reading.rename": "A site's name: the study's name. Check that each pair is one measure.",
}


def study_text(draft: Draft) -> str:
    return "\n".join(_lines(draft)) + "\n"


def _lines(draft: Draft) -> Iterator[str]:
    changed = _changed(msgspec.to_builtins(draft.settings), msgspec.to_builtins(Settings()))
    yield from _comment("A study proposed by `mosaic init`. `mosaic settings` lists every setting.")
    data = _printable(shlex.quote(str(draft.data)))
    yield f"#   mosaic check {data} --study THIS_FILE"
    yield f"#   mosaic simulate {data} --study THIS_FILE --out RUN"
    yield ""
    yield from _outcome(draft)
    if event := changed.pop("event", None):
        yield f"event: {_scalar(event)}"
    changed.pop("outcome", None)
    if "modalities" not in changed and draft.summaries:
        yield ""
        yield from _comment("Each file is a modality. To correct a kind: kinds: {NAME: text}")
        for name, summary in draft.summaries.items():
            yield from _comment(f"  {name}: {summary}")
    for key in sorted(changed, key=lambda key: key not in REMARKS):
        yield ""
        yield from _entry(draft, key, changed[key])
    if "eligibility" not in changed:
        yield from ("", "# Who takes part, such as:", '# eligibility: ["age >= 18"]')
    for warning in draft.warnings:
        yield ""
        yield from _comment(f"Warning: {warning}")


def _outcome(draft: Draft) -> Iterator[str]:
    outcome, others = draft.settings.outcome, some(draft.candidates, 12)
    if not outcome:
        yield from _comment(f"Name the column to predict. Candidates: {others or 'none found'}.")
        yield "# outcome: COLUMN"
        return
    if draft.guessed_outcome:
        yield from _comment(f"A guess: check it.{f' Other candidates: {others}.' * bool(others)}")
    yield f"outcome: {_scalar(outcome)}"


def _entry(draft: Draft, key: str, value: Any, section: str = "") -> Iterator[str]:
    indent, path = "  " * bool(section), f"{section}.{key}".lstrip(".")
    if path == "exclude":
        grouped = " and add it to a modality" if draft.settings.modalities else ""
        yield from _comment(f"{REMARKS[path]}{grouped}.")
        yield "exclude:"
        yield from (f"  - {_scalar(name)}{_aside(draft.reasons.get(name))}" for name in value)
        return
    yield from _comment(REMARKS.get(path, ""), indent)
    if not isinstance(value, Mapping):
        yield from _pair(key, value, indent)
        return
    yield f"{indent}{key}:"
    is_section = not section and isinstance(getattr(draft.settings, key), msgspec.Struct)
    for name, inner in value.items():
        if is_section:
            yield from _entry(draft, name, inner, key)
            continue
        if path == "modalities":
            yield from _comment(draft.summaries.get(name, ""), "  ")
        yield from _pair(name, inner, f"{indent}  ")


def _pair(key: str, value: Any, indent: str) -> Iterator[str]:
    line = f"{indent}{_scalar(key)}: "
    if isinstance(value, str) or not isinstance(value, Sequence):
        yield line + _scalar(value)
        return
    line += "["
    for item in map(_scalar, value):
        if len(line) + len(item) > WIDTH and not line.endswith("["):
            yield line.rstrip()
            line = f"{indent}    "
        line += f"{item}, "
    yield line.removesuffix(", ") + "]"


def _changed(values: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _changed(value, defaults[key]) if isinstance(value, dict) and defaults[key] else value
        for key, value in values.items()
        if value != defaults[key]
    }


def _scalar(value: Any) -> str:
    if not isinstance(value, str):
        return msgspec.json.encode(value).decode()
    if re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", value) and yaml.safe_load(value) == value:
        return value
    return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=math.inf).strip()


def _printable(text: str) -> str:
    """A line break would end the comment, and YAML refuses other control characters."""
    return "".join(character if character.isprintable() else "?" for character in text)


def _comment(text: str, indent: str = "") -> Iterator[str]:
    lines = textwrap.wrap(_printable(text), WIDTH, break_on_hyphens=False)
    return (f"{indent}# {line}" for line in lines)


def _aside(text: str | None) -> str:
    return f"  # {_printable(text)}" if text else ""
