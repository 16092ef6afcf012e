"""From a site's files to the value before noise, no patient moves an answer beyond its bound."""

from typing import get_args

import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace

from mosaic_client.answers import answer
from mosaic_client.folder import SiteFolder
from mosaic_client.gate import Gate
from mosaic_client.policy import Policy
from mosaic_client.workspace import Workspace
from mosaic_shared.errors import MosaicError, ProtocolError
from mosaic_shared.protocol import private_queries as private
from mosaic_shared.protocol.messages import Request
from mosaic_shared.protocol.queries import Calibrate, Describe, Query
from mosaic_shared.protocol.query import PrivateSum
from mosaic_shared.protocol.statistics import flatten
from tests.federation import Consortium
from tests.private.lone_site import cohort, counts, write

OUTCOMES = {
    "gaussian": ["1e30", "-1e30"],
    "binomial": ["0", "1"],
    "poisson": ["0", "1e30"],
    "multiclass": ["a", "b", "unseen"],
}
SUMS = {
    private.PrivateCounts,
    private.PrivateMoments,
    private.PrivateGram,
    private.PrivateGradient,
    private.PrivateEvaluate,
}
TESTED_ELSEWHERE = {"PrivateNeuralStep"}
# A long row shrinks its own part of the intercept, and two families have one loss, not two.
NEAR = {private.PrivateGradient: 0.7, private.PrivateEvaluate: 0.8}


class Recorded:
    """The queries of a real study, to put to other files."""

    def __init__(self, root, family):
        self.root, self.family = root, family
        write(cohort(family, 600), root / "data" / "a")
        exposure = ["exposure=days"] * (family == "poisson")
        options = ("privacy.epsilon=1000", f"family={family}", "report=false", *exposure)
        consortium = Consortium(root / "data", root / "run", *options)
        asked = {type(request.query): request.query for request, _ in consortium.run().rounds()}
        self.study, self.calibrate, self.queries = consortium.study, asked.pop(Calibrate), asked
        # Bounds so low that they bind in every family.
        asked[private.PrivateEvaluate] = replace(asked[private.PrivateEvaluate], loss_bound=0.1)
        asked[private.PrivateGradient] = replace(asked[private.PrivateGradient], residual_bound=0.1)

    def site(self, frame, **changes):
        study = replace(self.study, settings=replace(self.study.settings, **changes))
        data = write(frame, self.root / "neighbour")
        return Workspace(data, SiteFolder(self.root / "folder"), study, Policy())

    def answers(self, frame, **changes):
        site = self.site(frame, **changes)
        return {kind: answer(query, site) for kind, query in self.queries.items()}

    def moves(self, before, after):
        """Each sum's, as a share of its sensitivity. One side only may move."""
        assert before[Describe] == after[Describe]
        without, having = before[private.PrivateLevels], after[private.PrivateLevels]
        assert not without - having
        assert len(having - without) <= private.NAMES_A_PATIENT
        assert set((having - without).values()) <= {1}
        moves = {
            kind: np.linalg.norm(flatten(after[kind]) - flatten(before[kind]))
            / self.queries[kind].sensitivity
            for kind in SUMS
        }
        assert all(move <= 1 + 1e-9 for move in moves.values()), moves
        assert len({kind.side for kind, move in moves.items() if move > 1e-9}) <= 1
        return moves


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    return {family: Recorded(tmp_path_factory.mktemp(family), family) for family in OUTCOMES}


def with_patient(frame, rows, **cells):
    """A list of cells is repeated down the patient's rows."""
    cells = {"id": [f"new{row}" for row in range(rows)], "patient": "new"} | cells
    columns = {c: np.resize(np.array(cells.get(c), object), rows).tolist() for c in frame.columns}
    return pl.concat([frame, pl.DataFrame(columns, schema=frame.schema)])


def extreme_patients(family):
    rng, outcomes = np.random.default_rng(0), OUTCOMES[family]
    for split in ("train", "test"):
        for y, size, days in zip(outcomes[:2], ("1e30", "-1e30"), ("1e12", "5e-324"), strict=True):
            for sign in ("1e30", "-1e30"):
                cells = {"age": sign, "crp": sign, "urea": size, "ward": "cardiac"}
                yield int(rng.choice([1, 30])), cells | {"y": y, "days": days, "split": split}
        cells = {c: rng.choice(["1e30", "-1e30", "0", None], 40) for c in ("age", "crp", "urea")}
        cells |= {"ward": [f"ward {letter}" for letter in "abcdefghijkl"], "y": [*outcomes, None]}
        yield 40, cells | {"days": ["5e-324", "1e12"], "split": split}


