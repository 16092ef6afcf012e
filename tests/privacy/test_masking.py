"""Masks cancel in the total, hide each part, and are never used twice."""

from fractions import Fraction
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from msgspec.structs import replace
from numpy.testing import assert_allclose
from scipy.stats import chisquare

from mosaic_client.folder import SiteFolder
from mosaic_client.gate import Gate
from mosaic_client.site import Site
from mosaic_shared.errors import FitError, MosaicError, UnsignedKeyError
from mosaic_shared.privacy.masking import Masks, SignedKey
from mosaic_shared.protocol.fixed_point import FixedPoint, WideFixedPoint
from mosaic_shared.protocol.messages import Refusal, Reply, Request, Sum
from mosaic_shared.protocol.queries import FeatureMoments, Pilot
from mosaic_shared.records import from_bytes, to_bytes
from tests import support
from tests.federation import Consortium, PowerCutError

SITE = "site00"
TINY_NETWORK = ("encoder=neural", "neural.width=4", "neural.averagings=2", "neural.local_steps=2")


def consortium(folder, *overrides):
    data = support.write_sites(support.cohort(rows=240), folder / "data")
    return Consortium(data, folder / "out", *overrides)


def restarted(study):
    return Site(SITE, study.data / SITE, study.out / "sites" / SITE)


def ask(site, request):
    return from_bytes(site.reply(to_bytes(request)), Reply).body


def own_sums(grid):
    for request, replies in grid.rounds():
        body = next(reply.body for reply in replies if reply.site == SITE)
        if isinstance(body, Sum):
            yield request, body.words


def waiting_for(folder, round_number):
    """A study cut just before a round goes out, and that round's request."""
    study = consortium(folder)
    with pytest.raises(PowerCutError):
        study.run(cut_before=round_number)
    return study, from_bytes(study.grid.sent[-1], Request)


def change_a_value(study):
    path = study.data / SITE / "history.csv"
    pl.read_csv(path).with_columns(pl.col("age") + 1).write_csv(path)


def looks_uniform(octets):
    """Uniform bytes fail with a chance of about 1e-12."""
    nibbles = np.concatenate([octets >> 4, octets & 15])
    return chisquare(np.bincount(nibbles, minlength=16)).pvalue > 1e-12


@pytest.fixture(scope="module")
def grids(tmp_path_factory):
    folder = tmp_path_factory.mktemp
    return [
        consortium(folder("run"), f"privacy.masking={masking}").run()
        for masking in ("true", "true", "false")
    ]


@pytest.mark.parametrize(
    ("sites", "rows", "extra"), [(2, 200, ()), (4, 300, ()), (50, 1200, ()), (2, 200, TINY_NETWORK)]
)
def test_masked_and_unmasked_runs_predict_alike(tmp_path, sites, rows, extra):
    frame = support.cohort(rows=rows, sites=sites).with_columns(
        pl.col("density") * 1e-9, pl.col("volume") * 1e10
    )
    predicted = []
    for masking in ("true", "false"):
        run = support.run(frame, tmp_path / masking, f"privacy.masking={masking}", *extra)
        data = tmp_path / masking / "data" / SITE
        predicted.append(support.predictions(run.folder / "sites" / SITE / "model", data))
    assert predicted[0].std() > 0.3
    assert_allclose(*predicted, rtol=0, atol=1e-6)


@pytest.mark.parametrize("sites", [2, 4, 50])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("wide", [False, True])
def test_a_sum_is_exact_up_to_the_limit_and_an_error_beyond(sites, sign, wide):
    ring = WideFixedPoint(sites) if wide else FixedPoint(sites, 20)
    limit = sign * 2.0 ** (8 * ring.word_bytes - 2 - ring.fraction_bits) / sites
    words = ring.from_bytes(ring.to_bytes(ring.encode(np.array([0.999 * limit]))))
    total = ring.decode(sum([words] * (sites - 1), words))[0]
    assert float(Fraction(total)) == pytest.approx(0.999 * limit * sites, rel=1e-12)
    for factor in (1.001, 4 * sites, 1e100):
        with pytest.raises(FitError, match="too large"):
            ring.encode(np.array([0.0, factor * limit]))


def test_a_site_sends_nothing_of_a_sum_out_of_range(tmp_path):
    study, request = waiting_for(tmp_path, 3)
    assert ask(restarted(study), replace(request, fraction_bits=61)) == Refusal("fit")


@pytest.mark.parametrize("query", [Pilot, FeatureMoments])
def test_only_a_masked_reply_looks_uniform(grids, query):
    masked, _, unmasked = (
        next(words for request, words in own_sums(grid) if isinstance(request.query, query))
        for grid in grids
    )
    assert looks_uniform(masked)
    assert not looks_uniform(unmasked)


