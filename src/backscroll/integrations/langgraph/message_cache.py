"""Remembers which chunk holds a message, so that a long history is not serialised again at every step."""

import weakref
from collections.abc import Callable
from typing import Any

from langchain_core.messages import BaseMessage

Copy = tuple[Any, Any]

_IMMUTABLE = frozenset({str, int, float, bool, bytes, type(None)})


class _Entry(weakref.ref[BaseMessage]):
    """One object for each message. Tuples and a closure would make the garbage collector slow down a long read."""

    __slots__ = ("digest", "extra", "fields", "key")
    key: int
    digest: bytes
    fields: Any
    extra: Any


class MessageCache:
    """Nodes do change messages in place, so being the same object is not enough: it must still equal its copy."""

    def __init__(self) -> None:
        entries: dict[int, _Entry] = {}
        self._entries = entries
        self._forget: Callable[[Any], object] = lambda entry: entries.pop(entry.key, None)

    def find(self, message: Any) -> bytes | None:
        if (entry := self._entries.get(id(message))) is None:
            return None
        try:
            same = message.__dict__ == entry.fields and message.__pydantic_extra__ == entry.extra
        except Exception:  # An array was put into it, or something else that cannot be compared.
            return None
        return entry.digest if same else None

    def note(self, message: BaseMessage, copy: Copy | None, digest: bytes) -> None:
        if copy:
            entry = _Entry(message, self._forget)
            entry.key, entry.digest, (entry.fields, entry.extra) = id(message), digest, copy
            self._entries[entry.key] = entry


def copy_of(message: BaseMessage) -> Copy | None:
    """None if it holds more than plain data."""
    try:
        return _copy(message.__dict__), _copy(message.__pydantic_extra__)
    except (TypeError, RecursionError):
        return None


def _copy(value: Any) -> Any:
    """Strings are shared, which makes both the copy and a comparison with it cheap."""
    kind = type(value)
    if kind is dict:
        copy = value.copy()
        for key, item in copy.items():
            if type(item) not in _IMMUTABLE:
                copy[key] = _copy(item)
        return copy
    if kind is list or kind is tuple:
        return kind(map(_copy, value))
    if kind in _IMMUTABLE:
        return value
    raise TypeError(f"a change inside a {kind.__name__} could go unseen")
