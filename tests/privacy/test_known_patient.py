"""A coordinator who knows the test patients' features looks for their outcomes in the totals."""

import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace
from scipy.linalg import orth

from benchmarks.intervals import NO_CELLS, draw
from mosaic_client.evaluation import Evaluation
from mosaic_client.workspace import Workspace
from mosaic_shared.evaluation.blur import Blur
from mosaic_shared.evaluation.histogram import BINS, LOGITS
from mosaic_shared.evaluation.parting import safe_places
from mosaic_shared.evaluation.ranking import RankSums
from mosaic_shared.evaluation.reliability import reliability_sums
from mosaic_shared.evaluation.survival import SCORE_EDGES
from mosaic_shared.protocol.queries import Evaluate, RankScores
from mosaic_shared.protocol.statistics import flatten
from tests import support
from tests.privacy.canaries import listen
from tests.privacy.test_evaluation import exposed


def overheard(tmp_path, monkeypatch, frame, *options):
    """The transcript, with more than a coordinator knows: each row's cells and both its scores."""
    sites, parted = [], Evaluation.parted

    def noted(test, cells, **how):
        sites.append((test, found := parted(test, cells, **how)))
        return found

    monkeypatch.setattr(Evaluation, "parted", noted)
    data = support.write_sites(frame, tmp_path / "data")
    transcript = listen(data, tmp_path / "run", "report=false", *options)
    models = [[test.first_stage, test.calibrated] for test, _ in sites]
    scores, targets = (
        np.hstack([[getattr(each, name) for each in both] for both in models])
        for name in ("score", "target")
    )
    return transcript, np.hstack([each.members for _, each in sites]), scores, targets[0]


@pytest.mark.parametrize("least", [1, 5])
def test_no_bin_or_combination_of_bins_gives_a_binary_outcome(tmp_path, monkeypatch, least):
    frame = support.cohort(rows=700, sites=2).with_columns(y="died")
    options = "subgroups=[ward]", f"privacy.min_count={least}"
    transcript, members, scores, y = overheard(tmp_path, monkeypatch, frame, *options)
    ((_, models),) = transcript.totals(RankScores)
    sets, events = [], []
    for score, sums in zip(scores, models, strict=True):
        place = np.abs(score[:, None] - LOGITS).argmin(axis=1)
        for rows, cell in zip(members, sums.scores, strict=True):
            assert (np.bincount(place[rows], minlength=BINS) == cell.counts[0]).all()
            sets += [rows & (place == each) for each in set(place[rows])]
            events += [cell.counts[1, each] for each in set(place[rows])]
    sets, events = 1.0 * np.array(sets), np.array(events)
    pure = np.isclose(events, 0, atol=1e-6) | np.isclose(events, sets.sum(axis=1), atol=1e-6)
    solved = np.isclose(np.linalg.lstsq(sets, events, rcond=1e-9)[0], y, rtol=0, atol=1e-6)
    for read in (sets[pure].any(axis=0), solved):
        assert read.mean() > 0.9 if least == 1 else not read.any()

    ((query, sums),) = transcript.totals(Evaluate)
    hidden = [
        tally
        for tally, histogram in zip(sums.first_stage.tallies, query.rankings[0].scores, strict=True)
        if histogram is None and tally.rows
    ]
    assert bool(hidden) == (least > 1)
    assert not any(tally.ratios.sums[1:].any() for tally in hidden)


@pytest.mark.parametrize("least", [1, 5])
def test_no_bin_gives_a_survival_time(tmp_path, monkeypatch, least):
    frame = support.cohort(rows=400, sites=2).with_columns(y=(-pl.col("y") / 2).exp())
    options = "event=died", f"privacy.min_count={least}"
    transcript, _, scores, _ = overheard(tmp_path, monkeypatch, frame, *options)
    ((_, models),) = transcript.totals(RankScores)
    for score, sums in zip(scores, models, strict=True):
        possible = sums.times[0].counts[..., np.searchsorted(SCORE_EDGES, score)] > 1e-6
        read = possible.any(axis=1).sum(axis=0) == 1
        assert read.mean() > 0.7 if least == 1 else not read.any()
        assert least == 1 or np.median(possible.any(axis=0).sum(axis=0)) >= least


@pytest.mark.parametrize("options", [(), ("event=died",)])
def test_a_site_that_restarts_between_the_rounds_blurs_as_before(tmp_path, monkeypatch, options):
    """A second blur would tell more, and its corrections would not fit the first."""
    frame = support.cohort(rows=300, sites=2)
    frame = frame.with_columns(y=(-pl.col("y") / 2).exp() if options else "died")
    evaluation = Workspace.evaluation

    def forgetful(site, *args):
        if blurs[1:]:  # both sites have answered RankScores
            site.release_memory()
        return evaluation(site, *args)

    monkeypatch.setattr(Workspace, "evaluation", forgetful)
    blurs, blur = [], Blur.of
    monkeypatch.setattr(Blur, "of", lambda *args: blurs.append(blur(*args)) or blurs[-1])
    listen(
        support.write_sites(frame, tmp_path / "data"), tmp_path / "run", "report=false", *options
    )
    assert len(blurs) == 4
    assert len({each.share.tobytes() for each in blurs}) == 2


@pytest.mark.parametrize("repeats", [1, 3])
def test_no_combination_of_runs_and_cells_is_one_patient(repeats):
    """The attacker is given the runs, and the true count of events in each run and each cell."""
    rng = np.random.default_rng(0)
    for patients in rng.integers(20, 120, 25):
        scored, _ = draw("binomial", patients, repeats, rng)
        patient, target = scored.patient, scored.target
        has = (rng.random((patients, 2)) < [0.9, 0.6])[patient] * 1
        ways = [(has @ [1, 2], 4), (rng.integers(3, size=patients)[patient], 3)]
        places = safe_places(ways, patient, 5)
        run = Blur.of([scored], places, 5).run
        assert not exposed([run, *places], patient)
        for each in set(run):
            assert len(set(patient[run == each])) >= 5
            assert set(target[run == each]) == {0, 1}


def test_the_count_above_the_threshold_leaves_no_patient_of_a_run_alone():
    rng = np.random.default_rng(0)
    for _ in range(25):
        scored, _ = draw("binomial", 100, 1, rng)
        run = Blur.of([scored], [0 * scored.patient], 5).run
        span = orth(1.0 * np.column_stack([run[:, None] == np.unique(run), scored.mean >= 0.3]))
        assert (span**2).sum(axis=1).max() < 0.5


@pytest.mark.parametrize("family", ["binomial", "survival"])
def test_blurred_sums_do_not_depend_on_who_in_a_run_had_which_outcome(family):
    rng = np.random.default_rng(0)
    scored, _ = draw(family, 200, 1, rng)
    places = [0 * scored.patient]
    blur = Blur.of([scored], places, 5)
    other = np.empty(200, int)
    other[np.argsort(blur.run)] = np.lexsort([rng.random(200), blur.run])
    shuffled = replace(scored, target=scored.target[other], time=scored.time[other])

    def sent(rows):
        sums = RankSums.of(rows, NO_CELLS.members(places), blur)
        # Survival's calibration curve has each run's sum of risk times follow-up.
        return flatten((sums, reliability_sums(rows, 5, blur)) if rows.binary else sums)

    np.testing.assert_allclose(sent(scored), sent(shuffled), atol=1e-9)
