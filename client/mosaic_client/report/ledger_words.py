"""A run's ledger lines in words, for the page and for `mosaic ledger`."""

import math
from collections.abc import Sequence

from mosaic_client.ledger import Event, Line
from mosaic_client.report.figures import Sent

GLOSSARY = {
    "masked sum": "sums over patients, legible only once added to all other sites' sums",
    "unmasked sum": "sums over patients, which the coordinator could read",
    "declaration": "said openly in the site's name; the ledger file holds the full text",
    "refusal": "only the name of a rule or of a kind of error",
}


def sent(lines: Sequence[Line]) -> list[Sent]:
    events = (line.event for line in lines if line.event.kind != "decision")
    return [Sent(event.round, event.purpose, _what(event), event.bytes) for event in events]


def decisions(lines: Sequence[Line]) -> list[str]:
    return [f"{ln.time}: {ln.event.purpose}." for ln in lines if ln.event.kind == "decision"]


def withheld(lines: Sequence[Line]) -> list[str]:
    return [
        f"Withheld{f' (round {event.round})' if event.round else ''}: {what}."
        for event in (line.event for line in lines)
        for what in event.withheld
    ]


def glossary(lines: Sequence[Line]) -> list[str]:
    kinds = dict.fromkeys(line.event.kind for line in lines)
    return [f"{kind.capitalize()}: {GLOSSARY[kind]}." for kind in kinds if kind in GLOSSARY]


def _what(event: Event) -> str:
    if event.kind == "refusal":
        return f"refusal ({event.content['code']})"
    if event.shapes:
        return f"{event.kind}, {sum(map(math.prod, event.shapes)):,} numbers"
    return event.kind
