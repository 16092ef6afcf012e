"""Numbers and patterns as a reader sees them."""

import math
from collections.abc import Collection

ABSENT = "–"


def figure(value: float | None, signed: bool = False) -> str:
    if value is None or not math.isfinite(value):
        return ABSENT
    size = abs(value)
    digits = ".2g" if 0 < size < 5e-4 else ".3g" if size >= 1e7 else f",.{_decimals(size)}f"
    return format(value + 0.0, "+" * signed + digits).replace("-", "−")


def _decimals(size: float) -> int:
    return 3 - sum(size >= limit for limit in (10, 100, 1000))


def count(value: float | None, least: int = 0) -> str:
    """A count from 1 to under `least` shows as "<least"."""
    if value is None:
        return ABSENT
    return f"<{least}" if 0 < round(value) < least else f"{round(value):,}"


def percent(share: float, decimals: int = 0) -> str:
    """Only none and all show as 0% and 100%."""
    step = 10.0**-decimals
    if 1e-7 < 100 * share < step / 2:
        return f"<{step:g}%"
    if 1e-7 < 100 * (1 - share) <= step / 2:
        return f">{100 - step:g}%"
    return f"{abs(share):.{decimals}%}"


def pattern_words(pattern: str, modalities: Collection[str]) -> str:
    """The shorter way to say a pattern, with spaces at which a line can break."""
    absent = [name for name in modalities if f"+{name}+" not in f"+{pattern}+"]
    if len(absent) * 2 >= len(modalities) or len(pattern) < 30:
        return pattern.replace("+", ", ")
    return f"all but {', '.join(absent)}" if absent else "all modalities"
