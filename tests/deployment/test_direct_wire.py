"""Large, malformed and wrongly shaped messages, on the wire and in the decoder."""

import gc
import json
import random
import tracemalloc
from contextlib import ExitStack, contextmanager, suppress

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from mosaic.config import resolve_settings
from mosaic.deployment.runtime import Deployment
from mosaic.deployment.serving import serve_study
from mosaic.run_folder import site_folders
from mosaic_client import direct
from mosaic_client.connection import Route
from mosaic_client.gate import Gate
from mosaic_client.site import Site
from mosaic_shared.errors import MosaicError, ProtocolError
from mosaic_shared.protocol.messages import Declaration, Reply, Request, Sum, body_digest, octets
from mosaic_shared.protocol.stream import GREATEST_MESSAGE_BYTES, PART_BYTES, next_message, parts
from mosaic_shared.records import from_bytes, to_bytes
from tests import federation, support
from tests.deployment.test_direct_guards import SECONDS, Network, in_thread, until

SPARE_BYTES = 2**20
BAD = b"a message that is framed wrongly"
BAD_FRAMES = {
    "over the limit": [(GREATEST_MESSAGE_BYTES + 1).to_bytes(8)],
    "does not begin with its size": [b"abc"],
    "do not add up": [(5).to_bytes(8), b"abc"],
    "larger than max": [bytes(PART_BYTES + 1)],
}


def seeded(examples):
    return settings(max_examples=examples, derandomize=True, database=None, deadline=5_000)


@pytest.fixture
def echoes(tmp_path, monkeypatch):
    """Two connected sites that send back what they are sent."""
    monkeypatch.setattr(direct._Responder, "_reply", lambda _, data: data)
    with ExitStack() as stack:
        network = Network(tmp_path, stack)
        network.listen()
        network.joining = network.join()
        in_thread(direct.join, network.south, Route.of(network.south))
        until(lambda: len(network.grid.online()) == 2)
        yield network


def ask(grid, site, data):
    names, replies = list(grid.send(data, [site])), []
    until(lambda: replies.extend(grid.receive(names)) or replies)
    return replies[0][1]


@pytest.mark.parametrize("size", [0, PART_BYTES, 9 * PART_BYTES + 1])
def test_a_message_of_any_size_travels_both_ways(echoes, size):
    data = random.Random(0).randbytes(size)
    assert ask(echoes.grid, "north", data) == data


def test_an_oversized_message_is_refused_before_it_is_sent(echoes, monkeypatch):
    monkeypatch.setattr("mosaic_shared.protocol.stream.GREATEST_MESSAGE_BYTES", 1000)
    with pytest.raises(ProtocolError, match=r"1,001 bytes is over the limit of 1,000. Use fewer"):
        ask(echoes.grid, "north", bytes(1001))
    assert ask(echoes.grid, "north", b"next") == b"next"


@pytest.mark.parametrize("fault", BAD_FRAMES)
@pytest.mark.parametrize("sender", ["mosaic_client", "mosaic_server"])
def test_bad_framing_ends_one_connection_only(echoes, monkeypatch, sender, fault):
    def frames(data):
        return BAD_FRAMES[fault] if data == BAD else parts(data)

    monkeypatch.setattr(f"{sender}.direct.parts", frames)
    assert ask(echoes.grid, "north", BAD) is None
    with pytest.raises(MosaicError, match=f"north.*{fault}"):
        echoes.joining.result(SECONDS)
    assert ask(echoes.grid, "south", b"next") == b"next"
    echoes.join()
    until(lambda: len(echoes.grid.online()) == 2)
    assert ask(echoes.grid, "north", b"next") == b"next"


def test_the_grid_holds_no_finished_message(echoes):
    size = 100_000
    tracemalloc.start()
    try:
        for _ in range(100):
            tickets, arrived = list(echoes.grid.send(bytes(size), ["north", "south", "absent"])), 0
            while arrived < len(tickets):
                arrived += len(echoes.grid.receive(tickets))
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < 20 * size
    finally:
        tracemalloc.stop()


