"""Phrases that stay short however many columns or sites there are."""

from collections.abc import Iterable


def some(names: Iterable[str], most: int = 6) -> str:
    listed = list(names)
    if len(listed) <= most + 1:
        return ", ".join(listed)
    return f"{', '.join(listed[:most])} and {len(listed) - most:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
