import itertools
import os
import signal
import subprocess
import sys

import pytest
from msgspec.structs import replace

from mosaic_client.policy import Policy
from mosaic_client.private.budget import Budget, total_epsilon
from mosaic_shared.privacy.noise import study_rho
from mosaic_shared.protocol.messages import Declaration, Refusal, Sum
from mosaic_shared.protocol.private_queries import PrivateLevels
from mosaic_shared.protocol.queries import Describe
from mosaic_shared.records import to_bytes
from mosaic_shared.study.settings import Loss
from tests.federation import Consortium
from tests.private.lone_site import cohort, counts, write

RHO = 1e-3
KILLED_BEFORE_THE_HEAD_IS_SIGNED = """
import os, signal, sys
from pathlib import Path
from mosaic_client import ledger, site

ledger.write_atomically = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
site.Site("a", *map(Path, sys.argv[1:])).reply(sys.stdin.buffer.read())
"""


class Crash(BaseException):
    pass


def crashing(patch, step):
    """Before or after the `step`th sync or rename."""
    steps = itertools.count()

    def interrupted(call):
        def wrapper(*arguments):
            if next(steps) == step:
                raise Crash
            call(*arguments)
            if next(steps) == step:
                raise Crash

        return wrapper

    patch.setattr(os, "fsync", interrupted(os.fsync))
    patch.setattr(os, "replace", interrupted(os.replace))


def test_a_crash_at_any_step_neither_loses_nor_doubles_a_spend(site, monkeypatch):
    site.begin()
    for step in itertools.count():
        request, crashed = site.request(step + 2, counts(RHO / 10)), False
        with monkeypatch.context() as patch:
            crashing(patch, step)
            try:
                site.send(request)
            except Crash:
                crashed = True
        assert len(site.spent()) in ((step, step + 1) if crashed else (step + 1,))
        assert isinstance(site.send(request), Sum)
        assert len(site.spent()) == step + 1
        site.folder.ledger.verified()
        if not crashed:
            break
    assert step >= 14


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_killed_site_keeps_what_it_spent(site):
    site.begin()
    site.ask(2, counts(RHO))
    request = site.request(3, counts(2 * RHO))
    command = [sys.executable, "-c", KILLED_BEFORE_THE_HEAD_IS_SIGNED, site.data, site.folder.path]
    assert subprocess.run(command, input=request, check=False).returncode == -signal.SIGKILL
    assert site.spent() == [RHO, 2 * RHO]
    assert to_bytes(site.send(request)) == to_bytes(site.send(request))
    assert site.spent() == [RHO, 2 * RHO]


def test_a_retry_spends_once_even_after_another_line(site):
    site.begin()
    first = site.ask(2, counts(RHO))
    assert isinstance(site.ask(2, counts(2 * RHO)), Refusal)
    assert to_bytes(site.ask(2, counts(RHO))) == to_bytes(first)
    assert site.spent() == [RHO]


def test_equal_replies_of_two_studies_are_both_paid_for(site):
    replies = set()
    for _ in range(2):
        site.begin()
        replies.add(to_bytes(site.ask(2, PrivateLevels(RHO, (("history", "ward"),)))))
    assert len(replies) == 1
    assert site.spent() == [RHO, RHO]


def test_whole_studies_spend_their_epsilon_and_add_up(tmp_path):
    data = write(cohort("binomial", 600), tmp_path / "data" / "a")
    (data / "policy.yaml").write_text("epsilon: 1000\n")
    consortium = Consortium(data.parent, tmp_path / "run", "privacy.epsilon=500", "report=false")
    budget, totals = Budget(consortium.hospitals[0].folder, Policy(), consortium.study), []
    for run in ("first", "second"):
        consortium.approve(replace(consortium.study, run=run))
        consortium.out = tmp_path / run
        consortium.out.mkdir()
        consortium.run()
        totals.append(total_epsilon(budget.spends().values(), 1e-6))
    assert totals[0] == pytest.approx(500, rel=1e-4)
    assert 800 < totals[1] < 1000


def test_a_spent_budget_refuses_before_a_study_begins(site):
    (site.data / "policy.yaml").write_text("epsilon: 1.5\n")
    for _ in range(2):
        assert isinstance(site.begin(), Declaration)
        assert isinstance(site.ask(2, counts(study_rho(site.study.settings.privacy))), Sum)
    assert site.begin() == site.begin("privacy.epsilon=null") == Refusal("budget")
    assert len(site.spent()) == 2


def test_interleaved_studies_cannot_pass_the_budget(site):
    (site.data / "policy.yaml").write_text("epsilon: 1\n")
    requests = []
    for _ in range(2):
        site.begin()
        requests.append(site.request(2, counts(study_rho(site.study.settings.privacy))))
    assert isinstance(site.send(requests[0]), Sum)
    assert site.send(requests[1]) == Refusal("budget")


@pytest.mark.parametrize("share", [0.41, 0, -1, float("nan"), float("inf")])
def test_a_coordinator_that_overspends_is_refused(site, share):
    site.begin()
    whole = study_rho(site.study.settings.privacy)
    site.ask(2, counts(0.6 * whole))
    for _ in range(2):
        assert isinstance(site.ask(3, counts(share * whole)), Refusal)
    assert site.spent() == [0.6 * whole]


@pytest.mark.parametrize("harm", ["edited", "cut", "removed", "rolled back", "mark"])
def test_a_harmed_record_refuses(site, harm):
    files = site.folder.ledger.path, site.folder.ledger.head_path
    site.begin()
    site.send(older := site.request(2, counts(RHO)))
    backup = [file.read_bytes() for file in files]
    site.begin()
    site.ask(2, counts(RHO))
    site.send(older)  # must not move the mark back
    site.approve()
    if harm == "edited":
        files[0].write_bytes(files[0].read_bytes().replace(b'"rho":0.001', b'"rho":0.000', 1))
    elif harm == "cut":
        files[0].write_bytes(backup[0])
    elif harm == "mark":
        site.folder.last_spend.write_bytes(b"\xff")
    for file, content in zip(files, backup, strict=True):
        if harm == "removed":
            file.unlink()
        elif harm == "rolled back":
            file.write_bytes(content)
    assert site.ask(1, Describe()) == Refusal("ledger")


@pytest.mark.parametrize(
    "changes",
    [
        {"outcome": "days", "event": "y"},
        {"preset": "paper"},
        {"loss": Loss(align_by="contrastive")},
        {"subgroups": ("ward",)},
        {"kinds": {"labs": "wide"}},
    ],
)
def test_what_cannot_be_private_is_refused_before_any_spending(site, changes):
    assert isinstance(site.begin(**changes), Refusal)
    assert isinstance(site.ask(2, counts(RHO)), Refusal)
    assert site.spent() == []
