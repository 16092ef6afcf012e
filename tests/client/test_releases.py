"""A rerun that differs by one site or a few patients needs the officer's override."""

import polars as pl
import pytest

from mosaic_client.approval import approve
from mosaic_client.disclosure import Disclosure
from mosaic_client.enrolment import Hospital
from mosaic_client.policy import Policy
from mosaic_shared.study.settings import Settings
from mosaic_shared.study.terms import Study
from tests import support
from tests.federation import Deployment
from tests.mosaic import conftest
from tests.support import write_site

cli = conftest.cli
SITE = "site00"
# Complete rows, so that the disclosure limits keep them all.
FRAME = support.cohort(rows=900).drop_nulls()
ROWS = FRAME.filter(site=SITE)
OVERRIDE = "--override-rerun=A patient opted out"


def among(count, split="train", skip=0):
    return pl.col("id").is_in(ROWS.filter(split=split)["id"][skip : skip + count].to_list())


def changed(column, value, where):
    return ROWS.with_columns(pl.when(where).then(value).otherwise(column).alias(column))


FEW = {
    "added": pl.concat([ROWS, ROWS.filter(among(2)).with_columns(id="new" + pl.col("id"))]),
    "removed": ROWS.filter(~among(4)),
    "changed": changed("crp", pl.col("crp") + 1, among(1)),
    "given a new first level": changed("ward", pl.lit("burns"), among(3)),
    "relabelled": changed("y", 0.5, among(2)),
    "unlabelled": changed("y", None, among(2)),
    "removed from the test": ROWS.filter(~among(1, "test")),
    "changed in the test": changed("crp", 1.0, among(1, "test")),
    "relabelled in the test": changed("y", 0.5, among(1, "test")),
}


@pytest.fixture
def released(cli, tmp_path):
    deployed = Deployment(cli, tmp_path, FRAME)
    deployed.agree().run_until(3)
    return deployed


def rewrite(deployed, rows):
    support.write_site(rows, deployed.data(SITE))


def test_a_few_patients_are_refused_at_approval_and_in_the_run(released):
    earlier = released.study.run
    released.agree()
    for rows in FEW.values():
        rewrite(released, rows)
        released.approve(SITE).refused(earlier, "under 5 patients", "--override-rerun")
        assert f"'{SITE}' finds this run too like an earlier one" in released.refusal()


@pytest.mark.parametrize("rows", [ROWS, ROWS.reverse(), ROWS.filter(~among(5))])
def test_the_same_rows_or_many_others_are_allowed(released, rows):
    rewrite(released, rows)
    released.agree().run_until(3)


def test_test_rows_that_stay_at_the_site_may_change(released):
    rewrite(released, FEW["removed from the test"])
    released.agree("privacy.share_metrics=false").run_until(3)


def test_one_site_fewer_is_refused_unless_overridden(released):
    sites = released.sites[:2]
    released.propose(sites=sites).succeeded()
    for site in sites:
        released.approve(site).refused("only by site02")
        approve(Hospital.open(released.root / site).folder, site, released.study, "Ann", 1)
    assert "rule: rerun" in released.refusal()
    for site in sites:
        released.approve(site, OVERRIDE).succeeded()
    released.run()
    shown = released.call("ledger", released.root / SITE / "ledger.jsonl")
    assert "overrode the rerun rule" in shown
    assert "only by site02) because: A patient opted out" in shown


def test_one_site_more_is_refused(cli, tmp_path):
    deployed = Deployment(cli, tmp_path, FRAME)
    deployed.agree(sites=deployed.sites[:2]).run_until(3)
    deployed.propose().succeeded()
    deployed.approve(SITE).refused("only by site02")


def test_an_override_covers_no_later_risk(released):
    released.agree()
    accepted = ROWS.filter(~among(1))
    rewrite(released, accepted)
    released.approve(SITE, OVERRIDE).succeeded()
    rewrite(released, ROWS.filter(~among(1, skip=1)))
    assert "rule: rerun" in released.refusal()
    rewrite(released, accepted)
    released.run_until(3)
    released.propose().succeeded()
    released.approve(SITE).refused("--override-rerun")


def test_a_run_that_sent_no_sum_is_not_held_against_the_next(cli, tmp_path):
    deployed = Deployment(cli, tmp_path, FRAME)
    deployed.agree().run_until(2)
    rewrite(deployed, FEW["removed"])
    deployed.agree().run_until(3)


def test_a_damaged_memory_refuses(released):
    (file,) = Hospital.open(released.root / SITE).folder.releases.iterdir()
    file.write_bytes(b"")
    released.propose().succeeded()
    released.approve(SITE, OVERRIDE).refused(file, "damaged")


def test_a_subgroup_that_moves_by_a_few_patients_is_a_risk(tmp_path):
    site = write_site(ROWS, tmp_path / "site")
    ages = ROWS.filter(split="test").drop_nulls("y")["age"].unique().sort()

    def release(age):
        settings = Settings(outcome="y", subgroups=(f"age >= {age}",))
        return Disclosure(site, settings, Policy()).release(Study("run", (), settings))

    first = release(ages[-2])
    assert "subgroup" in next(release(ages[-1]).risks_beside(first, 5))
    assert not list(release(ages[len(ages) // 3]).risks_beside(first, 5))
