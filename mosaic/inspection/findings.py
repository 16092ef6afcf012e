"""All that `mosaic check` finds in the sites' files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from mosaic.inspection.conflicts import header_problems, try_to_agree
from mosaic.inspection.leakage import Leak
from mosaic.inspection.private import weak_guarantee
from mosaic.inspection.sites import Site, find_sites, inspect_site
from mosaic.inspection.training import study_leaks
from mosaic.inspection.units import unit_warnings
from mosaic.inspection.wording import some
from mosaic_server.agreement import Agreement
from mosaic_shared.study.settings import Settings

LISTED_LEAKS = 8


@dataclass(frozen=True)
class Findings:
    sites: list[Site]
    problems: list[str]  # each would stop a study
    warnings: list[str]
    leaks: list[Leak]
    notes: list[str]
    agreement: Agreement | None


def inspect(data: Path, settings: Settings) -> Findings:
    folders = find_sites(data)
    problems: list[str] = []
    read = (inspect_site(name, folder, settings, problems) for name, folder in folders.items())
    sites = [site for site in read if site]
    whole = not problems and data not in folders.values()
    warnings: list[str] = []
    if settings.privacy.epsilon and settings.outcome:
        # The study would go on past a clash of types, but with a worse model.
        agreement = try_to_agree(sites, settings, warnings, whole=whole)
        problems += header_problems(sites, settings, whole=whole)
        warnings = [line for line in warnings if line not in problems]
        warnings += weak_guarantee(settings.privacy, sum(len(site.ids) for site in sites))
    else:
        agreement = try_to_agree(sites, settings, problems, whole=whole)
    for name in modalities_of(sites):
        tables = {site.name: cells for site in sites if (cells := site.cells(name)) is not None}
        warnings += unit_warnings(name, tables)
    warnings += [
        f"Nothing in {name} is common enough at any site to be shared, so only its presence will "
        "count. Use broader codes, or more subjects."
        for name, vocabulary in (agreement.vocabularies if agreement else {}).items()
        if not len(vocabulary)
    ]
    notes = [*_site_notes(sites), *(agreement.notes if agreement else ())]
    return Findings(sites, problems, warnings, study_leaks(sites, settings), notes, agreement)


def modalities_of(sites: Sequence[Site]) -> list[str]:
    return sorted({name for site in sites for name in site.files.sources})


def leak_warnings(leaks: Sequence[Leak]) -> Iterator[str]:
    for modality, group in groupby(leaks, lambda leak: leak.modality):
        own = list(group)
        yield from map(str, own[:LISTED_LEAKS])
        if rest := own[LISTED_LEAKS:]:
            yield f"{modality}: so do the columns {some(repr(leak.column) for leak in rest)}."


def _site_notes(sites: Sequence[Site]) -> Iterator[str]:
    """A note that several sites share is given once."""
    holders: dict[str, list[str]] = {}
    for site in sites:
        notes = [*site.files.notes, *(site.disclosure.notes if site.disclosure else ())]
        for note in dict.fromkeys(notes):
            holders.setdefault(note, []).append(site.name)
    return (f"at {some(names)}: {note}" for note, names in holders.items())
