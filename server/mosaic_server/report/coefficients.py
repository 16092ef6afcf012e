"""A name for each column of the first stage's design, in the design's order."""

from collections.abc import Iterator
from itertools import compress

from mosaic_shared.method.design import Core, Design, Group, LinearCore, Presence, Shape, Tail
from mosaic_shared.method.features import Features
from mosaic_shared.method.representation import Representation

Term = tuple[str, str, str]  # modality, column, and what is made of the column


def terms(design: Design) -> Iterator[tuple[str, str, str, str]]:
    yield "intercept", "", "", "intercept"
    for group in design.groups:
        for term in _terms(group, design.representation):
            yield group.name, *term


def _terms(group: Group, representation: Representation) -> Iterator[Term]:
    features, layout = representation.features, representation.layout
    match group:
        case Core() | LinearCore():
            yield from _numbered("", "shared coordinate", layout.shared_rank)
            for each, rank in zip(features, layout.specific, strict=True):
                yield from _numbered(each.modality.name, "specific coordinate", rank)
        case Presence():
            yield from ((f.modality.name, "", "present") for f in features if 0 < f.presence < 1)
        case Tail(modality, axes) if axes is not None:
            yield from _numbered(features[modality].modality.name, "component", axes.shape[1])
        case Tail(modality):
            yield from _tail(features[modality])
        case Shape(modality):
            own = features[modality]
            for term in ("rank", "absolute rank"):
                for column in compress(own.modality.numeric, own.numeric.shaped):
                    yield own.modality.name, column, term


def _numbered(modality: str, word: str, count: int) -> Iterator[Term]:
    return ((modality, "", f"{word} {index + 1}") for index in range(count))


def _tail(features: Features) -> Iterator[Term]:
    modality = features.modality
    yield from ((modality.name, column, "scaled value") for column in modality.numeric)
    for column, levels in modality.categorical.items():
        yield from ((modality.name, column, f"level {level}") for level in levels)
    for column in compress(modality.columns, features.gappy):
        yield modality.name, column, "missing"
