"""Which of a site's training rows may go into totals, under its policy and the limits."""

import hashlib
from functools import cached_property
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from mosaic_client.coding import Coding
from mosaic_client.cohort import Cohort, read_cohort
from mosaic_client.description import describe
from mosaic_client.kinds.codes import LEVEL_MARK
from mosaic_client.layout import annotation_columns, rule_columns
from mosaic_client.policy import POLICY_FILE, Policy
from mosaic_client.private.coding import headers, read_privately
from mosaic_client.releases import Release
from mosaic_shared.arrays import Indices, Mask
from mosaic_shared.errors import PolicyError, listed
from mosaic_shared.privacy.coarsening import Coarsened, coarsen
from mosaic_shared.privacy.limits import enough
from mosaic_shared.privacy.rare_terms import common_cells
from mosaic_shared.protocol.declarations import Description
from mosaic_shared.records import to_bytes
from mosaic_shared.study.rows import Rows
from mosaic_shared.study.schema import Schema
from mosaic_shared.study.settings import Privacy, Settings
from mosaic_shared.study.terms import Study

COSTLY_SHARE = 0.1


class Disclosure:
    """A site's rows, and what of them a study may see. Making one sends and writes nothing."""

    def __init__(self, data: Path, settings: Settings, policy: Policy) -> None:
        self.settings, self.limits = settings, policy.limits(settings.privacy)
        read = read_privately if self.limits.epsilon else read_cohort
        self.cohort = permitted(read(data, settings), policy)
        if self.limits.epsilon:  # any coarsening would depend on other patients' rows
            self.coarsened = Coarsened(self.cohort.training, ())
        else:
            survival = settings.event is not None
            self.coarsened = shareable_rows(self.cohort, policy, self.limits, survival)
        named = [*settings.label_columns, *rule_columns(settings), *annotation_columns(settings)]
        self.notes = [
            *self.cohort.notes,
            *policy.notes([*named, *self.cohort.schema.columns]),
            *notes_on(self.coarsened, self.cohort, self.limits),
        ]

    @cached_property
    def coarse_coding(self) -> Coding:
        """The coarsened rows' wide cells, without what is rare."""
        rows, schema, wide = self.coarsened.rows, self.cohort.schema, {}
        for modality, present in zip(schema.modalities, rows.observed.T, strict=True):
            if cells := self.cohort.coding.wide.get(modality.name):
                parents = _parents(cells.vocabulary.terms) if modality.kind == "codes" else None
                wide[modality.name] = common_cells(
                    cells, rows.take(present), self.limits.min_count, parents
                )
        return replace(self.cohort.coding, wide=wide)

    def keep_metrics(self) -> None:
        """As under the policy `share_metrics: false`."""
        self.limits = replace(self.limits, share_metrics=False)

    def description(self) -> Description:
        if self.limits.epsilon:
            return headers(self.cohort.schema, self.limits)
        return describe(self.cohort, self.coarsened.rows, self.coarse_coding, self.limits)

    def check_columns(self, agreed: Schema | None) -> None:
        """An approval covers the study's columns, each as numbers or as text, and no other."""
        if agreed is None:
            return
        is_text = {
            (modality.name, column.casefold()): column in modality.categorical
            for modality in agreed.modalities
            for column in modality.columns
        }
        problems, agreed_kinds = [], {each.name: each.kind for each in agreed.modalities}
        description = self.description()
        for own in description.modalities:
            adds = any(own.name in pattern for pattern in description.patterns)
            if own.kind != "table" and adds and agreed_kinds.get(own.name) != own.kind:
                problems.append(f"{own.name}: the study has no such modality of kind {own.kind}.")
            if own.kind not in ("table", "wide"):
                continue
            kinds, present = own.kinds(), {column.casefold() for column in own.columns}
            for column, levels in kinds.items():
                if (expected := is_text.get((own.name, column))) != (levels is not None):
                    wanted = {None: "lacks it", True: "has text", False: "has numbers"}[expected]
                    problems.append(f"{own.name}.csv, column {column!r}: the study {wanted}.")
            if self.limits.epsilon:
                extra = [c for c in sorted(present) if (own.name, c) not in is_text]
                problems += [f"{own.name}.csv, column {c!r}: the study lacks it." for c in extra]
            absent = [c for name, c in is_text if name == own.name and c not in present]
            problems += [f"{own.name}.csv lacks the study's column {c!r}." for c in absent]
        if problems:
            remedy = "Mend the files, or describe them again for a new proposal."
            raise PolicyError(f"{listed(problems, chr(10))}\n{remedy}", "columns")

    def release(self, study: Study) -> Release:
        test = self.cohort.test if self.limits.share_metrics else self.cohort.test.take(slice(0))
        sides = map(self.cohort.coding.fingerprinted, (self.coarsened.rows, test))
        release = Release.of(study, self.cohort.schema, *sides)
        return release.with_subgroups(test, self.cohort.annotations.subgroups if len(test) else {})


