"""A small cell's totals, and the overall ones less the large cells', leave its outcomes open."""

import numpy as np
import pytest
from msgspec.structs import replace
from sklearn.metrics import roc_auc_score

from benchmarks.intervals import draw
from mosaic_shared.evaluation.blur import Blur
from mosaic_shared.evaluation.ranking import RankSums
from mosaic_shared.evaluation.small_cells import SAFE_BITS, held_shares, outcome_bits
from mosaic_shared.evaluation.totals import Cells, ModelSums
from mosaic_shared.protocol.statistics import add, flatten

CELLS = Cells(np.zeros((2, 1), bool), ("large", "small"), {})


def evaluated(scored, place, sites):
    parts = []
    for site in range(sites):
        own = scored.take(here := scored.patient % sites == site)
        blur = Blur.of([own], [place[here]], 5) if len(own) else None
        parts.append((own, CELLS.members([place[here]]), blur))
    ranking = add(RankSums.of(*part) for part in parts).pooled(5, CELLS.sizes)
    sums = add(ModelSums.of(own, rows, 5, ranking, blur) for own, rows, blur in parts)
    assert np.isfinite(flatten(sums)).all()
    return sums, sums.performance(scored.yardstick, CELLS, ranking, {}, 5)


@pytest.mark.parametrize(("sites", "repeats"), [(1, 1), (4, 1), (2, 4)])
def test_a_small_cell_has_a_rough_auroc_and_no_losses_even_by_subtraction(sites, repeats):
    scored, _ = draw("binomial", 1000, repeats, np.random.default_rng(0))
    small = scored.patient < 30
    sums, found = evaluated(scored, 1 * small, sites)
    whole, large, own, _ = sums.tallies
    assert not own.ratios.sums[1:].any()
    assert not own.corrections[1:].any()
    assert (whole.ratios.sums - large.ratios.sums)[2, 1] > SAFE_BITS * repeats
    cell = found.by_pattern["small"]
    exact = roc_auc_score(scored.target[small], scored.score[small])
    assert cell.auroc == pytest.approx(exact, abs=0.05)
    assert (cell.log_loss, cell.auprc, cell.note) == (None, None, "small: only a rough AUROC")
    cell = found.by_pattern["large"]
    assert cell.log_loss == pytest.approx(scored.parts("log_loss")[0][~small].mean(), abs=0.01)
    assert cell.note.startswith("losses")


def test_a_survival_cell_has_no_residuals_and_with_few_events_no_pairs():
    scored, _ = draw("survival", 200, 1, np.random.default_rng(0))
    small = (scored.target.cumsum() < 3) | (scored.patient < 6)
    sums, found = evaluated(scored, 1 * small, 1)
    whole, large, own, _ = (each.ratios.sums for each in sums.tallies)
    assert whole[1].any()
    assert not large[1].any()
    assert not own[1:].any()
    assert found.by_pattern["large"].c_index
    assert found.by_pattern["small"].note == "under 5 events"


def test_the_held_rows_of_a_way_of_parting_are_safe_together():
    rng = np.random.default_rng(0)
    for bits in rng.exponential(80, (200, 3)):
        held = held_shares(bits, np.ones(3, bool))
        assert not held.any() or held.all() or bits @ held > SAFE_BITS - 1e-9
        assert ((held == 1) | (bits * (1 - held) >= SAFE_BITS)).all()
    assert outcome_bits(8, 1) == pytest.approx(3)


@pytest.mark.parametrize("sites", [1, 36])
@pytest.mark.parametrize("case", ["tied", "far out", "one class at a site", "one class", "no rows"])
def test_corner_cases(case, sites):
    scored, _ = draw("binomial", 400, 1, np.random.default_rng(0))
    scored = {
        "tied": scored.rescored(0 * scored.score),
        "far out": scored.rescored(40 * np.sign(scored.score)),
        "one class at a site": replace(scored, target=scored.target * (scored.patient % 36 > 0)),
        "one class": replace(scored, target=0 * scored.target),
        "no rows": scored.take(scored.patient < 0),
    }[case]
    overall = evaluated(scored, 0 * scored.patient, sites)[1].overall
    if scored.target.any():
        assert overall.auroc == pytest.approx(roc_auc_score(scored.target, scored.score), abs=1e-3)
        assert np.isfinite(list(overall.intervals.values())).all()
    else:
        assert overall.auroc is None
        assert overall.note