def test_no_stream_recurs_across_rounds_or_runs(grids):
    words = []
    for grid in grids[:2]:
        for (request, masked), (_, plain) in zip(own_sums(grid), own_sums(grids[2]), strict=True):
            ring = request.fixed_point(request.query)
            mask = ring.from_bytes(masked.tobytes()) - ring.from_bytes(plain.tobytes())
            words += np.frombuffer(ring.to_bytes(mask), "<u8")[:16].tolist()
    assert len(set(words)) == len(words) > 100


def test_a_stream_depends_on_the_run_the_round_and_the_request(tmp_path):
    terms, ring = consortium(tmp_path).study, FixedPoint(3, 0)
    secrets = [X25519PrivateKey.generate() for _ in terms.sites]

    def stream(study, round_number, request):
        keys = [
            SignedKey.of(key, study, site, SiteFolder(tmp_path / "out/sites" / site).identity())
            for key, site in zip(secrets, study.sites, strict=True)
        ]
        masks = Masks(study, keys, SITE, secrets[0])
        return masks.apply(np.zeros(8, np.uint64), ring, round_number, request)

    cases = [(terms, 2, b"a"), (terms, 3, b"a"), (terms, 2, b"b")]
    cases.append((replace(terms, run="another"), 2, b"a"))
    assert all((stream(*a) != stream(*b)).all() for a, b in combinations(cases, 2))


def test_a_retry_resends_the_same_bytes_even_if_the_files_changed(tmp_path):
    study, request = waiting_for(tmp_path, 2)
    site, data = restarted(study), to_bytes(request)
    first = site.reply(data)
    assert isinstance(from_bytes(first, Reply).body, Sum)
    assert site.reply(data) == restarted(study).reply(data) == first
    change_a_value(study)
    assert restarted(study).reply(data) == first


def test_a_round_is_answered_once_and_in_its_turn(tmp_path):
    study, request = waiting_for(tmp_path, 3)
    assert isinstance(ask(restarted(study), request), Sum)
    for change in ({"fraction_bits": 10}, {"round": 2}, {"round": 5}):
        assert ask(restarted(study), replace(request, **change)) == Refusal("protocol")


def test_a_restart_with_changed_files_ends_the_run(tmp_path):
    study, request = waiting_for(tmp_path, 3)
    change_a_value(study)
    assert ask(restarted(study), request) == Refusal("protocol")


def test_a_site_that_lost_its_state_does_not_reuse_its_old_masks(tmp_path):
    study, request = waiting_for(tmp_path, 2)
    site = restarted(study)
    assert isinstance(ask(site, request), Sum)
    for file in site.folder.state.glob("run-*"):
        file.unlink()
    (site.data / "policy.yaml").write_text("min_count: 10")
    site.reply(study.grid.sent[0])
    assert ask(site, request) == Refusal("key")


def test_a_site_refuses_keys_that_the_roster_did_not_sign_for(tmp_path):
    study, request = waiting_for(tmp_path, 2)
    own, second, third = request.keys
    key, terms = X25519PrivateKey.generate(), study.study
    genuine = SiteFolder(study.out / "sites" / "site01").identity()
    for keys in [
        (own, SignedKey.of(key, terms, "site01", Ed25519PrivateKey.generate()), third),
        (own, SignedKey.of(key, replace(terms, run="earlier"), "site01", genuine), third),
        (own, replace(second, public=key.public_key().public_bytes_raw()), third),
        (own, third, second),
        (own, second),
        (),
    ]:
        assert ask(restarted(study), replace(request, keys=keys)) == Refusal("key")
    assert isinstance(ask(restarted(study), request), Sum)


def test_the_coordinator_stops_at_a_key_that_the_roster_did_not_sign_for(tmp_path, monkeypatch):
    genuine = SignedKey.of

    def signed(key, study, site, identity):
        signer = Ed25519PrivateKey.generate() if site == "site01" else identity
        return genuine(key, study, site, signer)

    monkeypatch.setattr(SignedKey, "of", signed)
    study = consortium(tmp_path)
    with pytest.raises(UnsignedKeyError, match="site01"):
        study.run()
    assert len(study.grid.sent) == 1


def test_the_coordinator_stops_at_a_reply_to_another_round(tmp_path, monkeypatch):
    send = Gate.send

    def stale(gate, body, event, budget=None):
        return send(gate, body, replace(event, round=event.round - (event.round == 4)))

    monkeypatch.setattr(Gate, "send", stale)
    with pytest.raises(MosaicError, match="round"):
        consortium(tmp_path).run()


@pytest.mark.parametrize(
    ("sites", "words"), [(1, "masking hides nothing"), (2, "masking cannot hide"), (3, None)]
)
def test_results_say_what_masking_cannot_hide(tmp_path, sites, words):
    run = support.run(support.cohort(rows=240, sites=sites), tmp_path)
    notes = [note for note in run.results.notes if "masking" in note]
    assert words in notes[0] if words else not notes
