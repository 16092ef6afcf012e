"""Reading and coding in which each cell stands alone.

Whether a column is read as numbers or as text can turn on one patient. So here every column is
read as text, a cell is a number if it spells one, and only the files' headers are declared.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl
from msgspec.structs import replace

from mosaic_client.coding import Coding, plain_level
from mosaic_client.cohort import Cohort, read_cohort
from mosaic_client.layout import SiteFiles, read_site, rule_columns
from mosaic_client.layout.eligibility import ORDERS, parse_rule
from mosaic_client.layout.files import read_files
from mosaic_client.layout.findings import Findings
from mosaic_client.layout.folder import is_meds
from mosaic_client.layout.names import matching
from mosaic_client.outcomes import refuse_any
from mosaic_client.tables import dates, spelling
from mosaic_client.tables.columns import GROUPS
from mosaic_shared.arrays import Array
from mosaic_shared.errors import DataError, SettingsError
from mosaic_shared.protocol.declarations import DeclaredModality, Description
from mosaic_shared.study.rows import UNKNOWN_LEVEL
from mosaic_shared.study.schema import Modality, Schema
from mosaic_shared.study.settings import Privacy, Settings

# The reader's notes on conversions that one patient's cell can switch on or off for all.
UNSTABLE = (GROUPS, "every id ends in .0")
THOUSANDS, DECIMAL_COMMA = r"^\D?\d+[.,]\d{3}[.,]\d", r"^\D?\d*,\d*(?:[eE].*)?$"


class PrivateCoding(Coding, frozen=True):
    numbers: Mapping[tuple[str, str], Array]  # what each level of a column spells, or NaN

    def recode_table(self, own: Modality, cells: Array, agreed: Modality) -> Array:
        place = {column.casefold(): index for index, column in enumerate(own.columns)}
        sources = [place[column.casefold()] for column in agreed.columns]
        recoded = cells[:, sources]
        for column, source, values in zip(agreed.columns, sources, recoded.T, strict=True):
            name, filled = own.columns[source], ~np.isnan(values)
            meaning = self.numbers[own.name, name]
            if (levels := agreed.categorical.get(column)) is not None:
                meaning = _codes(own.categorical[name], levels)
            values[filled] = meaning[values[filled].astype(int)]
        return recoded


def read_privately(folder: Path, settings: Settings) -> Cohort:
    """The first reading checks the files and finds their headers. The second takes the cells."""
    if is_meds(folder):
        raise SettingsError(
            f"privacy.epsilon applies to tables only, and {folder} is MEDS, whose columns follow "
            "from its rows. Give its features as a table."
        )
    files = read_site(folder, settings)
    _check_stable(files)
    _check_marks(folder, files, settings)
    as_text = tuple(
        Modality(name, (), dict.fromkeys(source.table.cells.columns, ()))
        for name, source in files.sources.items()
    )
    cohort = read_cohort(folder, settings, Schema(as_text))
    if cohort.classes and settings.family != "multiclass":
        raise SettingsError(
            "With privacy.epsilon, an outcome of text needs family=multiclass or event_level=LEVEL."
        )
    numbers = {
        (modality.name, column): _numbers(levels, settings.reading.dates)
        for modality in cohort.schema.modalities
        for column, levels in modality.categorical.items()
    }
    notes = tuple(dict.fromkeys((*files.notes, *cohort.notes)))
    return replace(cohort, coding=PrivateCoding(cohort.schema, {}, numbers), notes=notes)


def _check_stable(files: SiteFiles) -> None:
    if wide := [name for name, source in files.sources.items() if source.kind != "table"]:
        raise SettingsError(
            f"privacy.epsilon applies to tables only, and {wide[0]!r} is not one. Leave it out "
            f"with exclude=[{','.join(wide)}], or give its features as a table."
        )
    for note in files.notes:
        if any(conversion in note for conversion in UNSTABLE):
            raise DataError(
                f"{note} With privacy.epsilon that is not done, as it depends on the other rows. "
                "Write these cells plainly."
            )


def _check_marks(folder: Path, files: SiteFiles, settings: Settings) -> None:
    """Labels and rules are read by their file's decimal mark, which one cell can decide."""
    tables = [files.labels] if files.labels else []
    if ruled := rule_columns(settings):
        tables += read_files(folder, settings, None, ruled, Findings(), scoring=False).ruling
    rules = map(parse_rule, settings.eligibility)
    equated = [rule.column for rule in rules if rule.values and rule.test not in ORDERS]
    problem = "with privacy.epsilon, write this number with a decimal point and no other mark."
    for table in tables:
        for pattern, names in (
            (THOUSANDS, [*settings.label_columns, *ruled]),
            (DECIMAL_COMMA, equated),
        ):
            for column in matching(names, table.cells.columns):
                marked = spelling.narrow(table.cells[column]).str.contains(pattern)
                refuse_any(table, column, marked.fill_null(False).to_numpy(), problem)


def _numbers(levels: tuple[str, ...], order: dates.Order) -> Array:
    """As the ordinary reader gives them. A date whose order is open has no value."""
    cells = spelling.narrow(pl.Series(levels, dtype=pl.String))
    values = spelling.parse_limits(cells, ".")
    if values.has_nulls():
        values = values.fill_null(spelling.parse_limits(cells, ","))
    if values.has_nulls() and (dated := cells.str.contains(spelling.DATE)).any():
        cells = cells.set(~dated, None)
        days, others = dates.parse(cells, order or "dmy")[0], dates.parse(cells, order or "mdy")[0]
        days = days.fill_null(others).set((days != others).fill_null(False), None)
        values = values.fill_null(days)
    numbers = values.to_numpy()
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _codes(cells: tuple[str, ...], levels: tuple[str, ...]) -> Array:
    places = {plain_level(level): place for place, level in enumerate(levels)}
    return np.array([places.get(plain_level(cell), UNKNOWN_LEVEL) for cell in cells], dtype=float)


def headers(schema: Schema, limits: Privacy) -> Description:
    modalities = tuple(
        DeclaredModality(m.name, (), {}, tuple(sorted(m.columns))) for m in schema.modalities
    )
    return Description(modalities, (), None, None, 1, limits.min_sites)
