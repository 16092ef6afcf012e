"""One schema and one kind of outcome, from what each site declares."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from msgspec import Struct

from mosaic_shared.arrays import Mask
from mosaic_shared.errors import LISTED, DataError, SettingsError, listed
from mosaic_shared.method.projection import Vocabulary
from mosaic_shared.protocol.declarations import DeclaredModality, Description
from mosaic_shared.study.schema import Modality, Schema
from mosaic_shared.study.settings import FamilyName, KindName, Settings, names


class Agreement(Struct, frozen=True):
    schema: Schema
    vocabularies: dict[str, Vocabulary]  # of the modalities that are to be projected
    patterns: Mask
    family: FamilyName
    event_level: str | None
    classes: tuple[str, ...]
    min_count: int  # the strictest site's
    sole_holders: dict[str, str]  # what only one site adds rows to, with that site
    notes: list[str]


def agree(descriptions: dict[str, Description], settings: Settings) -> Agreement:
    holders = _holders(descriptions)
    classes = tuple(sorted({name for each in descriptions.values() for name in each.classes}))
    notes: list[str] = []
    conflicts: list[str] = []
    merged = [_merge(name, holders[name], notes, conflicts) for name in sorted(holders)]
    with _listed_in(conflicts):
        family, event_level = _outcome(descriptions, settings)
        _check_family(family, classes, settings)
    with _listed_in(conflicts):
        _check_enough_sites(descriptions)
    try:
        _check_names(holders, settings)
    except SettingsError as error:
        raise SettingsError("\n".join([str(error), *conflicts])) from None
    if conflicts:
        raise DataError("\n".join(conflicts))
    patterns = sorted({pattern for each in descriptions.values() for pattern in each.patterns})
    seen = set().union(*patterns)
    schema = Schema(tuple(modality for modality in merged if modality.name in seen))
    vocabularies = {
        m.name: _vocabulary(m, holders[m.name]) for m in schema.modalities if m.projected
    }
    flags = np.array([[name in pattern for name in schema.names] for pattern in patterns])
    adding = {
        name: [site for site, each in descriptions.items() if any(name in p for p in each.patterns)]
        for name in schema.names
    }
    sole_holders = {name: sites[0] for name, sites in adding.items() if len(sites) == 1}
    if len(labelled := [site for site, each in descriptions.items() if each.family]) == 1:
        sole_holders["the labels"] = labelled[0]
    min_count = max(each.min_count for each in descriptions.values())
    return Agreement(
        schema, vocabularies, flags, family, event_level, classes, min_count, sole_holders, notes
    )


def agree_on_headers(descriptions: dict[str, Description], settings: Settings) -> Schema:
    """Under differential privacy, sites declare only names. All columns are listed as numbers."""
    if conflicts := column_conflicts(descriptions):
        raise DataError("\n".join(conflicts))
    if settings.encoder == "neural":
        from mosaic_server.private.neural import check_trainable  # only this pays for PyTorch

        check_trainable(settings)
    holders = _holders(descriptions)
    _check_names(holders, settings)
    columns = {name: next(iter(sites.values())).columns for name, sites in sorted(holders.items())}
    known = {c.casefold() for each in (*columns.values(), settings.label_columns) for c in each}
    for column in (*settings.privacy.bounds, *settings.privacy.levels):
        if not any(names(column, each) for each in known):
            raise SettingsError(
                f"privacy.bounds or privacy.levels names {column!r}, which no file has."
            )
    return Schema(tuple(Modality(name, each, {}) for name, each in columns.items() if each))


def names_only(description: Description) -> bool:
    """Whether it is what a site declares under differential privacy."""
    typed = any(each.numeric or each.categorical for each in description.modalities)
    return description.min_count == 1 and not (typed or description.patterns or description.family)


def column_conflicts(descriptions: dict[str, Description]) -> list[str]:
    conflicts: list[str] = []
    for name, sites in sorted(_holders(descriptions).items()):
        _merge(name, sites, [], conflicts)
    return conflicts


@contextmanager
def _listed_in(conflicts: list[str]) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        conflicts.append(str(error))


def _holders(descriptions: dict[str, Description]) -> dict[str, dict[str, DeclaredModality]]:
    holders: dict[str, dict[str, DeclaredModality]] = defaultdict(dict)
    for site, description in descriptions.items():
        for declared in description.modalities:
            holders[declared.name][site] = declared
    return holders


def _merge(
    name: str, holders: dict[str, DeclaredModality], notes: list[str], conflicts: list[str]
) -> Modality:
    kind = _common_kind(name, holders, conflicts)
    if kind not in ("table", "wide") or any(each.kind != kind for each in holders.values()):
        return Modality(name, (), {}, kind)
    columns = {site: {c.casefold() for c in each.columns} for site, each in holders.items()}
    kinds = {site: each.kinds() for site, each in holders.items()}
    spellings = sorted({column for each in holders.values() for column in each.columns})
    numeric: list[str] = []
    unused: list[str] = []
    categorical, earlier = {}, len(conflicts)
    for key, column in sorted({column.casefold(): column for column in spellings}.items()):
        if lacking := [site for site in holders if key not in columns[site]]:
            having = next(site for site in holders if site not in lacking)
            conflicts.append(
                f"{name}.csv at {', '.join(lacking)} lacks the column {column!r}, which {having} "
                "has. Use one name at every site, or add the column, empty if it is not recorded."
            )
        numbers_at = [site for site in holders if kinds[site].get(key, ()) is None]
        levels_at = {site: levels for site in holders if (levels := kinds[site].get(key))}
        if numbers_at and levels_at:
            conflicts.append(
                f"{name}.csv, column {column!r}: it holds numbers at {', '.join(numbers_at)} and "
                f"text at {', '.join(levels_at)}. Code it alike everywhere, or set "
                f"reading.categorical=[{column}]."
            )
        if levels_at:
            categorical[column] = tuple(sorted(set().union(*levels_at.values())))
        else:
            (numeric if numbers_at else unused).append(column)
    if unused:
        notes.append(f"No site has usable training values in {name}.csv for: {listed(unused)}.")
    if len(conflicts) > earlier + LISTED:
        conflicts[earlier + LISTED :] = [f"{name}.csv has more such columns."]
    return Modality(name, tuple(numeric), categorical, kind)


def _common_kind(name: str, holders: dict[str, DeclaredModality], conflicts: list[str]) -> KindName:
    (first, one), *others = holders.items()
    for site, other in others:
        if other.kind != one.kind:
            conflicts.append(
                f"{name} is read as {one.kind} at {first} and as {other.kind} at {site}. Give it "
                f"the same columns everywhere, or set kinds.{name}=KIND."
            )
        elif other.encoder != one.encoder:
            conflicts.append(
                f"{name}: {first} and {site} hold different pretrained weights. Have both run "
                "`mosaic fetch` again, and compare the digests that it prints."
            )
    return one.kind


def _vocabulary(modality: Modality, holders: dict[str, DeclaredModality]) -> Vocabulary:
    """Whatever passes the limits at any one site."""
    terms = sorted(set().union(*(each.terms for each in holders.values())))
    measures = modality.numeric or sorted(set().union(*(each.numeric for each in holders.values())))
    return Vocabulary(tuple(terms), tuple(measures), next(iter(holders.values())).encoder)


def _check_enough_sites(descriptions: dict[str, Description]) -> None:
    """A site on the roster that adds no rows hides nobody."""
    adding = sum(bool(each.patterns) for each in descriptions.values())
    for site, description in descriptions.items():
        if description.min_sites > adding:
            raise DataError(
                f"Site {site!r} requires at least {description.min_sites} sites that add rows "
                "(rule: min_sites), and some on the roster have too few. Add sites."
            )


def _check_names(holders: dict[str, dict[str, DeclaredModality]], settings: Settings) -> None:
    declared = [each for sites in holders.values() for each in sites.values()]
    known = {column.casefold() for each in declared for column in each.columns}
    for column in settings.reading.categorical:
        if column.casefold() not in known:
            raise SettingsError(f"reading.categorical names {column!r}, which no file has.")
    for setting, given in (("kinds", settings.kinds), ("pretrained", settings.pretrained)):
        if unknown := [name for name in given if name.casefold() not in holders]:
            raise SettingsError(
                f"{setting} names {unknown[0]!r}, but the modalities are {listed(list(holders))}."
            )


def _outcome(
    descriptions: dict[str, Description], settings: Settings
) -> tuple[FamilyName, str | None]:
    labelled = {site: each for site, each in descriptions.items() if each.family}
    if not labelled and settings.event:
        raise DataError(
            f"No site has {settings.privacy.min_count} events among its usable training rows "
            f"(privacy.min_count), in labels.csv, column {settings.event!r}. Check --event, "
            "event_level, the ids and the split."
        )
    if not labelled:
        raise DataError(
            f"No site has usable training rows with a value in labels.csv, column "
            f"{settings.outcome!r}. Check --outcome, the ids and the split. A site adds its rows "
            f"only if {settings.privacy.min_count} patients pass the limits (privacy.min_count)."
        )
    words = sorted({each.event_level for each in labelled.values() if each.event_level})
    numbers_at = [site for site, each in labelled.items() if each.family == "gaussian"]
    if words and numbers_at:
        raise DataError(
            f"labels.csv, column {settings.outcome!r}: it is binary at some sites, but has other "
            f"numbers than 0 and 1 at {', '.join(numbers_at)}. Code it alike everywhere."
        )
    with_classes = [site for site, each in labelled.items() if each.classes]
    if with_classes and len(with_classes) < len(labelled):
        raise DataError(
            f"labels.csv, column {settings.outcome!r}: it is text at {', '.join(with_classes)}, "
            "but not elsewhere. Code it alike everywhere, or set family=multiclass."
        )
    inferred: FamilyName = (
        "multiclass" if with_classes else "gaussian" if numbers_at else "binomial"
    )
    family = settings.given_family or inferred
    return family, (" or ".join(words) or "1") if family in ("binomial", "survival") else None


def _check_family(family: FamilyName, classes: tuple[str, ...], settings: Settings) -> None:
    if family == "multiclass" and len(classes) < (2 if settings.family else 3):
        raise DataError(
            f"labels.csv, column {settings.outcome!r}: the outcome is text, with under three "
            "common classes. For two, name the event with event_level=LEVEL."
        )
    if settings.preset == "paper" and family in ("multiclass", "survival"):
        raise SettingsError(f"preset=paper has no {family} outcome. Use the default preset.")
    if settings.loss.supervised and family not in ("gaussian", "binomial"):
        raise SettingsError(f"loss.supervised has no {family} outcome. Set it to 0.")
