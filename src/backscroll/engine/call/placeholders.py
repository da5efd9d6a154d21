"""Tells the caller that the model copied one of our placeholders into a tool call, before that call can run."""

from typing import Any

from backscroll.core.text import PLACEHOLDER
from backscroll.engine.state.journal import Journal
from backscroll.telemetry.events import warning
from backscroll.wire.arguments import arguments_in
from backscroll.wire.base import Wire

_MESSAGE = "the model copied a placeholder into a call of the reply that is arriving; do not run that call"


class PlaceholderWatch:
    """Watches one reply. The call has no reference yet, because it enters the log with the next request."""

    def __init__(self, wire: Wire, journal: Journal, *, is_needed: bool) -> None:
        """It is not needed where the request was sent whole, since that shows no placeholder to copy."""
        self._wire, self._journal = wire, journal
        self._tail, self._is_done = "", not is_needed

    def hear(self, event: Any) -> None:
        """Take a whole reply, or the next event of a stream."""
        if self._is_done:
            return
        text = self._tail + arguments_in(self._wire, event)
        self._tail = text[-len(PLACEHOLDER) :]  # A stream may cut the marker anywhere.
        if PLACEHOLDER in text:
            self._is_done = True
            self._journal.emit(warning("placeholder.copied", _MESSAGE, ref=None))
