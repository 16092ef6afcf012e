"""Four models on the site's own test rows, overall and by pattern."""

from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from mosaic_client.evaluation import scored
from mosaic_client.report.alone import site_alone
from mosaic_client.report.differences import differences
from mosaic_client.report.figures import (
    CONTRASTS,
    OTHER_PATTERNS,
    Cell,
    Guarantee,
    SiteFigures,
    UnavailableError,
)
from mosaic_client.report.without_site import without_site
from mosaic_client.workspace import Workspace
from mosaic_shared.arrays import Mask
from mosaic_shared.evaluation.metrics import Comparison, Metrics
from mosaic_shared.evaluation.scored import Scored
from mosaic_shared.evaluation.tally import Contrast, local_metrics
from mosaic_shared.protocol.queries import Calibrate
from mosaic_shared.study.patterns import by_pattern, pattern_name
from mosaic_shared.study.rows import Rows

# These keep the intervals honest. They are not privacy limits, as the report stays at the site.
LEAST_ROWS = 10
LEAST_IN_CLASS = 5
LISTED_PATTERNS = 12


def analyse(query: Calibrate, site: Workspace) -> SiteFigures:
    model, test = query.model, site.evaluation(query.training_rows)
    training, shared = site.training(model), site.shared(model)
    labelled, added = model.outcome.labelled(training), model.outcome.labelled(shared)
    limits, guarantee = site.limits, None
    if limits.epsilon:
        guarantee = Guarantee(limits.epsilon, limits.delta, limits.shared_noise)
        # The pooled figures count patients.
        shared = shared.take(np.unique(shared.patient, return_index=True)[1])

    def alone() -> Scored:
        if site.sites == 1:
            raise UnavailableError("this site is the whole consortium")
        return scored(site_alone(model, labelled), test.rows, query.training_rows)

    def others() -> Scored:
        if guarantee:
            raise UnavailableError("the noise hides this site's part in the fit")
        if site.sites < 3:
            raise UnavailableError("that takes three sites or more")
        if not len(added):
            raise UnavailableError("this site added no labelled rows to the first stage")
        if query.labelled_rows - len(added) < LEAST_ROWS:
            raise UnavailableError("the other sites added too few labelled rows")
        return scored(without_site(model, added), test.rows, query.training_rows)

    scores, unavailable = {"first_stage": test.first_stage, "calibrated": test.calibrated}, {}
    fits: dict[str, Callable[[], Scored]] = {"alone": alone, "without_site": others}
    for name, fit in fits.items():
        try:
            if not len(test.rows):
                raise UnavailableError("this site has no labelled test rows")
            scores[name] = fit()
        except UnavailableError as reason:
            unavailable[name] = str(reason)
    yardstick, patterns = test.calibrated.yardstick, _patterns(test.rows, model.schema.names)
    return SiteFigures(
        run=site.run,
        sites=site.sites,
        outcome=model.settings.outcome,
        family=model.outcome.family_name,
        metric=yardstick.primary,
        modalities=model.schema.names,
        labelled_rows=len(labelled),
        consortium_labelled_rows=query.labelled_rows,
        shares_metrics=site.limits.share_metrics,
        models={name: _metrics(each) for name, each in scores.items()},
        unavailable=unavailable,
        overall=_cell(scores, np.ones(len(test.rows), bool)),
        by_pattern={name: _cell(scores, which) for name, which in patterns.items()},
        differences=differences(model, training, shared, query.training_rows),
        guarantee=guarantee,
    )


def _metrics(scores: Scored) -> Metrics:
    """JSON has no infinity, so an unbounded interval is left out."""
    found = local_metrics(scores)
    bounded = {name: ends for name, ends in found.intervals.items() if np.isfinite(ends).all()}
    return replace(found, intervals=bounded)


def _patterns(rows: Rows, names: tuple[str, ...]) -> dict[str, Mask]:
    """The commonest, then all the others as one."""
    groups = sorted(by_pattern(rows.observed), key=lambda group: -len(group[1]))
    cells = {
        pattern_name(pattern, names): (rows.observed == pattern).all(axis=1)
        for pattern, members in groups[:LISTED_PATTERNS]
        if len(members) >= LEAST_ROWS
    }
    if cells and (rest := ~np.any(list(cells.values()), axis=0)).any():
        cells[OTHER_PATTERNS] = rest
    return cells


def _cell(scores: dict[str, Scored], which: Mask) -> Cell:
    rows, yardstick = int(which.sum()), scores["calibrated"].yardstick
    patients = len(np.unique(scores["calibrated"].patient[which]))

    def compare(own: Scored, other: Scored) -> Comparison:
        if patients < LEAST_ROWS:
            return Comparison(yardstick.primary, rows, note=f"under {LEAST_ROWS} test patients")
        contrast = Contrast.of(own.take(which), other.score[which])
        return contrast.comparison(yardstick, LEAST_IN_CLASS)

    contrasts = {
        name: compare(scores[own], scores[other])
        for name, (own, other) in CONTRASTS.items()
        if own in scores and other in scores
    }
    return Cell(rows, contrasts)
