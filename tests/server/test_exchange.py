"""Flower's two apps on a faulty network, with a clock that only the coordinator's sleep moves."""

import math
import shutil
import uuid
from collections import Counter

import pytest
from flwr.app import Context, Error, Message, RecordDict
from flwr.supercore.task_identity import TaskIdentity
from msgspec.structs import replace

from mosaic_client.app import app as client_app
from mosaic_server import exchange
from mosaic_server.app import app as server_app
from mosaic_server.app import run_config
from mosaic_server.job import Job, read_status
from mosaic_server.refusals import SitesRefusedError
from mosaic_shared.errors import MosaicError, ProtocolError
from mosaic_shared.protocol.flower import unwrap, wrap
from mosaic_shared.protocol.messages import Reply, Request
from mosaic_shared.records import from_bytes, to_bytes
from tests import support
from tests.federation import Consortium
from tests.mosaic import conftest

cli = conftest.cli
SITE, ROUND = "site01", 3
NODES = {"site00": 10, SITE: 11}


def context(node_config=None, run_config=None):
    return Context(0, 0, node_config or {}, RecordDict(), run_config or {})


def stamp(message):
    """Give a message the id that a SuperLink would."""
    message.metadata.__dict__["_message_id"] = uuid.uuid4().hex
    return message.metadata.message_id


class Network:
    """`fault` turns SITE's reply in ROUND, and its attempt, into (delay, message) pairs."""

    def __init__(self, study):
        # Flower builds no message until its runtime has set these.
        TaskIdentity.run_id = TaskIdentity.node_id = TaskIdentity.task_id = 1
        self.study = study
        self.nodes = {NODES[each.name]: context(each.node_config) for each in study.hospitals}
        self.now, self.absent_until, self.on_sleep = 0.0, 0.0, lambda: None
        self.fault = lambda _, reply, __: [(0, reply)]
        self.attempts, self.transit = Counter(), []

    def monotonic(self):
        return self.now

    def sleep(self, _):
        self.now += 1
        self.on_sleep()

    def get_node_ids(self):
        return [n for n in self.nodes if n != NODES[SITE] or self.now >= self.absent_until]

    def push_messages(self, messages):
        names = []
        for message in messages:
            names.append(stamp(message))
            node = message.metadata.dst_node_id
            reply = client_app(message, self.nodes[node])
            self.attempts[key := (node, from_bytes(unwrap(message), Request).round)] += 1
            faulty = key == (NODES[SITE], ROUND)
            sent = self.fault(message, reply, self.attempts[key]) if faulty else [(0, reply)]
            self.transit += [(self.now + delay, each) for delay, each in sent]
        return names

    def pull_messages(self, _):
        """Delivers all that has arrived, whether or not it is still wanted."""
        arrived = [message for at, message in self.transit if at <= self.now]
        self.transit = [(at, message) for at, message in self.transit if at > self.now]
        return arrived

    def coordinate(self, patience=1000):
        job = Job(self.study.study, str(self.study.out), patience)
        server_app(self, context(run_config=run_config(job, NODES)))


def consortium(folder):
    data = support.write_sites(support.cohort(rows=160, sites=2), folder / "data")
    return Consortium(data, folder / "out")


def scores(study):
    return support.predictions(study.out / "model", study.data / SITE).tolist()


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    (study := consortium(tmp_path_factory.mktemp("undisturbed"))).run()
    return study


@pytest.fixture
def network(tmp_path, monkeypatch):
    monkeypatch.setattr(exchange, "time", network := Network(consortium(tmp_path)))
    return network


def failed(request):
    return Message(Error(0, "The node went away."), reply_to=request)


