"""The ledger records all that leaves, shows any change, and survives a crash."""

import hashlib
import json
import math
import os
import shutil

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from mosaic_client.folder import SiteFolder
from mosaic_client.ledger import Event, Ledger
from mosaic_client.site import Site
from mosaic_shared.errors import LedgerError
from mosaic_shared.protocol.messages import Refusal, Reply, Sum
from mosaic_shared.records import from_bytes, to_bytes
from tests import support
from tests.federation import Consortium, PowerCutError
from tests.mosaic import conftest

cli = conftest.cli
SITE = "site00"
WRITES = ("notes", "state", "line", "head")
CHANGES = {
    "changed": lambda lines, at: [*lines[:at], lines[at].replace(b"UTC", b"CET"), *lines[at + 1 :]],
    "removed": lambda lines, at: lines[:at] + lines[at + 1 :],
    "repeated": lambda lines, at: lines[: at + 1] + lines[at:],
    "moved": lambda lines, at: (
        [lines[at], *lines[:at], *lines[at + 1 :]] if at else [*lines[1:], lines[0]]
    ),
    "cut": lambda lines, at: lines[:at],
    "torn": lambda lines, at: [*lines[:at], lines[at][:-1]],
    "followed by text": lambda lines, at: [*lines[: at + 1], b"\xff note", *lines[at + 1 :]],
}


def consortium(folder):
    data = support.write_sites(support.cohort(rows=160, sites=2), folder / "data")
    return Consortium(data, folder / "out")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A study, with a copy of one site's folder as it stood before round 3."""
    study = consortium(tmp_path_factory.mktemp("ledger"))
    (study.data / SITE / "policy.yaml").write_text("share_metrics: false")
    with pytest.raises(PowerCutError):
        study.run(cut_before=3)
    shutil.copytree(study.out / "sites" / SITE, study.out / "earlier")
    study.all_rounds = [*list(study.grid.rounds())[:2], *study.run().rounds()]
    return study


@pytest.fixture
def ledger(finished, tmp_path):
    return SiteFolder(shutil.copytree(finished.out / "sites" / SITE, tmp_path / "site")).ledger


@pytest.fixture
def midway(finished, tmp_path):
    """Starts the site anew on its folder as it stood before round 3."""
    folder = shutil.copytree(finished.out / "earlier", tmp_path / "site")
    return lambda: Site(SITE, finished.data / SITE, folder)


def test_each_reply_has_its_line_and_carries_the_head(finished, ledger):
    approval, *lines = ledger.path.read_bytes().splitlines()
    assert json.loads(approval)["event"]["kind"] == "decision"
    for line, (request, replies) in zip(lines, finished.all_rounds, strict=True):
        event, reply = json.loads(line)["event"], next(r for r in replies if r.site == SITE)
        body, head = to_bytes(reply.body), reply.receipt.head
        assert (event["round"], event["query"]) == (request.round, type(request.query).__name__)
        assert (event["bytes"], event["digest"]) == (len(body), hashlib.sha256(body).hexdigest())
        assert (head.run, head.round) == (finished.study.run, request.round)
        assert head.lines == 1 + request.round
        assert head.last_line == hashlib.sha256(line).hexdigest()
        if isinstance(reply.body, Sum):
            size = request.fixed_point(request.query).word_bytes
            assert sum(map(math.prod, event["shapes"])) * size == reply.body.words.nbytes
        else:
            assert event["content"]
    assert event["withheld"] == ["all test rows: not shared"]


def test_an_intact_ledger_is_shown_in_words(cli, finished, ledger):
    for extra in ((), ("--receipts", finished.out / "receipts.json")):
        out = cli("ledger", ledger.path, *extra).succeeded().out
        for words in (f"What left {SITE}", "masked sum", "all test rows: not shared", "is intact"):
            assert words in out


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_to_any_line_is_found(cli, ledger, change):
    lines = ledger.path.read_bytes().splitlines(keepends=True)
    for at in range(len(lines)):
        ledger.path.write_bytes(b"".join(CHANGES[change](lines, at)))
        cli("ledger", ledger.path).refused(ledger.path, "not intact", "line")


