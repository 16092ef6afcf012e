"""Subgroups and an existing score, as a site reads them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mosaic_client.cohort import read_cohort
from mosaic_client.disclosure import rows_digest
from mosaic_client.layout import read_site
from mosaic_client.policy import Policy
from mosaic_shared.errors import DataError, PolicyError, SettingsError
from mosaic_shared.study.settings import Settings
from mosaic_shared.study.terms import Study

LABELS = (
    "id,y,split,Sex,apache,kind\nd,1,test,F,,x\nc,0,test,m,7,y\nb,1,train,,2.5,z\na,0,train,f,1,x\n"
)


@pytest.fixture
def site(tmp_path):
    (tmp_path / "labels.csv").write_text(LABELS)
    (tmp_path / "labs.csv").write_text("id,crp\na,1\nb,2\nc,3\nd,4\n")
    (tmp_path / "admin.csv").write_text("id,age,first ward\nc,70,1.0\na,40,1\nb,,2\nzz,90,3\n")
    return tmp_path


def read(site, outcome="y", **settings):
    return read_cohort(site, Settings(outcome=outcome, exclude=("admin",), **settings))


@pytest.mark.parametrize(
    ("text", "levels"),
    [
        ("sex", ["f", "", "m", "f"]),
        ("'first ward'", ["1", "2", "1", ""]),
        ("age >= 65", ["no", "", "yes", ""]),
        ("sex != f", ["no", "", "yes", "no"]),
        ("age is known", ["yes", "no", "yes", "no"]),
        ("first age", ["yes", "", "yes", ""]),
    ],
)
def test_a_subgroup_is_a_column_or_a_rule(site, text, levels):
    assert read(site, subgroups=(text,)).annotations.subgroups[text].tolist() == levels


def test_annotations_follow_the_eligible_subjects(site):
    cohort = read(site, baseline="APACHE", eligibility=("crp > 1",))
    assert_array_equal(cohort.annotations.baseline[cohort.test.subjects], [7, np.nan])
    assert cohort.schema.names == ("labs",)


def test_a_lacking_column_is_unknown_with_a_note(site):
    cohort = read(site, subgroups=("race", "bmi is known"), baseline="sofa")
    assert {*np.concatenate([*cohort.annotations.subgroups.values()])} == {""}
    assert np.isnan(cohort.annotations.baseline).all()
    assert sum("counts as unknown" in note for note in cohort.notes) == 3


def test_unusable_annotations_are_refused(site):
    with pytest.raises(DataError, match="row 2, column 'kind'"):
        read(site, baseline="kind")
    with pytest.raises(SettingsError, match="several classes"):
        read(site, "kind", baseline="apache")
    with pytest.raises(SettingsError, match="subgroup rule 'age = 3'"):
        read(site, subgroups=("age = 3",))
    (site / "admin.csv").write_text("id,age\n" + "".join(f"p{n},{n}\n" for n in range(21)))
    with pytest.raises(DataError, match=r"over 20 levels.*'age >= NUMBER'"):
        read(site, subgroups=("age",))


@pytest.mark.parametrize("given", [{"subgroups": ("age > 3",)}, {"baseline": "age"}])
def test_the_policy_must_allow_the_columns(given):
    study = Study("run", (None,), Settings(outcome="y", **given))
    Policy(columns=("y", "Age")).check(study)
    with pytest.raises(PolicyError, match="reads 'age'"):
        Policy(columns=("y",)).check(study)


@pytest.mark.parametrize("cells", ["f,7", "m,8"])
def test_annotations_are_in_the_digest(site, cells):
    def digest():
        cohort = read(site, subgroups=("sex",), baseline="apache")
        return rows_digest(cohort, cohort.training)

    before = digest()
    assert digest() == before
    (site / "labels.csv").write_text(LABELS.replace("m,7", cells))
    assert digest() != before


def test_prediction_reads_none_of_them(site):
    settings = Settings(outcome="y", subgroups=("race",), baseline="kind")
    files = read_site(site, settings, read(site).schema, scoring=True)
    assert not files.subgroups
    assert "race" not in str(files.notes)
