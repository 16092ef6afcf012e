"""One request and one reply a round."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from mosaic_shared.protocol.fixed_point import FixedPoint, WideFixedPoint
from mosaic_shared.protocol.queries import Query, SumQuery
from mosaic_shared.records import Record
from mosaic_shared.study.settings import Settings

PROTOCOL_VERSION = 1
Octets = NDArray[np.uint8]
RefusalCode = Literal["data", "diverged", "fit", "policy", "settings", "protocol", "internal"]


class Study(Record, frozen=True):
    run: str  # a random name for this run
    sites: tuple[str, ...]
    settings: Settings


class Request(Record, frozen=True):
    study: Study
    round: int
    query: Query
    fraction_bits: int
    protocol: int = PROTOCOL_VERSION

    def fixed_point(self, query: SumQuery[Any]) -> FixedPoint:
        sites = len(self.study.sites)
        return WideFixedPoint(sites) if query.wide else FixedPoint(sites, self.fraction_bits)


class Sum(Record, frozen=True, tag=True):
    words: Octets


class Declaration(Record, frozen=True, tag=True):
    content: Octets


class Refusal(Record, frozen=True, tag=True):
    """The details may quote a file, and stay in the site's own log."""

    code: RefusalCode


class Reply(Record, frozen=True):
    site: str
    body: Sum | Declaration | Refusal


def octets(data: bytes) -> Octets:
    return np.frombuffer(data, np.uint8)
