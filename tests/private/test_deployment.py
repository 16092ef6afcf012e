"""From `site describe` to the ledger, with a budget."""

import io

import pytest

from mosaic_server.results import load_results
from tests import support
from tests.federation import Deployment
from tests.mosaic.conftest import cli  # noqa: F401

SITE, EPSILON = "site00", "privacy.epsilon=20"


@pytest.fixture
def deployed(cli, tmp_path):  # noqa: F811
    return Deployment(cli, tmp_path, support.cohort(rows=1000, sites=2))


def test_a_study_is_proposed_approved_run_and_paid_for(deployed):
    site = deployed.root / SITE
    (deployed.data(SITE) / "policy.yaml").write_text("epsilon: 25")
    deployed.cli("site", "describe", site, "--outcome=y").refused("by name only")
    assert "ward" in deployed.call("site", "describe", site, "--outcome=y", EPSILON)
    assert "surgical" not in (site / "columns.json").read_text("utf-8")
    deployed.propose().refused(SITE, "by name only")
    assert "'site01' described" in deployed.propose(EPSILON).succeeded().err

    deployed.call("check", deployed.data(SITE), "--study", deployed.file)
    shown = deployed.approve(SITE).succeeded()
    assert "Of its budget of 25, 5.00 is then left" in shown.out
    assert "is over 10" in shown.err and "described without" not in shown.err
    assert "described without" in deployed.approve("site01").succeeded().err
    deployed.run()
    assert load_results(deployed.out).overall.r2 > 0.3
    spent = "ε = 20 at δ = 1e-06, of a budget of 25"
    assert spent in deployed.call("ledger", site / "ledger.jsonl")
    assert spent in (site / "report.html").read_text("utf-8")

    deployed.propose(EPSILON).succeeded()
    deployed.approve(SITE).refused("allows 25")


def test_without_epsilon_the_question_names_the_risk_in_small_groups(deployed, monkeypatch):
    deployed.propose().succeeded()
    monkeypatch.setattr("sys.stdin", io.StringIO("n\ny\n"))
    asked = deployed.call("site", "approve", deployed.root / SITE, deployed.file, "--by=Ann")
    assert "may work out their outcome" in asked