def _parents(codes: tuple[str, ...]) -> Indices:
    """The place of each code's nearest ancestor, or -1."""
    places = {code: place for place, code in enumerate(codes)}
    cuts = (max((mark.start() for mark in LEVEL_MARK.finditer(c)), default=0) for c in codes)
    found = [places[code[:cut]] if cut else -1 for code, cut in zip(codes, cuts, strict=True)]
    return np.array(found, dtype=np.int64)


def permitted(cohort: Cohort, policy: Policy) -> Cohort:
    """A barred column is empty for the whole study, as even test metrics would reflect it."""

    def emptied(rows: Rows) -> Rows:
        cells = tuple(
            np.where(list(map(policy.allows, modality.columns)), block, np.nan)
            for modality, block in zip(cohort.schema.modalities, rows.cells, strict=True)
        )
        rows = rows.with_cells(cells)
        return rows.take(rows.observed.sum(axis=1) > 0)

    if policy.columns is None:
        return cohort
    return replace(cohort, training=emptied(cohort.training), test=emptied(cohort.test))


def shareable_rows(cohort: Cohort, policy: Policy, limits: Privacy, survival: bool) -> Coarsened:
    rows = cohort.training
    barred = [column for column in cohort.schema.columns if not policy.allows(column)]
    coarsened = coarsen(rows, cohort.schema, limits.min_count)
    # A class's gradient, and a stratum's, is a sum over its own few patients.
    while (
        rare := _rare_labels(coarsened.rows, bool(cohort.classes), survival, limits.min_count)
    ).any():
        unlabelled = replace(coarsened.rows, outcome=np.where(rare, np.nan, coarsened.rows.outcome))
        again = coarsen(unlabelled, cohort.schema, limits.min_count)
        withheld = (
            *coarsened.withheld,
            "the labels of a rare class, or of too few events",
            *again.withheld,
        )
        coarsened = Coarsened(again.rows, tuple(dict.fromkeys(withheld)))
    if not enough(coarsened.rows.patient, max(limits.min_rows, 1)) and len(rows):
        least = max(limits.min_rows, limits.min_count)
        reason = f"all training rows, as fewer than {least} patients pass the limits"
        return Coarsened(rows.take(slice(0)), (reason,))
    by_policy = (f"the columns {', '.join(barred)}, by {POLICY_FILE}",) if barred else ()
    return Coarsened(coarsened.rows, by_policy + coarsened.withheld)


def _rare_labels(rows: Rows, multiclass: bool, survival: bool, least: int) -> Mask:
    known = ~np.isnan(rows.outcome)
    if survival and least > 1 and not enough(rows.patient[rows.outcome == 1], least):
        return known
    codes = np.unique(rows.outcome[known]) if multiclass else ()
    return np.isin(
        rows.outcome, [c for c in codes if not enough(rows.patient[rows.outcome == c], least)]
    )


def notes_on(coarsened: Coarsened, cohort: Cohort, limits: Privacy) -> list[str]:
    """The ledger lists all that was withheld. The site's notes tell only of a real cost."""
    kept = coarsened.rows.observed.sum() / max(cohort.training.observed.sum(), 1)
    if not coarsened.withheld or kept > 1 - COSTLY_SHARE:
        return []
    return [
        f"The privacy limits (min_count {limits.min_count}) keep {1 - kept:.0%} of this site's "
        "training records out of the shared fit, which is coarser for it; its ledger says what. "
        "Its own calibration uses them all."
    ]


def rows_digest(cohort: Cohort, shareable: Rows) -> bytes:
    parts = [
        ((*r.cells, r.durations), r.outcome, r.patient)
        for r in map(cohort.coding.fingerprinted, (cohort.training, cohort.test, shareable))
    ]
    digest = hashlib.sha256(to_bytes((cohort.schema, cohort.ineligible)))
    for cells, outcome, patient in parts:
        for array in (*cells, outcome, patient):
            digest.update(np.ascontiguousarray(array).data)
    for annotation in (*cohort.annotations.subgroups.values(), cohort.annotations.baseline):
        if annotation is not None:
            digest.update(annotation[cohort.test.subjects].tobytes())
    return digest.digest()
