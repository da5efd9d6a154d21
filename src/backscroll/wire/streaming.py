"""What a format must know of its own streams: how events add up to a response, and how to leave calls out of them."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Container
from typing import Any

from backscroll.jsonio import Json
from backscroll.wire.blocks import as_blocks, field_of


class Assembly:
    """Builds, from a stream's events, the response that the same request would have had without streaming."""

    is_whole = False  # Whether the event that says why the model stopped has come.
    reason: str | None = None  # What that event said.

    def add(self, event: Json) -> None:
        """It must not change the event."""

    def response(self) -> Json:
        """The response so far."""
        return {}


class CallFilter(ABC):
    """Makes one stream out of the streams of several replies, without their calls to the `hidden` tools."""

    def __init__(self, hidden: Container[str]) -> None:
        self.hidden = hidden
        self.is_first = True  # Only the first reply's opening events are passed on.
        self.has_calls = False  # Whether a call was passed on.
        self.closing: list[Json] = []  # The current reply's closing events, which wait until it proves to be the last.
        self._places: dict[Any, int | None] = {}
        self._placed = 0
        self._has_text = self._needs_break = False

    @abstractmethod
    def edit(self, event: Json) -> list[Json]:
        """The events to pass on for this one."""

    def end(self) -> list[Json]:
        """The events that close the stream."""
        return self.closing if self.has_calls else list(map(self.as_done, self.closing))

    def as_done(self, event: Json) -> Json:
        """A closing event of a reply that has no calls left, so that it no longer asks for their results."""
        return event

    def next_reply(self) -> None:
        self.is_first, self.closing, self._places = False, [], {}
        self._needs_break = self._has_text

    def set_apart(self, holder: Json, key: str) -> Json:
        """Where a stream is one text, a blank line parts a reply's first words from those of the reply before."""
        if not (isinstance(text := holder.get(key), str) and text):
            return holder
        needs_break, self._needs_break, self._has_text = self._needs_break, False, True
        return holder | {key: f"\n\n{text}"} if needs_break else holder

    def place(self, index: Any, tool: str | None = None) -> int | None:
        """A block's index in the one stream, or None if it is hidden. The first event of a call names its `tool`."""
        if index not in self._places:
            is_hidden = tool is not None and tool in self.hidden
            self._places[index] = None if is_hidden else self._placed
            self._placed += not is_hidden
            self.has_calls |= tool is not None and not is_hidden
        return self._places[index]


def grow(whole: Json, delta: Json, fixed: Container[str] = ()) -> None:
    """Add a delta in place: text and lists get longer, and other values are replaced. So are the `fixed` keys."""
    for key, value in delta.items():
        if value is None or (key in fixed and not value):
            continue
        if isinstance(value, dict):
            grow(whole.setdefault(key, {}), value, fixed)
        elif key in fixed or not (isinstance(value, str | bytes | list) and whole.get(key)):
            whole[key] = copy.deepcopy(value)
        elif type(whole[key]) is type(value):
            # While nothing else refers to a string, Python lengthens it without copying it.
            had, whole[key] = whole[key], None
            had += copy.deepcopy(value)
            whole[key] = had
        # Mistral streams its thinking as blocks, and then its answer as plain text.
        elif isinstance(value, str) and field_of(whole[key][-1], "type") == "text":
            grow(whole[key][-1], {"text": value})
        else:
            whole[key] = as_blocks(whole[key]) + as_blocks(copy.deepcopy(value) or None)
