import polars as pl
import pytest

from tests.outcomes.cohorts import ASKING, cohort, with_cells, write_sites


@pytest.fixture
def simulate(cli, tmp_path):
    def call(frame, *extra):
        data = write_sites(frame, tmp_path / "data")
        return cli("simulate", data, "--outcome", "y", "--out", tmp_path / "run", *extra)

    return call


@pytest.mark.parametrize(
    ("family", "column", "value", "words"),
    [
        ("survival", "y", -1, "cannot be negative"),
        ("survival", "y", 1e200, "beyond"),
        ("survival", "died", 2, "0 for censoring"),
        ("poisson", "y", 1.5, "whole number"),
        ("poisson", "y", -1, "whole number"),
        ("poisson", "years", None, "exposure above 0"),
        ("poisson", "years", 0, "exposure above 0"),
        ("poisson", "years", 1e200, "beyond"),
    ],
)
def test_a_bad_cell_is_named(simulate, tmp_path, family, column, value, words):
    frame = with_cells(cohort(family), column, value, ["p00003"])
    simulate(frame, *ASKING[family]).refused("site0", "labels.csv", "row 3", repr(column), words)
    assert not (tmp_path / "run" / "model").exists()


@pytest.mark.parametrize(
    ("family", "extra", "words"),
    [
        ("survival", ["family=survival"], ["--event"]),
        ("survival", ["--event", "died", "family=poisson"], ["--event"]),
        ("survival", ["--event", "died", "exposure=years"], ["exposure="]),
        ("survival", ["--event", "dead"], ["'dead'", "--event"]),
        ("survival", ["--event", "y"], ["'y'", "another column"]),
        ("survival", ["--event", "died", "preset=paper"], ["preset=paper", "survival"]),
        ("poisson", ["exposure=days"], ["'days'", "exposure="]),
        ("poisson", ["exposure=y"], ["'y'", "another column"]),
        ("poisson", ["exposure=years", "family=gaussian"], ["exposure="]),
        ("gaussian", ["horizon=3"], ["horizon="]),
        ("gaussian", ["family=multiclass"], ["over 50 classes"]),
        ("multiclass", ["preset=paper"], ["preset=paper", "multiclass"]),
    ],
)
def test_contradictory_settings_are_refused(simulate, family, extra, words):
    simulate(cohort(family), *extra).refused(*words)


def test_two_text_classes_need_their_event_named(simulate):
    frame = cohort("multiclass").with_columns(pl.col("y").replace("normal", "luminal"))
    simulate(frame).refused("'y'", "event_level=LEVEL")
    assert "the event is basal" in simulate(frame, "event_level=basal").succeeded().out


def test_a_study_without_enough_events_says_so(simulate):
    frame = cohort("survival").with_columns(died=0)
    simulate(frame, "--event", "died").refused("'died'", "events")


def test_a_site_whose_counts_are_all_0_or_1_is_not_taken_for_binary(simulate):
    few = pl.when(site="site0").then(pl.col("y").clip(0, 1)).otherwise("y")
    frame = cohort("poisson").with_columns(y=few)
    assert "a count" in simulate(frame, "exposure=years").succeeded().out
