"""Named linear attacks on one planted patient. Passing proves nothing about other attacks."""

from functools import cache

import pytest

from tests.privacy.canaries import CANARIES, ID, RARE_LEVEL, planted, record, recovered

EXPOSED_WITHOUT_LIMITS = dict.fromkeys(CANARIES, frozenset({"value", "outcome"})) | {
    "extreme value": {"extreme"},
    "lone unlabelled patient": {"value"},
}
DROPPED = {
    "unique pattern": {"sodium": 131.0, "grade": "unheard of", "y": -1.0},
    "lone unlabelled patient": {"sodium": 131.0, "ward": "cardiac"},
    # The telling cell becomes the commonest level, just as a unique level in it would.
    "combination of indicators": {"inhaler": 7.0},
}


@pytest.fixture(scope="module")
def transcript(tmp_path_factory):
    @cache
    def recorded(canary, *overrides, **changes):
        return record(planted(canary, **changes), tmp_path_factory.mktemp("canary"), *overrides)

    return recorded


@pytest.mark.parametrize("canary", CANARIES)
def test_no_id_or_rare_level_reaches_the_coordinator(transcript, canary):
    received = transcript(canary).received
    assert b"surgical" in received
    for secret in (ID, RARE_LEVEL, *planted(canary)["id"]):
        assert secret.encode() not in received


def test_without_limits_the_rare_level_does(transcript):
    assert RARE_LEVEL.encode() in transcript("unique level", "privacy.min_count=1").received


@pytest.mark.parametrize("canary", CANARIES)
def test_least_squares_returns_nothing_of_the_canary(transcript, canary):
    assert not recovered(transcript(canary))


@pytest.mark.parametrize("canary", CANARIES)
def test_without_limits_least_squares_returns_the_canary(transcript, canary):
    assert recovered(transcript(canary, "privacy.min_count=1")) == EXPOSED_WITHOUT_LIMITS[canary]


@pytest.mark.parametrize(
    ("canary", "change"),
    [
        ("unique level", {"ward": "almshouse"}),  # sorts first, so every level's code moves
        ("extreme value", {"sodium": 1e9}),
    ],
)
def test_no_round_depends_on_a_rare_name_or_an_extreme_size(transcript, canary, change):
    assert transcript(canary).contents() == transcript(canary, **change).contents()


def test_no_round_depends_on_the_size_of_an_extreme_outcome(transcript):
    first, second = (transcript("extreme value", y=y) for y in (1e6, 1e9))
    assert first.contents() == second.contents()


@pytest.mark.parametrize("canary", DROPPED)
def test_a_dropped_value_moves_only_the_test_metrics(transcript, canary):
    """Local calibration uses the true rows."""
    first, second = transcript(canary).contents(), transcript(canary, **DROPPED[canary]).contents()
    assert [name for name, _ in first[-2:]] == ["Calibrate", "Evaluate"]
    assert first[:-2] == second[:-2]


@pytest.mark.parametrize("canary", DROPPED)
def test_without_test_rows_a_dropped_value_moves_nothing(transcript, canary):
    first, second = (transcript(canary, test_rows=False, **c) for c in ({}, DROPPED[canary]))
    assert first.contents() == second.contents()


def test_a_value_that_is_kept_does_move_the_totals(transcript):
    first, second = transcript("unique level"), transcript("unique level", sodium=139.0)
    assert first.contents()[:-2] != second.contents()[:-2]