@pytest.mark.parametrize("family", OUTCOMES)
def test_extreme_patients_come_near_the_sensitivity_and_never_pass_it(studies, family):
    study, frame = studies[family], cohort(family, 60)
    before = study.answers(frame)
    moves = [
        study.moves(before, study.answers(with_patient(frame, rows, **cells)))
        for rows, cells in extreme_patients(family)
    ]
    for kind in SUMS:
        assert max(each[kind] for each in moves) > NEAR.get(kind, 0.9), kind


@pytest.mark.parametrize("family", OUTCOMES)
def test_the_only_patient_of_a_site(studies, family):
    study, nobody = studies[family], cohort(family, 10).clear()
    alone = with_patient(nobody, 1, age="70", y=OUTCOMES[family][0], days="1", split="train")
    study.moves(study.answers(nobody), study.answers(alone))
    declared = [answer(study.calibrate, study.site(frame)) for frame in (nobody, alone)]
    assert declared[0] == declared[1]


@pytest.mark.parametrize(
    ("column", "others", "own"),
    [
        ("crp", ["<5", ">9"], "7"),  # bands become numbers
        ("crp", ["1.5", "2"], "high"),  # numbers become levels
        ("crp", ["1,5", "2"], "high"),
        ("crp", ["2024-01-31"], "never"),
        ("ward", ["1", "2"], "medical"),
        ("ward", [None], "medical"),
        ("y", [None], "1"),
    ],
)
def test_a_patient_who_decides_a_columns_type(studies, column, others, own):
    study, frame = studies["binomial"], cohort("binomial", 30)
    frame = frame.with_columns(pl.Series(column, (others * 30)[:30], pl.String), urea=pl.lit("7"))
    frame = frame.with_columns(
        age=pl.lit("60"), **({} if column == "crp" else {"crp": pl.lit("3")})
    )
    after = with_patient(frame, 40, **{"age": "1", "y": "1", "split": "train", column: own})
    study.moves(study.answers(frame), study.answers(after))


@pytest.mark.parametrize("rules", [(), ("age >= 60", "first days"), ("ward != cardiac",)])
def test_eligibility_and_the_drawn_split_take_each_patient_alone(studies, rules):
    study, frame = studies["binomial"], cohort("binomial", 60).drop("split")
    before = study.answers(frame, eligibility=rules)
    for name in ("a", "zz"):
        cells = {"age": ["1e30", "1"], "ward": "medical", "y": "1", "days": ["1", "2", "3"]}
        after = with_patient(frame, 9, patient=name, **cells)
        assert max(study.moves(before, study.answers(after, eligibility=rules)).values()) > 0.1


def test_readings_that_turn_on_other_rows_are_refused(studies):
    study, frame = studies["binomial"], cohort("binomial", 30)
    for changed, message in [
        (frame.with_columns(y=pl.lit("maybe")), "family=multiclass"),
        (frame.with_columns(crp=pl.lit("1,234.5")), "thousands"),
        (frame.with_columns(y=pl.lit("1.234,5"), days=pl.lit("1")), "decimal point"),
        (frame.with_columns(id=pl.format("{}.0", pl.int_range(30))), "ends in .0"),
    ]:
        with pytest.raises(MosaicError, match=message):
            study.site(changed, family=None)
    with pytest.raises(MosaicError, match="decimal point"):
        study.site(frame.with_columns(age=pl.lit("1,5")), eligibility=("age == 1.5",))


def test_cells_mean_what_the_ordinary_reader_takes_them_for(studies):
    spelt = {"<5": 5, "1,5": 1.5, "1970-01-03": 2, "01/02/2024": np.nan, "inf": np.nan}
    frame = with_patient(
        cohort("binomial", 10).clear(), 15, age=[*spelt, *"abcdefghij"], split="train"
    )
    site = studies["binomial"].site(frame)
    levels = site.cohort.schema.modalities[0].categorical["age"]
    found = dict(zip(levels, site.cohort.coding.numbers["history", "age"], strict=True))
    np.testing.assert_equal({cell: found[cell] for cell in spelt}, spelt)


def test_every_query_is_covered_or_refused(site):
    site.approve()
    gate = Gate("a", site.folder)
    for kind in get_args(Query):
        if issubclass(kind, PrivateSum):
            assert kind in SUMS or kind.__name__ in TESTED_ELSEWHERE
        elif kind not in (Describe, Calibrate, private.PrivateLevels):
            query = kind(*[None] * len(kind.__struct_fields__))
            with pytest.raises(ProtocolError, match="only without"):
                gate.admit(Request(site.study, 1, query, 24, ()), b"")
    site.approve("privacy.epsilon=null")
    with pytest.raises(ProtocolError, match="only with "):
        gate.admit(Request(site.study, 1, counts(0.1), 24, ()), b"")
