"""A run's ledger lines in words, for the page and for `mosaic ledger`."""

import math
from collections.abc import Sequence
from pathlib import Path

from mosaic_client.enrolment import Hospital
from mosaic_client.ledger import Event, Line, Spend
from mosaic_client.policy import POLICY_FILE, Policy, read_policy
from mosaic_client.report.figures import Sent
from mosaic_shared.errors import MosaicError
from mosaic_shared.study.settings import Privacy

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


def shares(lines: Sequence[Line], privacy: Privacy) -> dict[str, float]:
    """Of one study's ρ, by purpose."""
    if not privacy.epsilon:
        return {}
    from mosaic_shared.privacy.noise import study_rho

    found: dict[str, float] = {}
    for spend, purpose in _spends(lines).items():
        found[purpose] = found.get(purpose, 0) + spend.rho / study_rho(privacy)
    return found


def spending(lines: Sequence[Line], site: Path) -> list[str]:
    """A whole ledger's spending, against the budget of the site whose folder is `site`."""
    spends, policy = _spends(lines), _policy_at(site)
    if not spends and not (policy and policy.epsilon):
        return []
    from mosaic_client.private.budget import total_epsilon
    from mosaic_shared.privacy.noise import NAMING_SHARE

    if policy and policy.epsilon:
        delta, budget = policy.delta, f", of a budget of {policy.epsilon:g}"
    else:
        delta = max(Policy().delta, *(spend.delta / NAMING_SHARE for spend in spends), 0)
        budget = f"; its {POLICY_FILE} sets no budget" if policy else ""
    count = len({spend.study for spend in spends})
    words = [
        f"In {count} private stud{'y' if count == 1 else 'ies'}, this site has spent "
        f"ε = {total_epsilon(spends, delta):.3g} at δ = {delta:g}{budget}."
    ]
    if policy is None:
        words.append(f"Any budget is in its {POLICY_FILE}. A simulation's ledger is new each time.")
    if any("sum" in line.event.kind and not line.event.spend for line in lines):
        words.append("It also sent sums without noise, in other runs, which no ε covers.")
    return words


def _spends(lines: Sequence[Line]) -> dict[Spend, str]:
    """With their purposes. A reply that was sent twice has one draw of noise, and counts once."""
    return {line.event.spend: line.event.purpose for line in lines if line.event.spend}


def _policy_at(site: Path) -> Policy | None:
    """A simulation's folder, or a copied ledger's, does not say where the data lie."""
    try:
        data = Hospital.open(site).data
        return read_policy(data) if data.is_dir() else None
    except (MosaicError, OSError):
        return None


def _what(event: Event) -> str:
    if event.kind == "refusal":
        return f"refusal ({event.content['code']})"
    noisy = "noisy " if event.spend else ""
    if event.shapes:
        return f"{event.kind}, {sum(map(math.prod, event.shapes)):,} {noisy}numbers"
    return noisy + event.kind
