"""Parses request bodies at a cost that follows what is new in them.

An agent sends its whole history again at every step. An item whose bytes are those of the last request is given the
object parsed then, so the engine need not hash it either. Parsing item by item also lets other threads run meanwhile.
"""

import codecs
import json
import re
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache

from backscroll.errors import InvalidRequestError
from backscroll.forks import after_fork
from backscroll.jsonio import Json
from backscroll.wire.request import MAX_ITEMS

_REMEMBERED_BYTES = 64 * 2**20
_REMEMBERED_HISTORIES = 128
_OPENING_ITEMS, _NEWEST_ITEMS = 4, 8
_PUNCTUATION = re.compile(r"[ \t\n\r]*([\[\]{},:]?)[ \t\n\r]*")


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


_DECODER = json.JSONDecoder(parse_constant=_no_constant)


@dataclass
class History:
    sources: list[str] = field(default_factory=list)
    items: list[Any] = field(default_factory=list)
    size: int = 0


class _Reader:
    def __init__(self, data: bytes) -> None:
        # One character for each byte, so that comparing text is comparing memory.
        self.text, self.at = data.removeprefix(codecs.BOM_UTF8).decode("latin-1"), 0
        self.gap = ""  # The last mark that was taken, with the space around it.

    def takes(self, mark: str) -> bool:
        found = _PUNCTUATION.match(self.text, self.at)
        if not found or found[1] != mark:
            return False
        self.at, self.gap = found.end(), found[0]
        return True

    def expect(self, mark: str) -> None:
        if not self.takes(mark):
            raise ValueError(f"expected {mark!r} at byte {self.at}")

    def value(self) -> tuple[str, Any]:
        start = self.at
        value, self.at = _DECODER.raw_decode(self.text, start)
        source = self.text[start : self.at]
        return source, value if source.isascii() else _DECODER.decode(source.encode("latin-1").decode())

    def more(self, closing: str, *, first: bool) -> bool:
        """Whether another member follows."""
        if first:
            return not self.takes(closing)
        if self.takes(","):
            return True
        self.expect(closing)
        return False


@dataclass(frozen=True)
class _Remembered:
    history: History
    forget: Callable[[], None]


class _Histories(LRUCache[Hashable, _Remembered]):
    """Tells a history's other holders when it is dropped to make room."""

    def popitem(self) -> tuple[Hashable, _Remembered]:
        key, dropped = super().popitem()
        dropped.forget()
        return key, dropped


def _weight(remembered: _Remembered) -> int:
    """A small history counts as an equal share of the cache, so that their number is bounded too."""
    return max(remembered.history.size, _REMEMBERED_BYTES // _REMEMBERED_HISTORIES)


class Bodies:
    """Only a cache, and a bounded one: what it returns never depends on what it holds."""

    def __init__(self) -> None:
        self._reset()
        after_fork(self, Bodies._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._histories = _Histories(_REMEMBERED_BYTES, _weight)

    def parse(self, data: bytes, key: str, scope: Hashable) -> tuple[Json, History]:
        """`key` is where the body has its history. Items are shared with earlier results, so never change them."""
        reader, history = _Reader(data), History()
        body: Json = {}
        try:
            reader.expect("{")
            while reader.more("}", first=not body):
                name = reader.value()[1]
                if not isinstance(name, str):
                    raise ValueError(f"expected a key before byte {reader.at}")
                reader.expect(":")
                if name == key and reader.takes("["):
                    history = self._history(reader, key, scope)
                    body[name] = history.items
                else:
                    body[name] = reader.value()[1]
            if reader.at < len(reader.text):
                raise ValueError(f"extra data at byte {reader.at}")
        except InvalidRequestError:
            raise
        except (ValueError, RecursionError) as error:
            raise InvalidRequestError(f"the body is not a JSON object: {error}") from None
        history.size = len(data)
        return body, history

    def remember(self, scope: Hashable, history: History, forget: Callable[[], None]) -> None:
        """`forget` is called when the history is dropped, for whoever else holds its items."""
        if len(history.items) < _OPENING_ITEMS:
            return
        key = _key(scope, history)
        with self._lock:
            # The last step's history is replaced and not forgotten, since the new one shares its items.
            self._histories.pop(key, None)
            if history.size > self._histories.maxsize:
                forget()
            else:
                self._histories[key] = _Remembered(history, forget)

    def _history(self, reader: _Reader, key: str, scope: Hashable) -> History:
        history, last = History(), History()
        sources, items = history.sources, history.items
        while reader.more("]", first=not items):
            index = len(items)
            if index == MAX_ITEMS:  # Refused here, so that the items beyond the limit are never built.
                raise InvalidRequestError(f"{key} has too many items; the limit is {MAX_ITEMS:,}")
            if index == _OPENING_ITEMS:
                with self._lock:
                    remembered = self._histories.get(_key(scope, history))
                last = remembered.history if remembered else last
                # Usually all is as it was, but for the newest items, on which a client moves its cache markers.
                same = last.sources[index:-_NEWEST_ITEMS]
                if (run := reader.gap.join(same)).endswith("}") and reader.text.startswith(run, reader.at):
                    sources += same
                    items += last.items[index : index + len(same)]
                    reader.at += len(run)
                    continue
            # An object ends itself, so the same bytes at the start are the same item.
            known = index < len(last.items) and type(last.items[index]) is dict
            if known and reader.text.startswith(source := last.sources[index], reader.at):
                item = last.items[index]
                reader.at += len(source)
            else:
                source, item = reader.value()
            sources.append(source)
            items.append(item)
        for index, source in enumerate(last.sources[:_OPENING_ITEMS]):
            if sources[index] == source:
                items[index] = last.items[index]
        return history


def _key(scope: Hashable, history: History) -> Hashable:
    """The first item is left out, since a system message may change at every step."""
    return scope, hash(tuple(history.sources[1:_OPENING_ITEMS]))