def test_a_study_resumes_after_each_bad_reply(tmp_path, monkeypatch):
    sites = site_folders(support.write_sites(support.cohort(), tmp_path / "data"))
    deployment = Deployment.create(sites, tmp_path, resolve_settings(overrides=["outcome=y"]))
    send, junk = Gate.send, octets(b"junk")

    def signed(gate, body, event):
        return send(gate, body, replace(event, digest=body_digest(to_bytes(body))))

    def posing(gate, body, event):
        return to_bytes(replace(from_bytes(send(gate, body, event), Reply), site="site00"))

    faults = {
        "sent a malformed reply": lambda *_: b"junk",
        "answered in another site's name": posing,
        "sent a malformed declaration": lambda g, b, e: signed(g, replace(b, content=junk), e),
        "is not signed": lambda g, b, e: signed(g, replace(b, key=None), e),
        "sent a sum of the wrong shape": lambda g, b, e: signed(
            g, b if isinstance(b, Declaration) else Sum(junk), e
        ),
    }

    def serve(fault):
        monkeypatch.setattr(
            Gate,
            "send",
            lambda gate, *rest: (fault if gate.site == "site01" else send)(gate, *rest[:2]),
        )
        return serve_study(
            deployment.consortium.path, deployment.study_file, tmp_path, None, SECONDS
        )

    # A site reads its own reply for its log, and would stop at the junk.
    monkeypatch.setattr(direct, "from_bytes", lambda *_: Reply("", Sum(junk), None))
    monkeypatch.setattr(direct, "PAUSE_SECONDS", 0.05)
    joining = [in_thread(direct.join, each, Route.of(each)) for each in deployment.hospitals]
    for problem, fault in faults.items():
        with pytest.raises(ProtocolError, match=f"'site01' {problem}"):
            serve(fault)
    assert serve(send).results.overall.rows
    for each in joining:
        each.result(SECONDS)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A study that was cut before its last round, so that its sites still hold their keys."""
    folder = tmp_path_factory.mktemp("recorded")
    data = support.write_sites(support.cohort(), folder / "data")
    rounds = len(federation.Consortium(data, folder / "whole").run().sent)
    consortium = federation.Consortium(data, folder / "cut")
    with pytest.raises(federation.PowerCutError):
        consortium.run(cut_before=rounds)
    return consortium


ODD_VALUES = [
    *(None, True, -1, 0, 2**31, 2**64, 1e308, "", "array0", "json", "F16", "BF16", "\ud800"),
    *([], {}, [[]], [0, 2**62], [2**40] * 3, [1] * 70, {"type": "Sum"}),
]


def with_odd_value(text, rng):
    tree, places = json.loads(text), []
    nodes = [tree]
    for node in nodes:
        for key in node if isinstance(node, dict) else range(len(node)):
            places.append((node, key))
            if isinstance(node[key], dict | list):
                nodes.append(node[key])
    node, key = rng.choice(places)
    if rng.random() < 0.1:
        del node[key]
    else:
        node[key] = rng.choice(ODD_VALUES)
    return json.dumps(tree).encode()


def mutated(data, seed):
    """Damage the bytes, the table of arrays, an array, or the JSON."""
    rng, arrays = random.Random(seed), safetensors.numpy.load(data)
    match rng.randrange(5):
        case 0:
            at = rng.randrange(len(data))
            return data[:at] + rng.randbytes(rng.randrange(3)) + data[at + rng.randrange(3) :]
        case 1:
            end = 8 + int.from_bytes(data[:8], "little")
            table = with_odd_value(data[8:end], rng)
            return len(table).to_bytes(8, "little") + table + data[end:]
        case 2:
            shape = rng.choice([(), (0,), (3,), (2, 2)])
            arrays[rng.choice(sorted(arrays))] = np.ones(shape, rng.choice(["u1", "f8", "?"]))
        case _:
            arrays["json"] = octets(with_odd_value(arrays["json"].tobytes(), rng))
    return safetensors.numpy.save(arrays)


@contextmanager
def refused_or_read_within(size):
    tracemalloc.start()
    try:
        with suppress(ProtocolError):
            yield
        assert tracemalloc.get_traced_memory()[1] < SPARE_BYTES + 50 * size
    finally:
        tracemalloc.stop()


SIZES = st.integers(0, 40) | st.integers(0, GREATEST_MESSAGE_BYTES) | st.integers(0, 2**64 - 1)
SEEDS = st.integers(0, 2**32)


@seeded(300)
@given(st.lists(st.binary(max_size=40) | SIZES.map(lambda size: size.to_bytes(8)), max_size=6))
def test_any_frames_are_read_or_refused(frames):
    stream = iter(frames)
    with refused_or_read_within(0):
        while (message := next_message(stream)) is not None:
            assert len(message).to_bytes(8) in frames


@seeded(200)
@given(st.binary(), st.sampled_from([Request, Reply]))
def test_any_bytes_are_read_or_refused(data, kind):
    for each in (data, len(data).to_bytes(8, "little") + data):
        with refused_or_read_within(len(data)):
            from_bytes(each, kind)
    with pytest.raises(ProtocolError):
        from_bytes(safetensors.numpy.save({"json": octets(data)}), kind)


@pytest.mark.parametrize("kind", [Request, Reply])
@seeded(500)
@given(seed=SEEDS)
def test_a_mutated_message_is_read_or_refused(recorded, kind, seed):
    grid = recorded.grid
    real = grid.sent if kind is Request else [each[0] for each in grid.received if each]
    data = mutated(real[seed % len(real)], seed)
    with refused_or_read_within(len(data)):
        from_bytes(next_message(parts(data)), kind)


def test_deep_nesting_is_refused():
    with pytest.raises(ProtocolError):
        from_bytes(safetensors.numpy.save({"json": octets(b"[" * 10**6)}), Request)


def test_one_array_cannot_stand_for_many():
    data = safetensors.numpy.save({"json": octets(b'["a", "a"]'), "a": np.zeros(3)})
    with pytest.raises(ProtocolError):
        from_bytes(data, list[np.ndarray])


@seeded(100)
@given(seed=SEEDS)
def test_a_mutated_request_gets_a_reply(recorded, seed):
    hospital, real = recorded.hospitals[0], recorded.grid.sent
    site = Site(hospital.name, hospital.data, hospital.folder.path)
    request = real[seed % len(real)] if seed % 2 else real[-1]
    assert from_bytes(site.reply(mutated(request, seed)), Reply).site == hospital.name
