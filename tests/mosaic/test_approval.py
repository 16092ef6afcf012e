"""No statistic leaves a site but for the very study that it has approved."""

import io
from datetime import timedelta
from functools import partial

import polars as pl
import pytest
from msgspec.structs import replace

from mosaic_client import approval
from mosaic_server.refusals import SitesRefusedError
from mosaic_server.results import load_results
from mosaic_shared.protocol.messages import Request
from tests import support
from tests.federation import Deployment

SITE = "site00"


@pytest.fixture
def deployed(cli, tmp_path):
    return Deployment(cli, tmp_path, support.cohort(rows=240))


def withdraw(deployed, _):
    deployed.call("site", "withdraw", deployed.root / SITE, "--by=Bo")
    return f"'{SITE}' has not approved"


def expire(deployed, monkeypatch):
    deployed.approve(SITE, "--days=0").succeeded()
    tomorrow = approval.today() + timedelta(1)
    monkeypatch.setattr(approval, "today", lambda: tomorrow)
    return f"'{SITE}' approved this study, but the approval has expired"


def test_the_dry_run_sends_and_writes_nothing(cli, deployed, tmp_path, monkeypatch):
    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    deployed.propose("privacy.masking=false").succeeded()
    before = files()
    monkeypatch.setattr("sys.stdin", io.StringIO("y\nn\n"))
    declined = cli("site", "approve", tmp_path / SITE, deployed.file, "--by=Ann")
    deployed.call("check", deployed.data(SITE), "--study", deployed.file)
    assert declined.code
    assert "NOT masked" in declined.out
    assert "will read this site's own sums" in declined.err
    assert files() == before


@pytest.mark.parametrize(("typed", "options"), [("n\ny\n", ()), ("y\n", ("--no-share-metrics",))])
def test_a_site_may_decline_to_share_its_metrics(cli, deployed, monkeypatch, typed, options):
    deployed.agree()
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    shown = cli("site", "approve", deployed.root / SITE, deployed.file, "--by=Ann", *options)
    assert ("each common pattern" in shown.succeeded().out) == (not options)
    assert "declining the sharing" in deployed.call("ledger", deployed.root / SITE / "ledger.jsonl")
    assert "stay here" in deployed.approve(SITE).succeeded().out  # a renewal keeps the answer
    deployed.run()
    results = load_results(deployed.out)
    assert results.evaluated_sites == 2
    assert set(results.by_site) == set(results.patterns_by_site) == set(deployed.sites) - {SITE}
    deployed.approve(SITE, "--share-metrics").refused("cannot gain them now")


def test_an_approval_cannot_loosen_the_policy(deployed):
    (deployed.data(SITE) / "policy.yaml").write_text("share_metrics: false")
    assert "stay here" in deployed.agree().approve(SITE, "--share-metrics").succeeded().out


def test_an_unapproved_study_is_refused(deployed):
    deployed.propose().succeeded()
    for site in deployed.sites[1:]:
        deployed.approve(site).succeeded()
    assert deployed.refusal().startswith(f"Site '{SITE}' has not approved")


def test_changed_terms_are_refused(deployed, tmp_path):
    study = deployed.agree().study
    settings = replace(study.settings, privacy=replace(study.settings.privacy, masking=False))
    rekeyed = (*study.roster[:2], replace(study.roster[2], identity=bytes(32)))
    changes = [{"settings": settings}, {"roster": study.roster[:2]}, {"roster": rekeyed}]
    for number, change in enumerate([*changes, {"schema": None}, {"run": "another"}]):
        deployed.out = tmp_path / f"changed{number}"
        assert f"'{SITE}' has not approved" in deployed.refusal(replace(study, **change))


@pytest.mark.parametrize("end", [withdraw, expire])
def test_an_ended_approval_is_refused(deployed, monkeypatch, end):
    words = end(deployed.agree(), monkeypatch)
    assert words in deployed.refusal()


@pytest.mark.parametrize("end", [withdraw, expire])
def test_a_run_stops_when_an_approval_ends_and_resumes_on_a_new_one(deployed, monkeypatch, end):
    deployed.agree().run_until(4)
    with pytest.raises(SitesRefusedError, match=end(deployed, monkeypatch)):
        deployed.run()
    assert [event.kind for event in deployed.events(SITE) if event.round == 4] == ["refusal"]
    assert SITE in deployed.call("status", deployed.out).splitlines()[-1]
    deployed.approve(SITE).succeeded()
    deployed.run()
    assert next(deployed.grid.rounds())[0].round == 4
    for site in deployed.sites:
        rounds = [e.round for e in deployed.events(site) if e.round and e.kind != "refusal"]
        assert rounds == list(range(1, len(rounds) + 1))


def test_an_extra_column_is_refused(cli, deployed):
    deployed.agree()
    labs = deployed.data(SITE) / "labs.csv"
    pl.read_csv(labs).with_columns(troponin=pl.col("crp") * 2).write_csv(labs)
    cli("check", deployed.data(SITE), "--study", deployed.file).refused("labs.csv", "troponin")
    deployed.approve(SITE).refused("troponin")
    assert f"'{SITE}' has other columns" in deployed.refusal()
    assert "troponin" not in str(deployed.grid.received)


def test_another_protocol_is_refused_with_both_versions(deployed, monkeypatch):
    deployed.agree()
    monkeypatch.setattr("mosaic_client.site.PROTOCOL_VERSION", 7)
    assert f"'{SITE}' speaks protocol 7, and the coordinator 3" in deployed.refusal()


def test_a_newer_coordinator_is_named_at_the_site(deployed, monkeypatch):
    monkeypatch.setattr("mosaic_server.federation.Request", partial(Request, protocol=7))
    deployed.agree().refusal()
    assert "protocol 7, and this site 3" in (deployed.root / SITE / "problem.txt").read_text()


def test_decisions_need_a_name_and_are_in_the_ledger(cli, deployed):
    deployed.agree()
    cli("site", "withdraw", deployed.root / SITE, "--by= ").refused("--by")
    cli("site", "withdraw", deployed.root / SITE, "--by=Bo", "--run=other").refused("no such")
    withdraw(deployed, None)
    shown = deployed.call("ledger", deployed.root / SITE / "ledger.jsonl")
    assert shown.index("Ann approved") < shown.index("Bo withdrew")


def test_a_site_off_the_roster_cannot_approve(deployed):
    deployed.propose(sites=deployed.sites[1:]).succeeded()
    deployed.approve(SITE).refused("roster", SITE)
