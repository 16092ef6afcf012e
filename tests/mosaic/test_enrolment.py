"""From empty folders to a proposed study, through the commands."""

import json
import re

import polars as pl
import pytest
from numpy.testing import assert_allclose

from tests import support
from tests.federation import Deployment

SITE = "site00"


@pytest.fixture
def deployed(cli, tmp_path):
    return Deployment(cli, tmp_path, support.cohort(rows=240))


def fingerprints(text):
    return re.findall(r"(?:[0-9a-f]{4} ){7}[0-9a-f]{4}", text)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_the_whole_flow_predicts_as_the_simulation_does(deployed, tmp_path):
    deployed.agree().run()
    assert "fit the study" in deployed.call("check", deployed.data(SITE), "--study", deployed.file)
    assert "is finished" in deployed.call("status", deployed.out)
    simulated = support.run(deployed.frame, tmp_path / "simulated").folder / "sites"
    ours, theirs = (
        support.predictions(folder / SITE / "model", deployed.data(SITE))
        for folder in (tmp_path, simulated)
    )
    assert_allclose(ours, theirs, atol=1e-9)


def test_private_keys_are_the_owners_and_in_no_other_file(deployed, tmp_path):
    deployed.agree()
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    keys = [path for path in files if b"PRIVATE KEY" in path.read_bytes()]
    names = ["authority.key", "server.key", *["flower.key", "identity.pem", "tls.key"] * 3]
    assert sorted(key.name for key in keys) == sorted(names)
    for key in keys:
        assert key.stat().st_mode & 0o777 == 0o600
        lines = key.read_bytes().splitlines()[1:-1]
        secret = lines[-2] if key.name == "flower.key" else lines[0]
        assert [path for path in files if secret in path.read_bytes()] == [key]


def test_fingerprints_match_at_both_ends(deployed):
    printed = deployed.printed
    authority, *sites = fingerprints(printed["enrol"])
    assert fingerprints(printed["init"]) == fingerprints(printed["accept", SITE]) == [authority]
    assert [fingerprints(printed["init", site])[0] for site in deployed.sites] == sites
    proposed = fingerprints(deployed.propose().out)
    assert proposed[:-1] == sites
    assert fingerprints(deployed.approve(SITE).out) == proposed


def test_an_edited_enrolment_is_refused(cli, deployed, tmp_path):
    edit(enrolment := tmp_path / SITE / "enrolment.json", SITE, "another")
    cli("coordinator", "enrol", deployed.folder, enrolment).refused("another", "not signed")


@pytest.mark.parametrize(("old", "new"), [("surgical", "burns"), ('"died"', '"y"')])
def test_an_edited_columns_file_is_refused(deployed, tmp_path, old, new):
    deployed.describe(SITE, "died")
    edit(tmp_path / SITE / "columns.json", old, new)
    deployed.propose().refused(SITE, "not signed")


def test_a_name_is_reused_only_after_a_revocation(cli, deployed, tmp_path):
    deployed.call("site", "init", tmp_path / "new", "--name=SITE00", "--data", deployed.data(SITE))
    enrol = ("coordinator", "enrol", deployed.folder, tmp_path / "new" / "enrolment.json")
    cli(*enrol).refused(SITE, "already enrolled", "revoke")
    deployed.call("coordinator", "revoke", deployed.folder, SITE)
    deployed.call(*enrol)
    deployed.propose().refused(SITE, "not enrolled")


def test_keys_are_never_overwritten_and_names_are_checked(cli, deployed, tmp_path):
    data = ("--data", deployed.data(SITE))
    cli("site", "init", tmp_path / SITE, "--name=a", *data).refused("already holds")
    cli("coordinator", "init", deployed.folder, "--host=localhost").refused("already holds")
    for name in ("../up", "ж" * 40):
        cli("site", "init", tmp_path / "new", "--name", name, *data).refused(name)


def test_a_wrong_invitation_is_refused(cli, deployed, tmp_path):
    invitations = deployed.folder / "invitations"
    cli("site", "accept", tmp_path / SITE, invitations / "site01.json").refused("keys of 'site01'")
    deployed.call("coordinator", "init", tmp_path / "other", "--host=localhost")
    invitation = json.loads((own := invitations / f"{SITE}.json").read_text())
    authority = (tmp_path / "other" / "authority.crt").read_text()
    own.write_text(json.dumps(invitation | {"authority": authority}))
    cli("site", "accept", tmp_path / SITE, own).refused("damaged")


def test_a_wrong_kind_of_file_is_refused(cli, deployed, tmp_path):
    columns, table = tmp_path / SITE / "columns.json", deployed.data(SITE) / "labs.csv"
    cli("coordinator", "enrol", deployed.folder, columns).refused(columns, "Give a site's enrol")
    cli("check", deployed.data(SITE), "--study", columns).refused(columns, "study file")
    cli("site", "accept", tmp_path / SITE, table).refused(table, "invitation")
    nothing = ("seed=1", "--outcome=y", "--out", tmp_path / "study.json")
    cli("coordinator", "propose", deployed.folder, *nothing).refused("columns.json")
    edit(columns, '"protocol": 3', '"protocol": 7')
    deployed.propose().refused(SITE, "protocol 7", "protocol 3")


def test_propose_lists_all_conflicts_at_once(deployed):
    edit(deployed.data("site01") / "labs.csv", "sodium", "natrium")
    words = pl.col("died").replace_strict({0: "no", 1: "yes"})
    rows = deployed.frame.filter(site="site02").with_columns(smoker=pl.col("ward"), y=words)
    support.write_site(rows, deployed.data("site02"))
    for site in deployed.sites:
        deployed.describe(site)
    columns = ("'sodium'", "'natrium'", "'smoker'")
    deployed.propose("reading.categorical=[absent]").refused(*columns, "'absent'", "binary at some")
    deployed.describe(SITE, "died")
    deployed.propose().refused(*columns, "outcome 'died'")
    assert not deployed.file.exists()


def test_the_columns_file_holds_no_rare_level(deployed, tmp_path):
    ward = pl.when(pl.int_range(pl.len()) < 3).then(pl.lit("burns")).otherwise("ward")
    rows = deployed.frame.filter(site=SITE).with_columns(ward=ward, split=pl.lit("train"))
    support.write_site(rows, deployed.data(SITE))
    assert "history+labs+scan" in deployed.describe(SITE)
    text = (tmp_path / SITE / "columns.json").read_text()
    assert ("medical" in text, "burns" in text) == (True, False)
    assert deployed.events(SITE)[-1].content == json.loads(text)["description"]
