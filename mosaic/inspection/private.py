"""What `privacy.epsilon` adds to a check. The rest of the check reads the columns' true types."""

from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from mosaic_client.policy import POLICY_FILE, Policy
from mosaic_shared.errors import PolicyError
from mosaic_shared.study.settings import Privacy, Settings
from mosaic_shared.study.terms import Member, Study

WEAK_EPSILON = 10


def weak_guarantee(privacy: Privacy, patients: int) -> Iterator[str]:
    if privacy.epsilon and privacy.epsilon > WEAK_EPSILON:
        yield f"ε = {privacy.epsilon:g} is over {WEAK_EPSILON}, so the guarantee says little."
    if privacy.epsilon and privacy.delta * patients >= 1:
        yield f"δ = {privacy.delta:g} is not under one over the patients. Lower privacy.delta."


def unlimited(settings: Settings, policy: Policy) -> tuple[Settings, Policy]:
    """For the site's own eyes: no noise, and none of the limits that it replaces."""
    privacy = replace(settings.privacy, epsilon=None, shared_noise=False, min_count=1, min_rows=0)
    return replace(settings, privacy=privacy), replace(policy, min_count=1, min_rows=0)


def check_policy(folder: Path, settings: Settings, policy: Policy) -> None:
    """All but the roster and earlier spending, which only an approval can know."""
    privacy = settings.privacy
    roster = (Member("", b""),) * max(policy.limits(privacy).min_sites, 2)
    try:
        policy.check(Study("", roster, settings))
    except PolicyError as error:
        raise PolicyError(f"{folder}: {error}", error.code) from None
    if policy.epsilon and privacy.delta >= policy.delta and (privacy.epsilon or 0) > policy.epsilon:
        raise PolicyError(
            f"{folder / POLICY_FILE} allows ε = {policy.epsilon:g} in all. Lower privacy.epsilon.",
            "budget",
        )
