"""What a canary's rare words, codes and values do to all that the coordinator receives."""

from functools import cache

import numpy as np
import polars as pl
import pytest
import scipy

from mosaic_shared.method.projection import Vocabulary, WideCells
from mosaic_shared.privacy.rare_terms import common_cells
from mosaic_shared.protocol.queries import Sketches, WideColumns
from mosaic_shared.study.rows import Rows
from tests.privacy.canaries import listen

SUBJECTS, VISITS, UNLIMITED = 70, 8, "privacy.min_count=1"
WORDS = ["fever", "cough", "chest", "pain", "never", "stable"]
CODES = ["i50.9", "e11.9", "j18", "lab//crp", "k21.0", "k21.9"]
LABELLED, UNLABELLED = [f"s{n}" for n in range(3)], [f"s{n}" for n in range(10, 13)]
TEST, REPEATED = [f"s{n}" for n in range(60, SUBJECTS)], [f"v{n}" for n in range(VISITS)]
# Who has a secret at the first site, and its word and code. No two words share a piece.
SECRETS = {
    "one patient": (["s4"], "zyxwv", "a301"),
    "many notes": (["s5"] * 9, "qjqkq", "b202"),
    "many rows": (REPEATED, "wmwbw", "c403"),
    "labelled and unlabelled": (LABELLED + UNLABELLED, "gxgzg", "d504"),
    "test rows": (TEST, "hjhvh", "f605"),
}


def plant(tables, canary):
    notes, events, genes = tables
    if canary in SECRETS:
        holders, word, code = SECRETS[canary]
        notes += [(each, word) for each in holders]
        events += [(each, code, None) for each in holders]
    elif canary == "valued code":
        events += [(each, "viral_load", 7391.5) for each in REPEATED]
    elif canary == "rare value of a common code":
        place = next(n for n, (_, code, _) in enumerate(events) if code == "j18")
        events[place] = (*events[place][:2], 7391.5)
    elif canary == "lone carrier":
        genes["variant"][[4, *range(SUBJECTS, SUBJECTS + VISITS)]] = 1
    elif canary == "rare child":
        events.append(("s4", "i50.1", None))
    elif canary == "rare children":
        events += [(f"s{20 + n}", f"i50.{n}", None) for n in range(5)]
    elif canary == "common pieces":
        notes.append(("s4", "chestable"))
    else:
        raise KeyError(canary)


def write_site(folder, seed, canaries):
    rng, ids = np.random.default_rng(seed), [f"s{n}" for n in range(SUBJECTS)] + REPEATED
    notes = [(each, " ".join(rng.choice(WORDS, 4))) for each in ids]
    events = [
        (each, str(code), rng.normal() if code == "lab//crp" else None)
        for each in ids
        for code in rng.choice(CODES, 3, replace=False)
    ]
    genes = {"expression": rng.normal(size=len(ids)), "variant": np.zeros(len(ids))}
    for canary in canaries:
        plant((notes, events, genes), canary)
    unlabelled = {f"s{n}" for n in range(10, 20)}
    labels = {
        "y": [None if each in unlabelled else rng.normal() for each in ids],
        "patient": ["frequent" if each in REPEATED else each for each in ids],
        "split": ["test" if each in TEST else "train" for each in ids],
    }
    files = {
        "notes": pl.DataFrame(notes, ["id", "text"], orient="row"),
        "events": pl.DataFrame(
            events, {"id": pl.String, "code": pl.String, "value": pl.Float64}, orient="row"
        ),
        "genes": pl.DataFrame({"id": ids} | genes),
        "labels": pl.DataFrame({"id": ids} | labels),
    }
    folder.mkdir(parents=True)
    for name, frame in files.items():
        frame.write_csv(folder / f"{name}.csv")


@pytest.fixture(scope="module")
def transcript(tmp_path_factory):
    @cache
    def recorded(canaries=(), *overrides, policy=None):
        root = tmp_path_factory.mktemp("terms")
        for seed, site in enumerate(("first", "second")):
            write_site(root / "data" / site, seed, () if seed else canaries)
        if policy:
            (root / "data" / "first" / "policy.yaml").write_text(policy)
        return listen(root / "data", root / "run", "kinds={genes:wide}", *overrides)

    return recorded


def total(transcript, name):
    """A modality's vocabulary, and the sums of its columns."""
    ((query, sums),) = transcript.totals(WideColumns)
    return query.vocabularies[name], sums[list(query.vocabularies).index(name)]


def holders(transcript, name):
    vocabulary, sums = total(transcript, name)
    return dict(zip(vocabulary.terms, sums.holders.astype(float), strict=True))


HIDDEN = (*SECRETS, "valued code", "rare value of a common code", "lone carrier", "rare child")
NAMES = [b"viral_load", b"i50.1"]
NAMES += [code.encode() for _, _, code in SECRETS.values()]


def declared(transcript):
    """Masked sums are random bytes, in which a three-letter piece can occur by chance."""
    return b"".join(transcript.answers[0][1].values())


def test_no_rare_code_or_piece_is_in_any_reply(transcript):
    heard = transcript(HIDDEN)
    assert b"i50.9" in heard.received
    assert b"fev" in declared(heard)
    assert not [name for name in NAMES if name in declared(heard)]
    assert not [name for name in NAMES[:2] if name in heard.received]
    for _, word, _ in SECRETS.values():
        assert word.encode() not in heard.received
        assert word[:3].encode() not in declared(heard)