FAULTS = {
    "lost": (2, lambda _, reply, attempt: [(0, reply)] if attempt > 1 else []),
    "error": (2, lambda request, reply, attempt: [(0, reply if attempt > 1 else failed(request))]),
    "duplicate": (1, lambda _, reply, __: [(0, reply), (0, reply)]),
    "late": (2, lambda _, reply, attempt: [(0 if attempt > 1 else exchange.RESEND_SECONDS, reply)]),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_each_site_is_added_once_whatever_the_network_does(network, undisturbed, fault):
    attempts, network.fault = FAULTS[fault]
    network.coordinate()
    assert network.attempts.pop((NODES[SITE], ROUND)) == attempts
    assert set(network.attempts.values()) == {1}
    assert scores(network.study) == scores(undisturbed)
    lines = network.study.hospitals[1].folder.ledger.verified()[1]
    assert len({line.event.digest for line in lines if line.event.round == ROUND}) == 1


def test_a_reply_that_arrives_in_a_later_round_is_ignored(network, undisturbed):
    def again_later(_, reply, __):
        network.absent_until = 5
        return [(0, reply), (2, reply)]

    network.fault = again_later
    network.coordinate()
    assert not network.transit
    assert scores(network.study) == scores(undisturbed)


def test_a_push_that_drops_a_message_mistakes_no_site_for_another(network, undisturbed):
    push = network.push_messages
    network.push_messages = lambda messages: push(messages if network.now else messages[1:])
    network.coordinate()
    assert scores(network.study) == scores(undisturbed)


def test_a_site_that_keeps_failing_is_not_flooded(network):
    network.fault = lambda request, *_: [(0, failed(request))]
    with pytest.raises(MosaicError, match=SITE):
        network.coordinate(patience=100)
    assert 2 < network.attempts[NODES[SITE], ROUND] < 12


def test_an_absent_site_is_named_and_waited_for(network, undisturbed, cli, caplog):
    shown = []

    def look():
        if network.now == 10:
            shown.extend(cli("status", network.study.out).succeeded().out.splitlines())
            with pytest.raises(MosaicError, match="already running"):
                network.coordinate()
            assert read_status(network.study.out).state == "running"

    network.absent_until, network.on_sleep = 40, look
    network.coordinate()
    assert "is running" in shown[0]
    assert shown[1].startswith("Round 1: ")
    assert shown[2:] == ["Connected: site00", f"Not connected: {SITE}", f"Waiting for: {SITE}"]
    assert f"Round 1 is waiting for {SITE} (not connected)." in caplog.text
    assert scores(network.study) == scores(undisturbed)


def test_patience_with_a_silent_site_stops_the_run_resumably(network, undisturbed, caplog):
    network.fault = lambda _, reply, attempt: [(0 if attempt > 1 else math.inf, reply)]
    with pytest.raises(MosaicError, match=f"Round {ROUND} waited 60 s for {SITE}\\. .*resume"):
        network.coordinate(patience=60)
    assert f"Round {ROUND} is waiting for {SITE}." in caplog.text
    status = read_status(network.study.out)
    assert (status.state, status.round, status.waiting_for) == ("stopped", ROUND, (SITE,))
    network.coordinate()
    assert network.attempts[NODES[SITE], ROUND - 1] == 1
    assert scores(network.study) == scores(undisturbed)


def test_status_does_not_call_a_killed_coordinator_running(network, cli):
    copy = network.study.out.with_name("killed")
    network.absent_until, network.on_sleep = 1, lambda: shutil.copytree(network.study.out, copy)
    network.coordinate()
    shown = cli("status", copy).succeeded().out
    assert "is stopped" in shown
    assert "Start it again" in shown


@pytest.mark.parametrize(
    ("altered", "words"),
    [
        (lambda reply: to_bytes(replace(reply, site="site00")), "another site's name"),
        (lambda reply: to_bytes(reply)[:-9], "malformed"),
        (lambda reply: to_bytes(replace(reply, receipt=None)), "not signed"),
    ],
)
def test_a_bad_reply_stops_the_run_and_names_the_site(network, altered, words):
    network.fault = lambda request, reply, _: [
        (0, Message(wrap(altered(from_bytes(unwrap(reply), Reply))), reply_to=request))
    ]
    with pytest.raises(ProtocolError, match=f"{SITE}.*{words}"):
        network.coordinate()
    assert words in read_status(network.study.out).problem


def test_restarting_a_finished_run_changes_nothing(undisturbed):
    def files():
        return {path: path.read_bytes() for path in undisturbed.out.rglob("*") if path.is_file()}

    before = files()
    assert not undisturbed.run().sent
    assert files() == before


@pytest.mark.parametrize("broken", ["state", "state/identity.pem", "ledger.jsonl", "notes.txt"])
def test_no_exception_text_leaves_an_unusable_folder(tmp_path, broken):
    study = consortium(tmp_path)
    path = study.out / "sites" / SITE / broken
    if path.is_dir():
        shutil.rmtree(path)
        path.touch()
    else:
        path.unlink(missing_ok=True)
        path.mkdir()
    with pytest.raises(SitesRefusedError, match=SITE) as refused:
        study.run()
    for words in (tmp_path.name, "Errno", "Error"):
        assert words not in f"{refused.value}{study.grid.received}"


def test_a_node_with_a_faulty_config_refuses_instead_of_raising(network):
    del network.nodes[NODES[SITE]].node_config["data"]
    with pytest.raises(SitesRefusedError, match=SITE):
        network.coordinate()
