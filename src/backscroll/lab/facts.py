"""What a model cannot guess and must copy: distinctive names and whole lines, and whether a request had them.

This is the yardstick for the record, so it shares no pattern with it.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from backscroll import jsonio
from backscroll.core.entries import Entry
from backscroll.core.text import leaves
from backscroll.jsonio import Json
from backscroll.wire.base import Wire
from backscroll.wire.blocks import text_in

_WORD = re.compile(r"(?<![\w-])[\w-]+\.[a-z]{1,4}\b|\w{6,}", re.ASCII)
_DISTINCTIVE = re.compile(r"[a-z][A-Z]|\w_\w|\d|\.")
_LINE_NUMBER = re.compile(r"^\s*\d+[→\t:|]")
_LONGEST_NAME, _SHORTEST_LINE = 100, 30


def facts_in(text: str) -> set[str]:
    names = {word for word in set(_WORD.findall(text)) if len(word) <= _LONGEST_NAME and _DISTINCTIVE.search(word)}
    lines = (_LINE_NUMBER.sub("", line).strip() for line in text.splitlines())
    return names | {line for line in lines if len(line) >= _SHORTEST_LINE}


def facts_used(turn: Iterable[Entry]) -> set[str]:
    """The facts in the arguments of a turn's tool calls."""
    calls = (part_ref.part.text for entry in turn for part_ref in entry.part_refs("call"))
    return facts_in("\n".join(str(value) for call in calls for _, value in leaves(jsonio.parse(call) or call)))


def text_of(entry: Entry) -> str:
    """An entry as a model reads it. JSON in arguments and results is unescaped, so that lines compare."""
    texts: list[str] = []
    for part in entry.parts:
        value = jsonio.parse(part.text) if part.text.startswith("{") else None
        texts += [part.name, *_words(part.text if value is None else value)]
    return "\n".join(texts)


def _words(value: Any) -> Iterator[str]:
    for key, leaf in leaves(value):
        yield from (key, str(leaf))


class _Read(NamedTuple):
    item: Json  # Held, so that its id is not reused.
    identity: bytes
    text: str


class Onlooker:
    """Reads the requests of a replay as a model would."""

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
