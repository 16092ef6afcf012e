"""The last rounds: each site calibrates and says how it did, then all add their sums."""

from msgspec import Struct

from mosaic_server.federation import Federation
from mosaic_server.survey import Survey
from mosaic_shared.arrays import Mask
from mosaic_shared.evaluation.metrics import Comparison, Performance
from mosaic_shared.evaluation.ranking import RANKED, Ranking
from mosaic_shared.evaluation.scored import Yardstick
from mosaic_shared.evaluation.totals import Cells, EvaluationSums
from mosaic_shared.model.model import Model
from mosaic_shared.protocol.declarations import SiteResults
from mosaic_shared.protocol.queries import Calibrate, Evaluate, RankScores
from mosaic_shared.study.patterns import pattern_name

EVALUATED_PATTERNS = 30


class Findings(Struct, frozen=True):
    first_stage: Performance
    calibrated: Performance
    baseline: Comparison | None
    contributions: dict[str, Comparison]
    patterns_by_site: dict[str, dict[str, int]]
    evaluated_sites: int


def evaluate(federation: Federation, found: Survey, model: Model) -> Findings:
    declared = federation.declarations(Calibrate(model, found.rows, found.labelled_rows))
    sharing = {site: results for site, results in declared.items() if results.shared}
    yardstick = Yardstick(model.outcome, model.settings.threshold, found.rows)
    cells = cells_of(model, found.patterns, sharing)
    rankings: tuple[Ranking, ...] = (Ranking(), Ranking())
    if model.outcome.family_name in RANKED:
        blurred = federation.total(RankScores(yardstick, cells))
        rankings = tuple(each.pooled(found.min_count, cells.sizes) for each in blurred)
    sums = federation.total(Evaluate(yardstick, cells, len(model.features), rankings))
    return findings(model, yardstick, cells, rankings, sums, sharing, found.min_count)


def cells_of(model: Model, commonest: Mask, sites: dict[str, SiteResults]) -> Cells:
    patterns = commonest[:EVALUATED_PATTERNS]
    subgroups = {
        name: tuple(
            sorted({level for each in sites.values() for level in each.levels.get(name, ())})
        )
        for name in model.settings.subgroups
    }
    return Cells(patterns, tuple(pattern_name(p, model.schema.names) for p in patterns), subgroups)


def findings(
    model: Model,
    yardstick: Yardstick,
    cells: Cells,
    rankings: tuple[Ranking, ...],
    sums: EvaluationSums,
    sites: dict[str, SiteResults],
    least: int,
) -> Findings:
    first = {site: each.first_stage for site, each in sites.items()}
    calibrated = {site: each.calibrated for site, each in sites.items()}
    contributions = (each.comparison(yardstick, least) for each in sums.contributions)
    baseline = sums.baseline.comparison(yardstick, least)
    if model.outcome.classes:
        baseline = Comparison(yardstick.primary, note="one score cannot choose among classes")
    return Findings(
        sums.first_stage.performance(yardstick, cells, rankings[0], first, least),
        sums.calibrated.performance(yardstick, cells, rankings[1], calibrated, least),
        baseline if model.settings.baseline else None,
        dict(zip(model.schema.names, contributions, strict=True)),
        {site: each.patterns for site, each in sites.items()},
        round(sums.sites),
    )
