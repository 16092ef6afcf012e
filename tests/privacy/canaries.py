"""Cohorts with one patient who stands out, and linear attacks on what the coordinator receives."""

from dataclasses import dataclass
from functools import reduce
from operator import add
from pathlib import Path

import numpy as np
import polars as pl

from mosaic_client.cohort import read_cohort
from mosaic_shared.method.design import Tail
from mosaic_shared.method.features import schema_of
from mosaic_shared.protocol.queries import Curvatures, FeatureMoments, Pilot, SumQuery
from mosaic_shared.protocol.statistics import flatten, unflatten
from tests import support
from tests.federation import Consortium

MODALITIES = support.MODALITIES | {"history": ["age", "smoker", "ward", "inhaler", "stage"]}
ID, RARE_LEVEL, SODIUM, OUTCOME, EXTREME = "canary-7391", "leprosarium", 145.321, 2.3456, 1e6
ORDINARY = {
    "id": ID, "site": "site00", "split": "train", "y": OUTCOME, "died": 1,
    "age": 71.0, "smoker": 0.0, "inhaler": 0.0, "ward": "medical", "stage": 1.0,
    "crp": 8.0, "sodium": SODIUM, "urea": 7.5, "albumin": 33.0,
    "volume": 110.0, "density": 0.3, "grade": "high",
}  # fmt: skip
CANARIES = {
    "unique level": {"ward": RARE_LEVEL},
    "unique pattern": dict.fromkeys(MODALITIES["history"]),
    "lone missing cell": {"albumin": None},
    "extreme value": {"sodium": EXTREME},
    "lone unlabelled patient": {"y": None},
    "combination of indicators": {"inhaler": 1.0},  # everyone else has one only if they smoke
    "unique value of a score": {"stage": 3.0},
}


def planted(canary, *, test_rows=True, **changes):
    frame = support.cohort(seed=11, rows=500, sites=2)
    rng = np.random.default_rng(12)
    frame = frame.with_columns(
        pl.col("y").fill_null(pl.Series(rng.normal(size=len(frame)))),
        inhaler=pl.col("smoker"),
        stage=rng.choice([0.0, 1.0, 2.0], len(frame), p=[0.6, 0.3, 0.1]),
        split=pl.col("split") if test_rows else pl.lit("train"),
    )
    row = ORDINARY | CANARIES[canary] | changes
    return pl.concat([frame, pl.DataFrame([row], schema=frame.schema)])


@dataclass
class Total:
    """Equal to eleven digits: between runs on the same rows, the last bits of a fit may differ."""

    values: np.ndarray

    def __eq__(self, other):
        own, others = self.values.astype(float), other.values.astype(float)
        return own.shape == others.shape and np.allclose(own, others, rtol=1e-11, atol=1e-9)


@dataclass
class Transcript:
    received: bytes
    answers: list  # each round's query, with its total or with the sites' declarations
    data: Path
    settings: object

    def totals(self, kind):
        return [(query, total) for query, total in self.answers if isinstance(query, kind)]

    def contents(self):
        return [
            (type(query).__name__, Total(flatten(got)) if isinstance(query, SumQuery) else got)
            for query, got in self.answers
        ]


def record(frame, folder, *overrides):
    data = support.write_sites(frame, folder / "data", MODALITIES)
    return listen(data, folder / "run", *overrides)


def listen(data, out, *overrides):
    consortium = Consortium(data, out, *overrides)
    grid = consortium.run()
    answers = [(request.query, _read(request, replies)) for request, replies in grid.rounds()]
    received = b"".join(reply for replies in grid.received for reply in replies)
    return Transcript(received, answers, data, consortium.study.settings)


def _read(request, replies):
    if not isinstance(request.query, SumQuery):
        return {reply.site: reply.body.content.tobytes() for reply in replies}
    ring = request.fixed_point(request.query)
    words = reduce(add, (ring.from_bytes(reply.body.words.tobytes()) for reply in replies))
    return unflatten(ring.decode(words), request.query.zeros())


def recovered(transcript):
    """Which of the canary's secrets some attack returns."""
    sodium, outcome = _regressed_on_indicators(transcript)
    sodium.append(_all_rows_less_the_labelled(transcript))
    found = {
        "value": np.isclose(sodium, SODIUM, rtol=0, atol=1e-4).any(),
        "outcome": np.isclose(outcome, OUTCOME, rtol=0, atol=1e-5).any(),
        "extreme": np.isclose(_excess_in_pilots(transcript), EXTREME, rtol=0.01).any(),
    }
    return {secret for secret, hit in found.items() if hit}


def _regressed_on_indicators(transcript):
    """Least squares in every round, for every combination of indicators at the canary's site.

    The fitted value of a patient whom the indicators single out is that patient's own.
    """
    cohort = read_cohort(transcript.data / ORDINARY["site"], transcript.settings)
    sodium, outcome = [], []
    for query, (total,) in transcript.totals(Curvatures):
        schema = schema_of(query.design.representation.features)
        matrix = query.design.matrix(cohort.coding.recode(cohort.training, schema, {}))
        known = np.array([len(np.unique(column)) <= 6 for column in matrix.T])
        if query.regressions[0].hessian:
            gram = total.hessian.full()
        column, unscaled = _sodium_in(query.design)
        with_outcome = total.gradient + gram @ query.regressions[0].coef
        sums = np.column_stack([gram[:, column], with_outcome])
        coef = np.linalg.lstsq(gram[np.ix_(known, known)], sums[known], rcond=1e-11)[0]
        fitted = np.unique(matrix[:, known], axis=0) @ coef
        sodium += list(unscaled(fitted[:, 0]))
        outcome += list(query.outcome.centre + query.outcome.scale * fitted[:, 1])
    return sodium, outcome


def _all_rows_less_the_labelled(transcript):
    ((_, moments),) = transcript.totals(FeatureMoments)
    query, (labelled,) = transcript.totals(Curvatures)[0]
    labs, place = _sodium_place(schema_of(query.design.representation.features))
    column, unscaled = _sodium_in(query.design)
    return unscaled(
        moments.own[labs][labs].full()[0, 1 + place] - labelled.hessian.full()[0, column]
    )


def _excess_in_pilots(transcript):
    """The sum of sodium, less what the other patients would have if they were typical."""
    excess = []
    for query, total in transcript.totals(Pilot):
        labs, place = _sodium_place(query.schema)
        column = sum(len(modality.numeric) for modality in query.schema.modalities[:labs]) + place
        excess.append(float(total.columns.total[column] - 140 * (total.columns.count[column] - 1)))
    return excess


def _sodium_place(schema):
    labs = schema.names.index("labs")
    return labs, schema.modalities[labs].numeric.index("sodium")


def _sodium_in(design):
    """Its column in the design, and the way back to its units."""
    features = design.representation.features
    labs, place = _sodium_place(schema_of(features))
    scaling, span = features[labs].numeric, design.spans()[design.groups.index(Tail(labs))]
    return span.start + place, lambda scaled: scaling.mean[place] + scaled / scaling.gain[place]