def test_a_well_chained_line_beyond_the_head_is_found(cli, ledger):
    head = ledger.head_path.read_bytes()
    ledger.record(Event("declaration", "more"), SITE, SiteFolder(ledger.path.parent).identity())
    ledger.head_path.write_bytes(head)
    cli("ledger", ledger.path).refused("not covered by the signed head")


def test_a_missing_damaged_or_edited_head_is_found(cli, ledger):
    receipt = json.loads(ledger.head_path.read_bytes())
    *lines, _ = ledger.path.read_bytes().splitlines(keepends=True)
    ledger.path.write_bytes(b"".join(lines))
    receipt["head"] |= {
        "lines": len(lines),
        "last_line": hashlib.sha256(lines[-1][:-1]).hexdigest(),
    }
    ledger.head_path.write_text(json.dumps(receipt))
    cli("ledger", ledger.path).refused("not signed")
    ledger.head_path.write_text("{")
    cli("ledger", ledger.path).refused("ledger.head", "damaged")
    ledger.head_path.unlink()
    cli("ledger", ledger.path).refused("ledger.head", "not beside it")


def test_receipts_expose_an_older_or_a_rewritten_ledger(cli, finished, tmp_path):
    receipts, older = finished.out / "receipts.json", finished.out / "earlier" / "ledger.jsonl"
    assert "--receipts" in cli("ledger", older).succeeded().out
    cli("ledger", older, "--receipts", receipts).refused("has 3 lines", "signed for")
    rewritten = Ledger(tmp_path / "ledger.jsonl")
    rewritten.record(Event("declaration", "little"), SITE, Ed25519PrivateKey.generate())
    cli("ledger", rewritten.path, "--receipts", receipts).refused("different keys")
    cli("ledger", older, "--receipts", older).refused("no receipt")


def test_a_site_never_erases_a_line_because_its_head_is_older(ledger):
    identity, head = SiteFolder(ledger.path.parent).identity(), ledger.head_path.read_bytes()
    ledger.record(Event("declaration", "went out", round=1), SITE, identity)
    ledger.head_path.write_bytes(head)
    ledger.record(Event("declaration", "next", round=2), SITE, identity)
    assert [line.event.purpose for line in ledger.verified()[1][-2:]] == ["went out", "next"]


def test_a_site_does_not_continue_another_sites_ledger(ledger):
    with pytest.raises(LedgerError, match="other than this site's"):
        ledger.record(Event("declaration", "more"), SITE, Ed25519PrivateKey.generate())


@pytest.mark.parametrize("lost", ["ledger.jsonl", "ledger.head", "ledger.*"])
def test_nothing_leaves_once_the_ledger_is_lost(finished, midway, lost):
    for file in midway().folder.path.glob(lost):
        file.unlink()
    assert from_bytes(midway().reply(finished.grid.sent[0]), Reply).body == Refusal("ledger")


@pytest.mark.parametrize(("write", "torn"), [*((write, False) for write in WRITES), ("line", True)])
def test_a_crash_at_any_write_loses_nothing(finished, midway, monkeypatch, write, torn):
    request, writes, ledger = finished.grid.sent[0], iter(WRITES), midway().folder.ledger

    def crash(_):
        if next(writes) == write:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "fsync", crash)
        midway().reply(request)
    if torn:
        ledger.path.write_bytes(ledger.path.read_bytes()[:-40])
    uninterrupted = next(reply for reply in finished.all_rounds[2][1] if reply.site == SITE)
    reply = from_bytes(midway().reply(request), Reply)
    assert to_bytes(reply.body) == to_bytes(uninterrupted.body)
    approval, *lines = ledger.verified(reply.receipt)[1]
    assert approval.event.kind == "decision"
    assert [line.event.round for line in lines] == [1, 2, 3]


def test_a_refusal_is_recorded_too(cli, midway):
    midway().reply(b"not a request")
    assert "refusal (protocol)" in cli("ledger", midway().folder.ledger.path).succeeded().out
