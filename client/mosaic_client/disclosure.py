"""Which of a site's training rows may go into totals, under its policy and the limits."""

import hashlib
from dataclasses import replace

import numpy as np

from mosaic_client.cohort import Cohort
from mosaic_client.policy import POLICY_FILE, Policy
from mosaic_shared.privacy.coarsening import Coarsened, coarsen
from mosaic_shared.privacy.limits import enough
from mosaic_shared.records import to_bytes
from mosaic_shared.study.rows import Rows
from mosaic_shared.study.settings import Privacy

COSTLY_SHARE = 0.1


def permitted(cohort: Cohort, policy: Policy) -> Cohort:
    """A barred column is empty for the whole study, as even test metrics would reflect it."""

    def emptied(rows: Rows) -> Rows:
        cells = tuple(
            np.where(list(map(policy.allows, modality.columns)), block, np.nan)
            for modality, block in zip(cohort.schema.modalities, rows.cells, strict=True)
        )
        rows = Rows.of(cells, rows.outcome, rows.patient)
        return rows.take(rows.observed.sum(axis=1) > 0)

    if policy.columns is None:
        return cohort
    return replace(cohort, training=emptied(cohort.training), test=emptied(cohort.test))


def shareable_rows(cohort: Cohort, policy: Policy, limits: Privacy) -> Coarsened:
    rows = cohort.training
    barred = [column for column in cohort.schema.columns if not policy.allows(column)]
    coarsened = coarsen(rows, cohort.schema, limits.min_count)
    if not enough(coarsened.rows.patient, max(limits.min_rows, 1)) and len(rows):
        least = max(limits.min_rows, limits.min_count)
        reason = f"all training rows, as fewer than {least} patients pass the limits"
        return Coarsened(rows.take(slice(0)), (reason,))
    by_policy = (f"the columns {', '.join(barred)}, by {POLICY_FILE}",) if barred else ()
    return Coarsened(coarsened.rows, by_policy + coarsened.withheld)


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
    parts = [(r.cells, r.outcome, r.patient) for r in (cohort.training, cohort.test, shareable)]
    digest = hashlib.sha256(to_bytes(cohort.schema))
    for cells, outcome, patient in parts:
        for array in (*cells, outcome, patient):
            digest.update(np.ascontiguousarray(array).data)
    return digest.digest()
