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


class PolicyError(MosaicError):
    """A site's own rules forbid the study."""


class DivergenceError(FitError):
    def __init__(self) -> None:
        super().__init__(
            "Training the neural encoders diverged: the loss grew without bound, so no model was "
            "saved. Lower neural.learning_rate, or the greatest of the loss weights."
        )
