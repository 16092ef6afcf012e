"""The outcome that a draft proposes, and the other candidates."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl
from msgspec.structs import replace

from mosaic.inspection import naming
from mosaic.inspection.draft import Draft
from mosaic_client.layout.folder import is_meds
from mosaic_client.layout.names import find, never_features
from mosaic_shared.errors import DataError


def choose_outcome(draft: Draft, cells: pl.DataFrame, *, are_labels: bool) -> None:
    settings = draft.settings
    reserved = never_features(settings)
    names = [name for name in cells.columns if name.casefold() not in reserved]
    ranks = {name: rank for name in names if (rank := naming.outcome_rank(name)) is not None}
    likely = sorted(ranks, key=lambda name: (ranks[name], cells[name].drop_nulls().n_unique() != 2))
    if are_labels:
        draft.candidates = [*likely, *(name for name in names if name not in ranks)]
    else:
        binary = (c.name for c in cells[names].iter_columns() if c.drop_nulls().n_unique() == 2)
        draft.candidates = likely or [*binary][::-1]
    for name in settings.label_columns:
        if cells.width and not find(cells.columns, name):
            listed = ", ".join(draft.candidates[:12]) or "none found"
            raise DataError(f"No site's labels have the column {name!r}. Candidates: {listed}.")
    if settings.outcome:
        return
    timed = [name for name in names if naming.words(name) in ("time", "futime", "duration")]
    pair = naming.survival_pair(names if are_labels else [*likely, *timed])
    if settings.event:
        times = [name for name in draft.candidates + timed if naming.has_word(name, naming.TIMES)]
        settings = replace(settings, outcome=next(iter(times), ""))
    elif pair and set(likely) <= set(pair) and _is_survival(cells, *pair):
        settings = replace(settings, outcome=pair[0], event=pair[1])
    elif likely or (are_labels and len(names) == 1):
        settings = replace(settings, outcome=draft.candidates[0])
    draft.settings, draft.guessed_outcome = settings, bool(settings.outcome)
    draft.candidates = [name for name in draft.candidates if name not in settings.label_columns]


def choose_task(draft: Draft, folders: Iterable[Path]) -> None:
    """MEDS has a file of labels for each outcome."""
    paths = (path for each in folders if is_meds(each) for path in each.glob("labels/[!.]*"))
    tasks = sorted({path.stem for path in paths if path.is_dir() or path.suffix == ".parquet"})
    if tasks and not draft.settings.outcome:
        draft.settings = replace(draft.settings, outcome=tasks[0])
        draft.guessed_outcome, draft.candidates = True, tasks[1:]


def _is_survival(cells: pl.DataFrame, time: str, event: str) -> bool:
    return cells[event].drop_nulls().n_unique() == 2 < cells[time].drop_nulls().n_unique()
