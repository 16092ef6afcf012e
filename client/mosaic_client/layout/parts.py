"""One modality's kind, and the role of each of its columns."""

from pathlib import Path

from msgspec import Struct

from mosaic_client.layout import names
from mosaic_client.layout.findings import Findings, listed
from mosaic_client.layout.plan import Columns
from mosaic_shared.errors import DataError
from mosaic_shared.study.schema import Modality
from mosaic_shared.study.settings import KindName, Settings


class Part(Struct, frozen=True):
    """For codes, text and images, `columns` is the content and then any value."""

    name: str
    path: Path
    kind: KindName | None  # None: table or wide, as its cells turn out
    columns: tuple[str, ...]
    time: str | None = None
    numbers: tuple[str, ...] = ()  # columns that must be read as numbers
    text: tuple[str, ...] = ()  # and as text


def part_of(
    name: str,
    file: Columns,
    settings: Settings,
    known: Modality | None,
    findings: Findings,
    *,
    timed: bool,
) -> Part | None:
    """None if the study excludes it. `timed`: whether the site has prediction times."""
    if known and known.kind == "table":
        return _known_table(name, file, known)
    kept = names.not_excluded(name, file.names, settings.exclude)
    given = {key.casefold(): kind for key, kind in settings.kinds.items()}.get(name)
    kind = known.kind if known else given or names.event_kind(file.names) or names.event_kind(kept)
    if not kept:
        return None
    reserved = names.never_features(settings)
    if not known:
        findings.problems += [
            f"{file.path}, column {column!r}: this is never a feature. Keep it in labels.csv only."
            for column in kept
            if column.casefold() in reserved
        ]
    kept = [column for column in kept if column.casefold() not in reserved]
    if kind and kind in names.CONTENT:
        return _events(name, file, kept, kind, findings, timed=timed)
    # A model's wide file may have gained columns of text, which are left out later.
    numbers = tuple(kept) if kind == "wide" and not known else ()
    return Part(name, file.path, kind, tuple(kept), numbers=numbers)


def _known_table(name: str, file: Columns, known: Modality) -> Part:
    present = {column.casefold(): column for column in file.names}
    if absent := [column for column in known.columns if column.casefold() not in present]:
        raise DataError(
            f"{file.path} lacks the columns {listed(absent)}, which the model needs. "
            "Rename or add them; a column that was not recorded may be empty."
        )
    columns = tuple(present[column.casefold()] for column in known.columns)
    return Part(name, file.path, "table", columns, None, known.numeric, tuple(known.categorical))


def _events(
    name: str, file: Columns, kept: list[str], kind: KindName, findings: Findings, *, timed: bool
) -> Part | None:
    wanted = names.CONTENT[kind]
    content = names.find(file.names, wanted)
    if content and content not in kept:
        return None
    values = names.matching(names.VALUES, kept)[:1] if kind == "codes" else []
    others = [c for c in kept if c not in values and not names.TIME.fullmatch(c)]
    if not content and len(sole := others or kept) == 1:
        content = sole[0]
    if not content:
        raise DataError(
            f"{file.path} has no column {wanted!r}, which the {kind} modality {name!r} needs. "
            f"Rename the column, or set reading.rename={{COLUMN:{wanted}}}."
        )
    time = _time_column(file, kept, content)
    if unused := [column for column in kept if column not in (content, time, *values)]:
        if timed and not time:
            raise DataError(
                f"{file.path}: none of the columns {listed(unused)} is named as a time, so rows "
                "after the prediction time would be used. Set reading.rename={COLUMN:time}, or "
                "list them in exclude if the rows have no time."
            )
        findings.notes.append(
            f"{file.path} is read as {kind}, so the columns {listed(unused)} are not used."
        )
    columns = (content, *values)
    return Part(name, file.path, kind, columns, time, text=(*columns, *([time] if time else [])))


def _time_column(file: Columns, kept: list[str], content: str) -> str | None:
    """Excluding the only time column does not let later events in."""
    times = [c for c in file.names if c != content and names.TIME.fullmatch(c)]
    times = [column for column in times if column in kept] or times
    times = names.matching(["time"], times) or times
    if len(times) > 1:
        raise DataError(
            f"{file.path}: any of the columns {listed(times)} could be the time. "
            "Name one 'time', or list the others in exclude."
        )
    return times[0] if times else None
