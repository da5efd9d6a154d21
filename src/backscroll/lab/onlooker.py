"""Reads the requests of a replay as a model would, to tell what it could see."""

from typing import NamedTuple

from backscroll import jsonio
from backscroll.jsonio import Json
from backscroll.lab.facts import text_of
from backscroll.wire.base import Wire
from backscroll.wire.blocks import text_in


class _Read(NamedTuple):
    item: Json  # Held, so that its id is not reused.
    identity: bytes
    text: str


class Onlooker:
    def __init__(self, wire: Wire, fields: Json) -> None:
        self._wire = wire
        given = {key: fields[key] for key in wire.preamble_keys if fields.get(key)}
        self._preamble = "\n".join(text_in(v) if k in wire.system_keys else jsonio.to_text(v) for k, v in given.items())
        self._last: list[_Read] = []
        self.cache_breaks = 0  # How many requests did not start with the whole history of the one before.

    def read(self, body: Json) -> None:
        by_object = {id(each.item): each for each in self._last}
        texts = {each.identity: each.text for each in self._last}

        def read(item: Json) -> _Read:
            identity = self._wire.identity(self._wire.unmark(item)[0])
            return _Read(item, identity, texts.get(identity) or text_of(self._wire.parse(item, "item")))

        before, self._last = self._last, [by_object.get(id(item)) or read(item) for item in body[self._wire.key]]
        self.cache_breaks += [each.identity for each in before] != [each.identity for each in self._last[: len(before)]]

    def saw(self, text: str) -> bool:
        """Whether the last request held the text."""
        return any(text in each.text for each in reversed(self._last)) or text in self._preamble
