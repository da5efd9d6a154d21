"""Reads a reply on its way to the caller: for a copied placeholder, and to add it to a history that is held here."""

from typing import Any

from backscroll import jsonio
from backscroll.engine.call.placeholders import PlaceholderWatch
from backscroll.engine.state import held
from backscroll.engine.state.position import Position
from backscroll.errors import StoreError
from backscroll.wire.base import Wire


class ReplyReader:
    def __init__(self, position: Position, wire: Wire, placeholders: PlaceholderWatch, *, keeps: bool) -> None:
        """With `keeps`, the reply is added to the stored history."""
        self._position, self._wire, self._keeps = position, wire, keeps
        self._placeholders = placeholders
        self._assembly = wire.assembly() if keeps else None
        self.has_reply = False  # Events have come that `end` will store.

    def whole(self, response: Any) -> None:
        """Take a reply that came in one piece."""
        self._placeholders.hear(response)
        if self._keeps:
            held.add_reply(self._position, self._wire, response)

    def hear(self, event: Any) -> None:
        """Take the next event of a stream."""
        self._placeholders.hear(event)
        if not self._assembly:
            return
        if self._position.session.journal.closed:
            raise StoreError("the conversation is closed, so this reply cannot be added to it; read the stream first")
        if not isinstance(value := jsonio.plain(event, "an event of the stream"), dict):
            raise held.unreadable(self._wire)
        if self._wire.error_in(value):
            self.fail()
        else:
            self._assembly.add(value)
            self.has_reply, self._position.end_stream = True, self._end_early

    def fail(self) -> None:
        """The provider broke off. Nothing is stored, so that the caller can send the same request again."""
        self._assembly, self.has_reply = None, False

    @property
    def has_whole_reply(self) -> bool:
        return self._assembly is not None and self._assembly.is_whole

    def end(self, *, is_exhausted: bool = False) -> None:
        """The stream has ended, or was closed."""
        if self.has_reply and (assembly := self._assembly):
            self._assembly, self.has_reply = None, False
            # Events in another format add up to nothing, and the turn would be lost in silence.
            if is_exhausted and not assembly.is_whole and assembly.response() == self._wire.assembly().response():
                raise held.unreadable(self._wire)
            held.add_reply(self._position, self._wire, assembly.response(), is_whole=assembly.is_whole)

    def _end_early(self) -> None:
        """The conversation is closing. The assembly stays, so that `hear` refuses the rest of the stream."""
        if self.has_reply and (assembly := self._assembly):
            self.has_reply = False
            held.add_reply(self._position, self._wire, assembly.response(), is_whole=False)
