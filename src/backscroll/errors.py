"""Backscroll's own errors. A provider's errors pass through."""


class BackscrollError(Exception):
    """The base of all Backscroll errors."""


class InvalidRequestError(BackscrollError, ValueError):
    """The input is malformed or over a limit. Nothing was stored."""


class SettingsError(BackscrollError, ValueError):
    """An argument, environment variable or settings file holds a wrong key or value."""


class CannotFitError(BackscrollError):
    """What must be sent is larger than the window, however much is compacted."""


class StoreError(BackscrollError):
    """The store cannot be opened, read or written."""


class NotFoundError(BackscrollError, LookupError):
    """No conversation, step or reference has that name."""


class NoAnswerError(BackscrollError):
    """The model looked things up, and then gave no answer however it was asked."""
