"""Figures by site, as tables that fit the screen however many sites there are."""

import re
from collections.abc import Sequence

from rich import box
from rich.cells import cell_len
from rich.table import Table

from mosaic.display import out, plain

GAP = 2
LABEL_WIDTH = 30
SITE_WIDTH = 20

Row = tuple[str, list[str]]  # a label, then a cell for all sites together and one for each site


def show_by_site(title: str, sites: Sequence[str], rows: Sequence[Row]) -> None:
    """A column a site if they fit; otherwise numbered totals, then a row a site."""
    if len(sites) == 1:
        _print([[title, sites[0]], *([label, cells[0]] for label, cells in rows)])
        return
    body = [[label, *cells] for label, cells in rows]
    for headings in (sites, [re.sub(r"(?<=[_ -])(?=.{4})", "\n", site) for site in sites]):
        lines = [[title, "All", *headings], *body]
        labels, *widths = _widths(lines)
        if min(labels, LABEL_WIDTH) + sum(widths) + GAP * len(widths) <= out.width:
            _print(lines)
            return
    numbered = [[f"{n}. {label}", cells[0]] for n, (label, cells) in enumerate(rows, 1)]
    _print([[title, "All"], *numbered])
    columns = [[f"{n}.", *cells[1:]] for n, (_, cells) in enumerate(rows, 1)]
    room = out.width - min(max(map(cell_len, ("Site", *sites))), SITE_WIDTH)
    while columns:
        part: list[list[str]] = []
        used = 0
        while columns and ((used := used + GAP + max(map(len, columns[0]))) <= room or not part):
            part.append(columns.pop(0))
        _print(list(zip(("Site", *sites), *part, strict=True)))


def _widths(lines: Sequence[Sequence[str]]) -> list[int]:
    return [
        max(cell_len(part) for cell in column for part in cell.split("\n"))
        for column in zip(*lines, strict=True)
    ]


def _print(lines: Sequence[Sequence[str]]) -> None:
    (title, *headings), *body = lines
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    table.add_column(plain(title), overflow="fold")
    for heading in headings:
        table.add_column(plain(heading), justify="right", no_wrap=True)
    for line in body:
        table.add_row(*map(plain, line))
    out.line()
    out.print(table)
