"""Metrics from summed tallies, against other libraries on the pooled rows."""

import numpy as np
import pytest
from lifelines.utils import concordance_index
from msgspec.structs import replace
from scipy.special import expit
from sklearn import metrics as oracle

from benchmarks.intervals import FAMILIES, NO_CELLS, coverage, draw, performance
from mosaic_shared.evaluation.ranking import RANKED, Ranking, RankSums
from mosaic_shared.evaluation.ratio import Z
from mosaic_shared.evaluation.scored import Scored, Yardstick
from mosaic_shared.evaluation.tally import Contrast
from mosaic_shared.evaluation.totals import ModelSums
from mosaic_shared.method.outcome import Outcome
from mosaic_shared.protocol.fixed_point import ROW_HEADROOM_BITS
from mosaic_shared.protocol.statistics import flatten


def sums_of(scored, least):
    members, ranked, ranking = NO_CELLS.members([0 * scored.patient]), (), Ranking()
    if scored.yardstick.outcome.family_name in RANKED:
        ranked = RankSums.of(scored, members, None)
        ranking = ranked.pooled(least)
    return ranked, ModelSums.of(scored, members, least, ranking, None)


def over_two_sites(scored, least=1):
    first = np.arange(len(scored)) < 100
    return performance([scored.take(first), scored.take(~first)], least).overall


def sample(family, patients=1000):
    return draw(family, patients, 1, np.random.default_rng(0))


@pytest.mark.parametrize("least", [1, 5])
@pytest.mark.parametrize("tied", [False, True])
def test_binary_metrics(tied, least):
    scored, _ = sample("binomial")
    y, score = scored.target, scored.score.round(0 if tied else 12)
    found = over_two_sites(scored.rescored(score), least)
    assert found.rows == 1000
    assert found.auroc == pytest.approx(oracle.roc_auc_score(y, score), abs=5e-4)
    assert found.auprc == pytest.approx(oracle.average_precision_score(y, score), abs=2e-3)
    assert found.log_loss == pytest.approx(oracle.log_loss(y, expit(score)))


@pytest.mark.parametrize(("patients", "sites"), [(200, 1), (300, 4), (20_000, 20)])
@pytest.mark.parametrize("family", RANKED)
def test_blurring_leaves_the_rank_metrics_of_small_and_large_studies(family, patients, sites):
    scored, _ = sample(family, patients)
    parts = [scored.take(scored.patient % sites == site) for site in range(sites)]
    found, exact = (performance(parts, least).overall for least in (5, 1))
    y, score = scored.target, scored.score
    if family == "survival":
        expected = {"pooled_c_index": concordance_index(scored.time, -score, y)}
    else:
        expected = {
            "auroc": oracle.roc_auc_score(y, score),
            "auprc": oracle.average_precision_score(y, score),
            "calibration_slope": exact.calibration_slope,
            "calibration_intercept": exact.calibration_intercept,
        }
    for name, value in expected.items():
        assert getattr(found, name) == pytest.approx(value, abs=2e-3), name
        assert np.ptp(found.intervals[name]) == pytest.approx(
            np.ptp(exact.intervals[name]), rel=0.15
        )


def test_gaussian_metrics_are_in_the_outcomes_units():
    rng = np.random.default_rng(0)
    prediction = rng.normal(52, 8, 300)
    y = rng.normal(prediction, 5)
    yardstick = Yardstick(Outcome("gaussian", centre=50, scale=10))
    arrays = (y - 50) / 10, (prediction - 50) / 10, np.ones(300), np.arange(300)
    found = over_two_sites(Scored(yardstick, *arrays))
    assert found.mse == pytest.approx(oracle.mean_squared_error(y, prediction))
    assert found.r2 == pytest.approx(oracle.r2_score(y, prediction))


@pytest.mark.parametrize("least", [1, 5])
@pytest.mark.parametrize("steps", [3, 20, 1e9])
def test_the_c_index_across_sites_allows_for_tied_times(steps, least):
    scored, _ = sample("survival")
    scored = replace(scored, time=np.ceil(scored.time * steps) / steps)
    expected = concordance_index(scored.time, -scored.score, scored.target)
    assert over_two_sites(scored, least).pooled_c_index == pytest.approx(expected, abs=1e-3)


def test_intervals_for_auroc_and_its_paired_difference_are_delongs():
    scored, other = sample("binomial")

    def wins(score):
        return score[scored.target == 1, None] > score[scored.target == 0]

    def margin(pairs):
        return Z * sum(pairs.mean(a).var(ddof=1) / pairs.shape[1 - a] for a in (0, 1)) ** 0.5

    low, high = over_two_sites(scored).intervals["auroc"]
    assert (high - low) / 2 == pytest.approx(margin(wins(scored.score)), rel=0.01)
    paired = 1.0 * wins(scored.score) - wins(other)
    found = Contrast.of(scored, other).comparison(scored.yardstick)
    assert found.difference == pytest.approx(paired.mean())
    assert found.interval[1] - found.difference == pytest.approx(margin(paired), rel=0.01)


@pytest.mark.parametrize("repeats", [1, 3])
@pytest.mark.parametrize("family", FAMILIES)
def test_intervals_cover(family, repeats):
    trials = 30 if family == "survival" else 80
    for metric, share in coverage(family, 300, repeats, trials, population=20_000).items():
        assert share >= 0.85, metric


@pytest.mark.parametrize("family", ["binomial", "poisson", "survival"])
def test_200000_test_rows_fit_the_range_of_a_study_with_2000_training_rows(family):
    scored, other = sample(family, 200_000)
    if family == "poisson":
        scored = replace(scored, target=scored.target * 20)
    sums = Contrast.of(scored, other) if family == "survival" else sums_of(scored, 5)
    assert np.abs(flatten(sums)).max() < 2000 * 2**ROW_HEADROOM_BITS
