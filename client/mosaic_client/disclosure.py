"""Which of a site's training rows may go into totals, under its policy and the limits."""

import hashlib

import numpy as np

from mosaic_client.cohort import Cohort
from mosaic_client.policy import POLICY_FILE, Policy
from mosaic_shared.privacy.coarsening import Coarsened, coarsen
from mosaic_shared.privacy.limits import enough
from mosaic_shared.records import to_bytes
from mosaic_shared.study.rows import Rows
from mosaic_shared.study.settings import Privacy

COSTLY_SHARE = 0.1


def shareable_rows(cohort: Cohort, policy: Policy, limits: Privacy) -> Coarsened:
    rows, modalities = cohort.training, cohort.schema.modalities
    barred = [c for modality in modalities for c in modality.columns if not policy.allows(c)]
    if barred:
        cells = tuple(
            np.where([column in barred for column in modality.columns], np.nan, block)
            for modality, block in zip(modalities, rows.cells, strict=True)
        )
        rows = Rows.of(cells, rows.outcome, rows.patient)
        rows = rows.take(rows.observed.sum(axis=1) > 0)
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
