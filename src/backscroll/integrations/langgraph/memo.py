"""Remembers which piece holds a message, so that a long history is not serialised again at every step."""

import weakref
from collections.abc import Callable
from typing import Any

from langchain_core.messages import BaseMessage

_IMMUTABLE = frozenset({str, int, float, bool, bytes, type(None)})


class MessageMemo:
    """Nodes do change messages in place, so being the same object is not enough: it must still equal its copy."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[Any, Any, bytes, weakref.ref[BaseMessage]]] = {}

    def find(self, message: Any) -> bytes | None:
        if (entry := self._entries.get(id(message))) is None:
            return None
        try:
            return entry[2] if message.__dict__ == entry[0] and message.__pydantic_extra__ == entry[1] else None
        except Exception:  # An array was put into it, or something else that cannot be compared.
            return None

    def note(self, message: BaseMessage, store: Callable[[], bytes]) -> bytes:
        try:
            # Copied first: if a node changes the message while it is being stored, the copy will not match.
            fields, extra = _copy(message.__dict__), _copy(message.__pydantic_extra__)
        except (TypeError, RecursionError):
            return store()
        digest, key, entries = store(), id(message), self._entries
        entries[key] = fields, extra, digest, weakref.ref(message, lambda _: entries.pop(key, None))
        return digest


def _copy(value: Any) -> Any:
    """Strings are shared, which makes both the copy and a comparison with it cheap."""
    kind = type(value)
    if kind is dict:
        return {key: item if type(item) in _IMMUTABLE else _copy(item) for key, item in value.copy().items()}
    if kind is list or kind is tuple:
        return kind(map(_copy, value))
    if kind in _IMMUTABLE:
        return value
    raise TypeError(f"a change inside a {kind.__name__} could go unseen")
