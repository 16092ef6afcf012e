"""The disclosure limits on seeded random rows, against their promises checked by plain loops."""

from collections import defaultdict

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mosaic_shared.privacy.coarsening import coarsen
from mosaic_shared.privacy.limits import merge_small_cells, safe_holdout, without_extremes
from mosaic_shared.privacy.rare_patterns import common_subpatterns
from mosaic_shared.study.rows import Rows
from mosaic_shared.study.schema import Modality, Schema

SCHEMA = Schema(
    tuple(Modality(name, ("number", "flag", "score"), {"level": tuple("abcd")}) for name in "xyz")
)
seeds = pytest.mark.parametrize("seed", range(40))


def random_rows(seed):
    """Rows and a limit. On odd seeds a patient has several rows. Outcomes number the rows."""
    rng = np.random.default_rng(seed)
    size = rng.choice([3, 12, 40, 120, 300])
    blocks = []
    for _ in SCHEMA.modalities:
        block = np.column_stack(
            [
                rng.normal(size=size),
                rng.random(size) < rng.choice([0.02, 0.1, 0.5]),
                rng.choice(4, size, p=[0.5, 0.3, 0.18, 0.02]),
                rng.choice(4, size, p=[0.6, 0.3, 0.08, 0.02]),
            ]
        )
        block[rng.random(block.shape) < rng.choice([0, 0.02, 0.2], 4)] = np.nan
        block[rng.random(size) < rng.choice([0.02, 0.3, 0.6])] = np.nan
        blocks.append(block)
    outcome = np.where(rng.random(size) < rng.choice([0.02, 0.4]), np.nan, np.arange(size))
    people = rng.integers(2**40, size=size)
    patient = rng.choice(people[: size // 2], size) if seed % 2 else people
    rows = Rows.of(tuple(blocks), outcome, patient)
    return rows.take(rows.observed.any(axis=1)), int(rng.choice([3, 5, 8]))


def coarse_parts(seed):
    rows, least = random_rows(seed)
    coarse = coarsen(rows, SCHEMA, least).rows
    parts = (coarse.take(np.isnan(coarse.outcome) == unlabelled) for unlabelled in (True, False))
    return [part for part in parts if len(part)], least


def patients_by(keys, patients):
    groups = defaultdict(set)
    for key, patient in zip(keys, patients, strict=True):
        groups[key].add(patient)
    return groups


def fewest(keys, patients):
    return min(map(len, patients_by(keys, patients).values()), default=np.inf)


def greatest_leverage(indicators, patients):
    hat = indicators @ np.linalg.pinv(indicators, rcond=1e-9)
    blocks = (hat[np.ix_(patients == each, patients == each)] for each in set(patients))
    return max((np.linalg.eigvalsh(block)[-1] for block in blocks), default=0)


@seeds
def test_every_pattern_level_and_gap_has_k_patients(seed):
    parts, least = coarse_parts(seed)
    for part in parts:
        assert fewest(map(tuple, part.observed), part.patient) >= least
        for cells, present in zip(part.cells, part.observed.T, strict=True):
            number, *discrete = cells[present].T
            for column in (np.isnan(number), *discrete):
                assert fewest(map(str, column), part.patient[present]) >= least


@seeds
def test_no_combination_of_indicators_singles_out_a_patient(seed):
    for part in coarse_parts(seed)[0]:
        columns = [np.ones(len(part)), *part.observed.T]
        for cells in part.cells:
            columns += list(np.isnan(cells).T)
            columns += [cells[:, column] == value for column in (1, 2, 3) for value in range(4)]
        indicators = np.column_stack(columns)
        for having in (np.ones(len(part), dtype=bool), *~np.isnan(np.hstack(part.cells)).T):
            if having.any():
                assert greatest_leverage(indicators[having], part.patient[having]) < 0.5 + 1e-6


@seeds
def test_coarsening_invents_no_modality_and_leaves_its_input_alone(seed):
    (rows, least), (untouched, _) = random_rows(seed), random_rows(seed)
    coarse = coarsen(rows, SCHEMA, least).rows.labelled()
    assert_array_equal(np.hstack(rows.cells), np.hstack(untouched.cells))
    source = rows.take(np.isin(rows.outcome, coarse.outcome))
    assert_array_equal(coarse.patient, source.patient)
    assert not (coarse.observed & ~source.observed).any()


@seeds
def test_min_count_1_changes_nothing(seed):
    rows, _ = random_rows(seed)
    coarsened = coarsen(rows, SCHEMA, 1)
    assert_array_equal(np.hstack(coarsened.rows.cells), np.hstack(rows.cells))
    assert not coarsened.withheld


def test_rows_that_are_all_common_pass_unchanged():
    rng = np.random.default_rng(0)
    blocks = [
        np.column_stack([rng.normal(size=300), rng.integers(2, size=(300, 3))]) for _ in "xyz"
    ]
    coarsened = coarsen(Rows.of(tuple(blocks), np.zeros(300), np.arange(300)), SCHEMA, 5)
    assert_array_equal(np.hstack(coarsened.rows.cells), np.hstack(blocks))
    assert not coarsened.withheld


def test_many_rows_of_few_patients_are_left_out():
    blocks = tuple(np.zeros((100, 4)) for _ in "xyz")
    assert not len(coarsen(Rows.of(blocks, np.zeros(100), np.arange(100) % 4), SCHEMA, 5).rows)


@seeds
def test_a_pattern_keeps_at_least_its_largest_common_subpattern(seed):
    rng = np.random.default_rng(seed)
    observed, patient = rng.random((90, 5)) < rng.uniform(0.3, 0.95, 5), rng.integers(70, size=90)
    kept = common_subpatterns(observed, patient, 5)
    groups = patients_by(map(tuple, observed), patient)
    common = [np.array(pattern) for pattern, people in groups.items() if len(people) >= 5]
    for before, after in zip(observed, kept, strict=True):
        assert (after <= before).all()
        assert after.sum() >= max((c.sum() for c in common if (c <= before).all()), default=0)
    left = kept.any(axis=1)
    assert fewest(map(tuple, kept[left]), patient[left]) >= 5


@seeds
def test_k_patients_share_each_end_of_the_clipped_values(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(5, 40)
    values = rng.normal(size=size)
    patient = np.append(np.arange(5), rng.integers(30, size=size - 5))
    clipped = without_extremes(values, patient, 5)
    low, high = clipped.min(), clipped.max()
    assert_array_equal(clipped, values.clip(low, high))
    assert min(len(set(patient[clipped == end])) for end in (low, high)) >= 5
    if low < high:
        assert max(len(set(patient[beyond])) for beyond in (values < low, values > high)) < 5
    assert_array_equal(without_extremes(values, patient, 1), values)


@pytest.mark.parametrize("others", [4, 6, 12])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_patient_with_most_of_the_rows_is_still_clipped(others, sign):
    values = sign * np.append(np.arange(others), np.full(30, 1e6))
    patient = np.append(np.arange(others), np.full(30, 99))
    assert np.abs(without_extremes(values, patient, 5)).max() < others


@seeds
def test_merged_cells_have_k_patients_or_none(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(5, 60)
    cell = rng.choice(5, size, p=rng.dirichlet(np.full(5, 0.6)))
    patient = np.append(np.arange(5), rng.integers(40, size=size - 5))
    merged = merge_small_cells(cell, 4, patient, 5)
    assert fewest(merged, patient) >= 5
    assert ((merged == cell) | (merged == 4)).all()
    if fewest(cell, patient) >= 5:
        assert_array_equal(merged, cell)
    assert_array_equal(merge_small_cells(cell, 4, patient, 1), cell)


@seeds
def test_both_sides_of_a_holdout_have_k_patients_or_none_in_each_pattern(seed):
    rows, least = random_rows(seed)
    rows = coarsen(rows, SCHEMA, least).rows
    sides = np.column_stack([rows.observed, np.isnan(rows.outcome), safe_holdout(rows, 0.2, least)])
    assert fewest(map(tuple, sides), rows.patient) >= least
    assert not safe_holdout(rows, 0, least).any()


def test_a_holdout_has_about_its_share():
    patient = np.random.default_rng(0).integers(2**40, size=2000)
    rows = Rows.of((np.zeros((2000, 1)),), np.zeros(2000), patient)
    assert safe_holdout(rows, 0.2, 5).mean() == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize("repeated", [False, True])
def test_columns_with_gaps_are_clipped_together_as_each_is_alone(repeated):
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(30, 60))
    columns[rng.random(columns.shape) > np.linspace(0, 1, 30)[:, None]] = np.nan
    patient = rng.integers(25, size=60) if repeated else np.arange(60)
    together = without_extremes(columns, patient if repeated else None, 5)
    for values, clipped in zip(columns, together, strict=True):
        own = [values[(patient == p) & ~np.isnan(values)] for p in set(patient[~np.isnan(values)])]
        lows, highs = sorted(map(min, own)), sorted(map(max, own))
        if len(own) >= 5 and lows[4] <= highs[-5]:
            values = values.clip(lows[4], highs[-5])
        elif own:
            values = 0 * values + np.median([(min(each) + max(each)) / 2 for each in own])
        assert_array_equal(clipped, values)