def test_no_declaration_or_total_moves_with_them(transcript):
    """But for the test metrics: local calibration uses the true rows."""
    plain, planted = transcript().contents(), transcript(HIDDEN).contents()
    assert [name for name, _ in plain[-2:]] == ["Calibrate", "Evaluate"]
    assert plain[:-2] == planted[:-2]


def test_what_no_site_declares_moves_not_even_the_test_metrics(transcript):
    assert transcript().contents() == transcript((*SECRETS, "valued code")).contents()


def test_without_limits_all_but_the_test_rows_show(transcript):
    heard = transcript(HIDDEN, UNLIMITED)
    pieces, codes = holders(heard, "notes"), holders(heard, "events")
    for canary, (having, word, code) in SECRETS.items():
        expected = None if canary == "test rows" else len(set(having))
        assert pieces.get(word[:3]) == codes.get(code) == expected
    assert codes["i50.1"] == 1
    vocabulary, sums = total(heard, "events")
    assert float(sums.measures.total[vocabulary.measures.index("j18")]) == pytest.approx(7391.5)
    assert "viral_load" in vocabulary.measures
    vocabulary, sums = total(heard, "genes")
    assert float(sums.measures.total[vocabulary.measures.index("variant")]) == 1 + VISITS


def parent_less_child(transcript):
    """In a sketch, this is the projected row of whoever has another child."""
    query, sketches = transcript.totals(Sketches)[0]
    terms = query.trials["events"].scales.vocabulary.terms
    product = sketches[list(query.trials).index("events")].product.astype(float)
    return product[terms.index("i50")] - product[terms.index("i50.9")]


def test_a_parent_less_its_common_child_is_not_the_canary(transcript):
    assert np.abs(parent_less_child(transcript(HIDDEN))).max() < 1e-6
    assert np.abs(parent_less_child(transcript(HIDDEN, UNLIMITED))).max() > 1e-3


def test_rare_children_of_k_patients_count_as_their_parent(transcript):
    plain = holders(transcript(), "events")
    planted = holders(transcript(("rare children", "common pieces")), "events")
    assert set(planted) == set(plain)
    assert planted["i50"] > plain["i50"] == plain["i50.9"] == planted["i50.9"]


def test_a_rare_word_of_common_pieces_is_not_declared_but_does_move_totals(transcript):
    """A known gap: "chestable" adds to the counts of the pieces of "chest" and "stable"."""
    plain, planted = transcript(), transcript(("rare children", "common pieces"))
    assert declared(plain) == declared(planted)
    first, second = (each.totals(Sketches)[0] for each in (plain, planted))
    notes = list(first[0].trials).index("notes")
    assert not np.allclose(*(each[1][notes].total.astype(float) for each in (first, second)))


def test_a_policy_bars_a_whole_modality_by_its_name(transcript):
    heard = transcript(policy="columns: [y, events]")
    described = heard.answers[0][1]
    assert b"i50.9" in described["first"]
    assert b"fev" in described["second"]
    assert b"fev" not in described["first"]
    for name in ("notes", "genes"):
        assert 2 * total(heard, name)[1].rows == total(heard, "events")[1].rows


@pytest.mark.parametrize("seed", range(20))
def test_k_patients_or_none_end_at_each_code_of_a_random_tree(seed):
    rng = np.random.default_rng(seed)
    parents = np.array([rng.integers(-1, place) for place in range(30)])
    up = (parents[:, None] == np.arange(30)).astype(float)
    counts = (
        rng.poisson(rng.choice([0.02, 0.3], 30), (60, 30)) @ np.linalg.inv(np.eye(30) - up)
    ).round()
    cells = WideCells(Vocabulary(tuple(map(str, range(30)))), scipy.sparse.csr_array(counts))
    rows = Rows.of((np.ones((60, 1)),), np.zeros(60), rng.integers(40, size=60))
    kept = common_cells(cells, rows, 5, parents).matrix.toarray()
    ending = kept - kept @ up
    assert kept.any()
    assert (ending >= 0).all()
    assert (kept <= counts).all()
    assert not {len(set(rows.patient[column > 0])) for column in ending.T} & {1, 2, 3, 4}


@pytest.mark.parametrize("tree", [False, True])
@pytest.mark.parametrize("repeats", [1, 3])
def test_no_two_terms_differ_in_one_patient(repeats, tree):
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(40), repeats)
    counts = rng.poisson(0.5, (len(patient), 10)).astype(float)
    # A copy, one with a patient more, with another count, with two more, and a chain of them.
    counts[:, 0] *= patient > 3
    counts[patient == 9, 0] = 1
    for column, extra in enumerate([[], [0], [9], [2, 3], [0, 1]], 1):
        counts[:, column] = counts[:, 0] + np.isin(patient, extra)
    counts[:, 8] += counts[:, 9]
    cells = WideCells(Vocabulary(tuple("abcdefghij")), scipy.sparse.csr_array(counts))
    rows = Rows.of((np.ones((len(patient), 1)),), np.zeros(len(patient)), patient)
    parents = np.array([-1] * 9 + [8]) if tree else None
    kept = common_cells(cells, rows, 5, parents).matrix.toarray()
    assert 1 not in {len(set(patient[a != b])) for a in kept.T for b in kept.T}
    assert (kept[:, :8] == counts[:, :8])[~np.isin(patient, [0, 1, 9])].all()
