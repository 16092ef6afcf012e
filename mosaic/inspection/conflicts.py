"""What the coordinator would refuse in the sites' declarations."""

from collections.abc import Iterator, Sequence

import polars as pl

from mosaic.inspection.sites import Site, listed_in
from mosaic_server.agreement import Agreement, agree, agree_on_headers, column_conflicts
from mosaic_shared.protocol.declarations import DeclaredModality, Description
from mosaic_shared.study.settings import Settings


def try_to_agree(
    sites: Sequence[Site], settings: Settings, problems: list[str], *, whole: bool
) -> Agreement | None:
    """`whole` says that these are all the study's sites, and that all their files were read."""
    declared = {site.name: site.disclosure.description() for site in sites if site.disclosure}
    if whole and len(declared) == len(sites):
        with listed_in(problems):
            return agree(declared, settings)
        return None
    problems += column_conflicts({site.name: _columns_of(site) for site in sites})
    problems += _kind_conflicts(sites)
    refusals: list[str] = []
    if any(each.family for each in declared.values()):
        with listed_in(refusals):
            agree(declared, settings)
    # The other refusals may be only for want of the sites and files that are not here.
    problems += [line for line in refusals if repr(settings.outcome) in line]
    return None


def header_problems(sites: Sequence[Site], settings: Settings, *, whole: bool) -> list[str]:
    """What would stop a study under differential privacy, where sites declare only names."""
    problems: list[str] = []
    declared = {site.name: site.headers for site in sites if site.headers}
    with listed_in(problems):
        if whole and len(declared) == len(sites):
            agree_on_headers(declared, settings)
        else:
            problems += column_conflicts(declared)
    return problems


def _columns_of(site: Site) -> Description:
    """A declaration that needs no outcome. Only whether a column has levels matters here."""
    modalities = []
    for name in site.files.sources:
        if (cells := site.cells(name)) is None:
            continue
        kinds = {c.name: c.dtype for c in cells.iter_columns() if c.null_count() < len(c)}
        numeric = tuple(column for column, kind in kinds.items() if kind != pl.String)
        text = {column: ("",) for column, kind in kinds.items() if kind == pl.String}
        empty = tuple(column for column in cells.columns if column not in kinds)
        modalities.append(DeclaredModality(name, numeric, dict(text), empty))
    return Description(tuple(modalities), (), None, None, 1, 1, ())


def _kind_conflicts(sites: Sequence[Site]) -> Iterator[str]:
    for name in sorted({name for site in sites for name in site.files.sources}):
        kinds = {s.files.sources[name].kind: s.name for s in sites if name in s.files.sources}
        if len(kinds) > 1:
            found = " and ".join(f"{kind} at {site}" for kind, site in kinds.items())
            yield f"{name}: its kind is {found}. Give it the same columns, or set it in `kinds`."
