"""The sites' tables by modality, and the `reading` under which their columns have one name."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from mosaic.inspection import naming
from mosaic.inspection.id_column import find_id
from mosaic_client.layout import is_meds, table_files
from mosaic_client.layout.folder import LABELS
from mosaic_client.layout.names import event_kind, find
from mosaic_client.tables import read_header
from mosaic_shared.errors import MosaicError
from mosaic_shared.study.settings import Reading

WIDE_TABLE = ""  # no file has this name, and sites call their wide tables what they like


@dataclass(frozen=True)
class Header:
    path: Path
    names: list[str]


def survey_headers(
    folders: Mapping[str, Path], reading: Reading
) -> tuple[Reading, dict[str, list[Header]]]:
    """A file that cannot be read is passed over."""
    sites = []
    for folder in folders.values():
        with suppress(MosaicError, OSError):
            sites += [] if is_meds(folder) else [table_files(folder)]
    for files in sites:
        for name in sorted(files, key=lambda name: name != LABELS):
            if not _header(files[name], reading) and (found := find_id(files[name], reading)):
                reading = replace(reading, id=(*reading.id, found))
    tables = _tables(sites, reading)
    renamed = {n: new for n, new in _patient_column(tables).items() if not find(reading.id, n)}
    for name, headers in tables.items():
        elsewhere = (c for other in tables.keys() - {name} for h in tables[other] for c in h.names)
        renamed = naming.renamings([header.names for header in headers], elsewhere) | renamed
    if not renamed:
        return reading, tables
    reading = replace(reading, rename=renamed | reading.rename)
    return reading, _tables(sites, reading)


def _header(path: Path, reading: Reading) -> Header | None:
    with suppress(MosaicError):
        return Header(path, read_header(path, reading))
    return None


def _tables(sites: list[dict[str, Path]], reading: Reading) -> dict[str, list[Header]]:
    read = [{name: _header(path, reading) for name, path in files.items()} for files in sites]
    only = [_only_table(site) for site in read]
    is_wide = all(name or not any(site.values()) for name, site in zip(only, read, strict=True))
    tables = defaultdict(list)
    for site, wide in zip(read, only, strict=True):
        for name, header in site.items():
            if header:
                tables[WIDE_TABLE if is_wide and name == wide else name].append(header)
    return dict(tables)


def _only_table(site: dict[str, Header | None]) -> str | None:
    """Beside labels and other modalities, a single table is just one modality more."""
    tables = [n for n, h in site.items() if n != LABELS and not (h and event_kind(h.names))]
    return tables[0] if len(tables) == 1 and (LABELS not in site or len(site) == 2) else None


def _patient_column(tables: dict[str, list[Header]]) -> dict[str, str]:
    """Beside the id of a stay, the patient's number keeps their stays on one side of the split."""
    renamed: dict[str, str] = {}
    for header in tables.get(LABELS) or tables.get(WIDE_TABLE, []):
        names = [name for name in header.names if naming.PATIENT.fullmatch(naming.words(name))]
        if len(names) == 1 and not find(header.names, "patient"):
            renamed[names[0]] = "patient"
    # In a modality's file the new name would be refused.
    features = [
        h for name, each in tables.items() if name not in (LABELS, WIDE_TABLE) for h in each
    ]
    return {} if any(find(h.names, name) for h in features for name in renamed) else renamed
