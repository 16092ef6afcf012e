"""Each wide modality's principal axes, by subspace iteration on sums: three rounds for all."""

import numpy as np

from mosaic_server.federation import Federation
from mosaic_shared.method.distributions import Ruler
from mosaic_shared.method.projection import Axes, ColumnScales, Projection, Vocabulary
from mosaic_shared.protocol.queries import ColumnSums, Sketches, WideColumns
from mosaic_shared.study.schema import Modality, Schema
from mosaic_shared.study.settings import Settings

PASSES = 2
OVERSAMPLING = 1.25
USUAL_COMPONENTS = 64
GREATEST_COMPONENTS = 400
GREATEST_SKETCH = 2_000_000  # numbers in a modality's message
COLUMNS_PER_COMPONENT = 8
# With fewer rows a component, the axes begin to span the patients' own rows.
ROWS_PER_COMPONENT = 10


def learn_projections(
    federation: Federation, schema: Schema, vocabularies: dict[str, Vocabulary]
) -> dict[str, Projection]:
    if not vocabularies:
        return {}
    settings, kinds = federation.settings, {each.name: each.kind for each in schema.modalities}
    sums = dict(zip(vocabularies, federation.total(WideColumns(vocabularies)), strict=True))
    federation.expect_rows(round(max(each.rows for each in sums.values())))
    trials, wanted = {}, {}
    for name, vocabulary in vocabularies.items():
        scales = _scales(vocabulary, sums[name], settings, tf_idf=kinds[name] == "text")
        width = len(scales.vocabulary)
        wanted[name] = _component_count(width, round(sums[name].rows), settings)
        trials[name] = Projection(scales, _first_axes(width, round(OVERSAMPLING * wanted[name])))
    for _ in range(PASSES):
        sketches = federation.total(Sketches(trials))
        trials = {
            name: Projection(trial.scales, sketch.leading_axes(trial.axes))
            for (name, trial), sketch in zip(trials.items(), sketches, strict=True)
        }
    return {
        name: Projection(trial.scales, _at_least_one(trial.axes[:, : wanted[name]]))
        for name, trial in trials.items()
    }


def projected(schema: Schema, projections: dict[str, Projection]) -> Schema:
    def components(modality: Modality) -> Modality:
        count = projections[modality.name].axes.shape[1]
        names = tuple(f"component {index + 1}" for index in range(count))
        return Modality(modality.name, names, {}, modality.kind)

    return Schema(tuple(components(m) if m.projected else m for m in schema.modalities))


def _scales(
    vocabulary: Vocabulary, sums: ColumnSums, settings: Settings, *, tf_idf: bool
) -> ColumnScales:
    """The commonest terms and all measures, weighted so that a typical row has length 1."""
    commonest = np.argsort(-sums.holders.astype(float), kind="stable")[: settings.wide.vocabulary]
    kept = np.append(np.sort(commonest), np.arange(len(vocabulary.terms), len(vocabulary)))
    filled = np.append(sums.holders, sums.measures.count).astype(float)[kept]
    tf_idf = tf_idf and not vocabulary.measures
    weight = np.full(len(kept), np.sqrt(sums.rows / max(filled.sum(), 1)))
    if tf_idf:  # squared, or the commonest pieces would fill the components
        weight = (1 + np.log(sums.rows / np.maximum(filled, 1))) ** 2
    ruler = Ruler.from_sums(sums.measures)
    return ColumnScales(vocabulary.select(kept), ruler.centre, ruler.spread, weight, tf_idf)


def _component_count(width: int, rows: int, settings: Settings) -> int:
    by_width = np.clip(width // COLUMNS_PER_COMPONENT, USUAL_COMPONENTS, GREATEST_COMPONENTS)
    wanted = settings.wide.components or min(int(by_width), GREATEST_SKETCH // max(width, 1))
    return min(wanted, width, max(rows // ROWS_PER_COMPONENT, 1))


def _first_axes(width: int, count: int) -> Axes:
    random = np.random.default_rng(0).standard_normal((width, min(count, width)), np.float32)
    return np.eye(width, dtype=np.float32) if count >= width else random / np.float32(width**0.5)


def _at_least_one(axes: Axes) -> Axes:
    """Where no column passes the limits, the modality's presence still counts."""
    return axes if axes.shape[1] else np.zeros((len(axes), 1), np.float32)
