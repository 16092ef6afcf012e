"""From columns of text to numbers, dates and levels."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

import numpy as np
import polars as pl
from msgspec import Struct, field

from mosaic_client.tables import dates, spelling
from mosaic_client.tables.block import BLOCK_CELLS

Columns = Mapping[str, pl.Series]

LIMITS = "values with a < or > sign were read as their limit"
DATES = "dates were read as days since 1970"
COMMAS = "commas were read as decimal marks"
GROUPS = "thousands separators were removed"
SPACES = "unusual spaces or forms of a letter in levels were evened out"
MAYBE_LEVELS = ". If the column holds categories, name it in reading.categorical"


class Typed(Struct):
    """The columns that became numbers, the columns of each conversion, and the bad columns."""

    numbers: dict[str, pl.Series] = field(default_factory=dict)
    converted: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    faults: dict[str, tuple[int, str]] = field(default_factory=dict)


class Stack(Struct, frozen=True):
    """Columns laid one after another, so that one call covers any number of them."""

    names: list[str]
    cells: pl.Series
    height: int

    def column(self, cells: pl.Series, at: int) -> pl.Series:
        return cells.slice(at * self.height, self.height)

    def split(self, cells: pl.Series) -> dict[str, pl.Series]:
        return {name: self.column(cells, at) for at, name in enumerate(self.names)}

    def any(self, mask: pl.Series) -> np.ndarray:
        flat = mask.fill_null(False).to_numpy()
        return np.asarray(flat.reshape(len(self.names), self.height).any(axis=1))


def stacks(columns: Columns) -> Iterator[Stack]:
    names = list(columns)
    height = len(columns[names[0]]) if names else 0
    step = max(1, BLOCK_CELLS // max(1, height))
    for start in range(0, len(names), step):
        chosen = names[start : start + step]
        yield Stack(chosen, pl.concat([columns[name] for name in chosen], rechunk=True), height)


def type_columns(
    columns: Columns, required: Collection[str], mark: spelling.DecimalMark, order: dates.Order
) -> Typed:
    """Parse the columns that are `required` to be numbers, or whose cells are meant as such."""
    typed = Typed()
    for stack in stacks(columns):
        cells = spelling.narrow(stack.cells)
        values = spelling.parse(cells, mark)
        bad = spelling.is_bad(cells, values)
        has_text = stack.any(bad)
        doubtful = np.repeat(has_text, stack.height)
        long = pl.DataFrame({"cell": cells, "value": values}).filter(doubtful)
        owners = pl.Series("column", np.repeat(np.flatnonzero(has_text), stack.height))
        meant = spelling.meant_as_numbers(long.with_columns(owners)) if has_text.any() else set()
        has_comma = stack.any(cells.str.contains(",", literal=True) & ~bad)
        bounded = bad.arg_true()
        if meant or required:
            values = values.scatter(bounded, spelling.parse_limits(cells.gather(bounded), mark))
        has_other_text = stack.any(spelling.is_bad(cells, values))

        for at, name in enumerate(stack.names):
            if has_text[at] and at not in meant and name not in required:
                continue
            column, fault = stack.column(values, at), None
            if has_other_text[at]:
                text = stack.column(cells, at)
                if spelling.has_dates(text):
                    column, fault = dates.parse(text, order)
                    typed.converted[DATES].append(name)
                else:
                    column = spelling.parse_limits(spelling.ungroup(text, mark), mark)
                    for index in spelling.first(spelling.is_bad(text, column)):
                        fault = index, spelling.explain(text[index])
                    typed.converted[GROUPS].append(name)
                    if text.str.contains(spelling.BOUND).any():
                        typed.converted[LIMITS].append(name)
            elif has_text[at]:
                typed.converted[LIMITS].append(name)
            if has_comma[at]:
                typed.converted[COMMAS].append(name)
            if fault:
                advice = "" if name in required else MAYBE_LEVELS
                typed.faults[name] = fault[0], f"{fault[1]}{advice}."
            typed.numbers[name] = column
    return typed


def tidy_levels(columns: Columns) -> dict[str, pl.Series]:
    """Give the columns that have spaces or letters to even out, with that done."""
    changed = {}
    for stack in stacks(columns):
        if not stack.cells.str.contains("[^ -~]|  ").any():
            continue
        tidy = spelling.narrow(stack.cells).str.normalize("NFC")
        tidy = tidy.str.replace_all(r"[^\S\n]{2,}|[^\S\n ]", " ")
        for at in np.flatnonzero(stack.any(tidy != stack.cells)).tolist():
            changed[stack.names[at]] = stack.column(tidy, at)
    return changed
