"""The coordinator's part in protecting patients: a design that is not too wide, and candour."""

import numpy as np

from mosaic_shared.arrays import Array, Mask
from mosaic_shared.method.design import Design, Group, Shape, Tail
from mosaic_shared.method.moments import PairMoments
from mosaic_shared.method.ranks import NEGLIGIBLE_VARIANCE, CodeLayout
from mosaic_shared.method.symmetric import spectrum
from mosaic_shared.protocol.queries import PilotSums
from mosaic_shared.study.terms import Study

# With fewer rows a column than this, a Gram matrix begins to determine the rows themselves.
ROWS_PER_COLUMN = 3
KEPT_COMPONENTS = 24  # of a projected modality; later ones matter less than any shape


def completable(layout: CodeLayout, lacking: Array) -> Mask:
    """A block filled in for only a few rows would spell out those rows' other modalities."""
    return (lacking == 0) | (lacking >= ROWS_PER_COLUMN * np.array(layout.widths))


def narrowed(design: Design, moments: PairMoments, rows: int) -> Design:
    """Drop shapes, widest first, then cut the widest tails to their principal components.

    Where even empty tails leave too many columns, the other groups go too. The core always stays.
    """
    groups: list[tuple[Group, int]] = list(zip(design.groups, design.widths(), strict=True))
    room = (rows - 1) // ROWS_PER_COLUMN - 1  # the intercept is a column too
    features = design.representation.features
    spare = sum(
        max(width - KEPT_COMPONENTS, 0)
        for group, width in groups
        if isinstance(group, Tail) and features[group.modality].modality.projected
    )
    for entry in sorted(groups, key=lambda entry: -entry[1]):
        if isinstance(entry[0], Shape) and sum(width for _, width in groups) > room + spare:
            groups.remove(entry)
    fixed = [entry for entry in groups if not isinstance(entry[0], Tail)]
    while len(fixed) > 1 and sum(width for _, width in fixed) > room:
        groups.remove(fixed.pop())
    tails = np.array([width for group, width in groups if isinstance(group, Tail)])
    room -= sum(width for _, width in fixed)
    cap = max((c for c in range(tails.max() + 1) if np.minimum(tails, c).sum() <= room), default=0)

    def cut(tail: Tail) -> Tail:
        variances, axes = spectrum(moments.own[tail.modality][tail.modality])
        return Tail(tail.modality, axes[:, variances > NEGLIGIBLE_VARIANCE][:, :cap])

    kept = (cut(g) if isinstance(g, Tail) and width > cap else g for g, width in groups)
    return Design(design.representation, tuple(kept))


def width_notes(design: Design, rows: int, min_count: int) -> list[str]:
    if min_count > 1 and ROWS_PER_COLUMN * (1 + sum(design.widths())) >= rows:
        return [
            "Even the code alone has over a third as many columns as there are labelled rows, so "
            "the sums say much about single rows. Add sites, or lower the ranks."
        ]
    shapes = sum(isinstance(group, Shape) for group in design.groups)
    if shapes < sum(isinstance(group, Tail) for group in design.groups):
        return ["The model was narrowed to keep its columns under a third of the labelled rows."]
    return []


def privacy_notes(study: Study, sole_holders: dict[str, str], sums: PilotSums) -> list[str]:
    sites, adding = len(study.roster), round(sums.contributing_sites)
    notes = []
    if adding == 1:
        notes.append("One site has all the rows, so masking hides nothing: each total is its own.")
    elif not study.masked:
        notes.append("Masking is off, so the coordinator saw each site's own sums.")
    elif adding == 2:
        notes.append(
            "Two sites have all the rows, so masking cannot hide either one's sums from the other, "
            "which can subtract its own from a total or from the model."
        )
    if adding > 1 and study.masked:
        notes += [
            f"Only {site} adds rows to {modality}, so masking does not hide its sums for that."
            for modality, site in sole_holders.items()
        ]
    if adding < sites:
        notes.append(f"{sites - adding} of {sites} sites had too few rows to add any.")
    if coarsening := round(sums.coarsening_sites):
        notes.append(
            f"{coarsening} of {sites} sites kept rare values or patterns out of the shared fit, "
            "which is a little coarser for it. Each site's ledger says what."
        )
    return notes
