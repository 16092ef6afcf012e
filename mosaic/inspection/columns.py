"""What a column's cells suggest: a feature, free text, images, or something to leave out."""

import re

import polars as pl

from mosaic.inspection import naming
from mosaic_client.layout.limits import GREATEST_LEVELS
from mosaic_shared.study.settings import KindName

SAMPLE = 30
NUMBER = re.compile(r"[<>≤≥=\s]*[+−-]?[\d.,]+(?:[eE][+-]?\d+)?")
DATE = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4}(?:[T ].*)?")
IMAGE = re.compile(r".+\.(?:png|jpe?g|dcm|dicom)", re.IGNORECASE)


def holds_numbers(cells: pl.Series) -> bool:
    return cells.dtype != pl.String or _mostly(cells, NUMBER)


def content_kind(cells: pl.Series) -> KindName | None:
    """Text or image, for a column that is a modality of its own."""
    if holds_numbers(cells):
        return None
    if _mostly(cells, IMAGE):
        return "image"
    filled = cells.drop_nulls()
    length = filled.str.count_matches(r"\S+").sum() / max(len(filled), 1)
    varied = filled.n_unique() > min(GREATEST_LEVELS, max(len(filled) / 4, SAMPLE / 2))
    return "text" if length >= 4 and varied else None


def reason_to_exclude(cells: pl.Series, *, in_panel: bool) -> str | None:
    """In a panel of thousands of numbers, a constant column does no harm and names mean nothing."""
    if in_panel and not cells.name.casefold().endswith("id") and holds_numbers(cells):
        return None
    name, filled = cells.name, cells.drop_nulls()
    distinct = filled.n_unique()
    if not distinct:
        return "empty"
    # One value and gaps may be a box that is ticked or left blank.
    if distinct == 1 and len(filled) == len(cells) > 1:
        return "the same for everybody"
    if naming.words(name) in ("site", "hospital", "centre", "center", "site_id", "hospital_id"):
        return "names the site, which calibration already allows for"
    unique = len(filled) >= SAMPLE / 2 and distinct > 0.9 * len(filled)
    named = naming.has_word(name, naming.IDENTIFIERS) and distinct > len(filled) / 4
    if named or naming.has_word(name, naming.PERSONAL) or (unique and _counts_rows(filled)):
        return "looks like an identifier"
    if cells.dtype == pl.String and _mostly(cells, DATE):
        return "dates; an age or a number of days would carry over to new patients"
    if holds_numbers(cells) or content_kind(cells):
        return None
    if unique:
        return "looks like an identifier"
    return f"over {GREATEST_LEVELS} different texts" if distinct > GREATEST_LEVELS else None


def _counts_rows(filled: pl.Series) -> bool:
    steps = filled.cast(pl.Float64, strict=False).diff()
    return (steps == 1).sum() > 0.9 * len(filled)


def _mostly(cells: pl.Series, form: re.Pattern[str]) -> bool:
    sample = cells.drop_nulls().head(SAMPLE).to_list()
    return sum(form.fullmatch(str(cell)) is not None for cell in sample) > len(sample) / 2
