"""Errors that a user can mend. Each message says what is wrong, where, and what to do."""


class MosaicError(Exception):
    """Shown to the user as one message, without a traceback."""


class DataError(MosaicError):
    """A file cannot be used as it is."""


class SettingsError(MosaicError):
    """A setting is unknown or has a wrong value."""


class FitError(MosaicError):
    """Fitting cannot give a sound model."""


class ModelError(MosaicError):
    """A saved model cannot be opened."""


class ProtocolError(MosaicError):
    """A message breaks the protocol."""
