"""Errors that a user can mend. Each message says what is wrong, where, and what to do."""

from collections.abc import Sequence
from typing import Literal

# All that a site tells the coordinator of an error.
RefusalCode = Literal[
    "budget",
    "columns",
    "data",
    "diverged",
    "encoders",
    "expired",
    "fit",
    "internal",
    "key",
    "ledger",
    "masking",
    "min_sites",
    "outcome",
    "policy",
    "protocol",
    "rerun",
    "settings",
    "unapproved",
    "version",
]

LISTED = 30


def listed(names: Sequence[str], separator: str = ", ") -> str:
    """Names for a message, cut short where there are thousands."""
    more = f" and {len(names) - LISTED:,} more" if len(names) > LISTED else ""
    return separator.join(names[:LISTED]) + more


class MosaicError(Exception):
    """Shown to the user as one message, without a traceback."""

    code: RefusalCode = "internal"
    threshold: int | None = None


class DataError(MosaicError):
    """A file cannot be used as it is."""

    code: RefusalCode = "data"


class SettingsError(MosaicError):
    """A setting is unknown or has a wrong value."""

    code: RefusalCode = "settings"


class FitError(MosaicError):
    """Fitting cannot give a sound model."""

    code: RefusalCode = "fit"


class ModelError(MosaicError):
    """A saved model cannot be opened."""


class ProtocolError(MosaicError):
    """A message breaks the protocol."""

    code: RefusalCode = "protocol"


class PolicyError(MosaicError):
    """A site's own rules forbid the study."""

    def __init__(self, message: str, rule: RefusalCode, threshold: int | None = None) -> None:
        super().__init__(message)
        self.code, self.threshold = rule, threshold


class LedgerError(MosaicError):
    """A ledger was changed or cut."""

    code: RefusalCode = "ledger"


class UnsignedKeyError(ProtocolError):
    code: RefusalCode = "key"

    def __init__(self, site: str) -> None:
        super().__init__(
            f"The key for {site} is not signed by its identity on the roster, so the run stops. "
            "Someone may be posing as that site: compare the roster's fingerprints with it."
        )


class DivergenceError(FitError):
    code: RefusalCode = "diverged"

    def __init__(self) -> None:
        super().__init__(
            "Training the neural encoders diverged: the loss grew without bound, so no model was "
            "saved. Lower neural.learning_rate, or the greatest of the loss weights."
        )
