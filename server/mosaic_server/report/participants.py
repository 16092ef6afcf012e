"""Who took part: Table 1 as counts, and the commonest patterns at each site."""

from collections import Counter
from string import ascii_uppercase
from typing import TYPE_CHECKING

from msgspec import Struct

from mosaic_shared.report.formats import count, percent

if TYPE_CHECKING:
    from mosaic_server.results import Results

PLOTTED_PATTERNS = 12


class Part(Struct, frozen=True):
    """A count as it may be shown: one under `min_count` loses its share too."""

    rows: int | str
    share: float | None

    @classmethod
    def of(cls, share: float, whole: float, least: int) -> "Part":
        rows = round(share * whole)
        return cls(f"<{least}", None) if 0 < rows < least else cls(rows, share)

    def __str__(self) -> str:
        if isinstance(self.rows, str) or self.share is None or not self.rows:
            return str(self.rows)
        return f"{count(self.rows)} ({percent(self.share)})"


class Column(Struct, frozen=True):
    name: str
    missing: Part
    quartiles: tuple[float, float, float] | None
    levels: dict[str, Part]


class Described(Struct, frozen=True):
    name: str
    present: Part
    columns: list[Column]  # none for a modality that is reduced to components


def described(results: "Results") -> list[Described]:
    least, rows = results.min_count, results.training_rows
    modalities = {
        name: Described(name, Part.of(share, rows, least), [])
        for name, share in results.presence.items()
    }
    for each in results.table_one:
        having = rows * results.presence[each.modality]
        filled = having * (1 - each.missing)
        levels = {name: Part.of(share, filled, least) for name, share in each.levels.items()}
        if round(filled) < least:
            levels = {}
        quartiles = each.quartiles if round(filled) >= least else None
        column = Column(each.column, Part.of(each.missing, having, least), quartiles, levels)
        modalities[each.modality].columns.append(column)
    return list(modalities.values())


class PatternGrid(Struct, frozen=True):
    patterns: dict[str, str]  # the commonest, by letter
    totals: list[int]
    sites: dict[str, list[int]]  # the rows in each of `patterns`, then in all others
    others: int  # how many more patterns the sites named


def pattern_grid(results: "Results") -> PatternGrid:
    totals: Counter[str] = Counter()
    for counts in results.patterns_by_site.values():
        totals.update(counts)
    names = [name for name, _ in totals.most_common(PLOTTED_PATTERNS)]
    sites = {}
    for site, counts in results.patterns_by_site.items():
        listed = [counts.get(name, 0) for name in names]
        sites[site] = [*listed, sum(counts.values()) - sum(listed)]
    letters = dict(zip(ascii_uppercase, names, strict=False))
    return PatternGrid(letters, [totals[name] for name in names], sites, len(totals) - len(names))
