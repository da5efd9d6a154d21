"""Takes a graph's values apart into chunks, so that what two values share is stored once, and puts them together.

A shape describes a value. It is one of:

    Ref                      the shape is in that chunk
    [format, part, ...]      what the serialiser wrote; a part is bytes, or a Ref to bytes
    [Tag, shape, ...]        a container
"""

import zlib
from collections.abc import Container, Iterator, Mapping
from enum import IntEnum
from typing import Any

import ormsgpack
from langchain_core.messages import BaseMessage
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.types import Overwrite, Send

from backscroll.integrations.langgraph.message_cache import MessageCache, copy_of
from backscroll.integrations.langgraph.private_api import DeltaSnapshot
from backscroll.store.checkpoints.chunks import Chunk, split

Shape = Any

_FEW = 8  # A container with no more items than this is worth taking apart only for the messages in it.
_SMALL = 200  # Bytes. Anything longer gets a chunk of its own.
_LONG_TEXT = 512  # Characters. The same text is often in a tool call, in the task that runs it, and in a file.
_DEPTH = 8
# A long container is cut into runs of 4 to 64 items. Each item has one chance in 12 of ending its run.
_RUN_MIN, _RUN_ODDS, _RUN_MAX = 4, 12, 64
_CONTAINERS = frozenset({list, dict, DeltaSnapshot, Overwrite, Send})
_PLACEHOLDER = ormsgpack.Ext(0, b"")


class Tag(IntEnum):
    """The kind of a container. These numbers are stored, and no class name is, so they must never change."""

    LIST = 0
    DICT = 1  # Of lists that hold a key and a value.
    RUN = 2  # Some of the items of the list or dict that holds it.
    SNAPSHOT = 3
    SEND = 4
    OVERWRITE = 5


class Ref(bytes):
    """A chunk's digest."""

    __slots__ = ()


def pack(shape: Shape) -> Chunk:
    refs: list[Ref] = []

    def take(ref: Ref) -> ormsgpack.Ext:
        refs.append(ref)
        return _PLACEHOLDER

    data = ormsgpack.packb(shape, default=take)
    return Chunk(b"".join(refs), data)


def unpack(chunk: Chunk) -> Shape:
    if not chunk.refs:
        return ormsgpack.unpackb(chunk.data)
    refs = map(Ref, split(chunk.refs))
    return ormsgpack.unpackb(chunk.data, ext_hook=lambda code, data: next(refs))


class Encoder:
    """Gives shapes, and gathers in `new` the chunks that they need beyond those already `stored`."""

    def __init__(self, serde: SerializerProtocol, cache: MessageCache, stored: Container[bytes]) -> None:
        self._serde, self._cache, self._stored = serde, cache, stored
        self.new: dict[bytes, Chunk] = {}

    def shape(self, value: Any, depth: int = 0) -> Shape:
        if (ref := self._cache.find(value)) and (ref in self._stored or ref in self.new):
            return ref
        if _is_message(value):
            # Copied first: if a node changes the message while it is being serialised, the copy will not match.
            copy = copy_of(value)
            self._cache.note(value, copy, ref := self._chunk(self._leaf(value)))
            return ref
        if not _is_worth_splitting(value, depth):
            leaf = self._leaf(value)
            return self._chunk(leaf) if sum(map(len, leaf)) > _SMALL else leaf
        tag, items = _contents(value)
        shapes = [self.shape(item, depth + 1) for item in items]
        if tag is Tag.DICT:
            shapes = [[Tag.LIST, *pair] for pair in zip(shapes[::2], shapes[1::2], strict=True)]
        return [tag, *self._runs(shapes)]

    def _chunk(self, shape: Shape) -> Ref:
        chunk = pack(shape)
        if (ref := Ref(chunk.digest())) not in self._stored:
            self.new[ref] = chunk
        return ref

    def _leaf(self, value: Any) -> list[Any]:
        kind, data = self._serde.dumps_typed(value)
        data, done = bytes(data), 0
        leaf: list[Any] = [kind]
        # Only bytes that are there are cut out, so this is exact whatever the serialiser made of the text.
        for text in _long_texts(value, len(data)) if len(data) > _LONG_TEXT else ():
            raw = text.encode("utf-8", "replace")
            if (at := data.find(raw, done)) < 0:
                break  # Probably encrypted, and each further search would read all of it.
            leaf += [data[done:at], self._chunk(raw)]
            done = at + len(raw)
        return [*leaf, data[done:]]

    def _runs(self, shapes: list[Shape]) -> list[Shape]:
        """A tree over the items. Content decides where a run ends, so an edit anywhere changes few runs."""
        if len(shapes) <= _FEW:
            return shapes
        runs, start = [], 0
        for end, shape in enumerate(shapes, 1):
            if end - start < _RUN_MIN:
                continue
            mark = zlib.crc32(shape if type(shape) is Ref else pack(shape).pack())
            if mark % _RUN_ODDS == 0 or end - start == _RUN_MAX:
                runs.append(self._chunk([Tag.RUN, *shapes[start:end]]))
                start = end
        return self._runs(runs) + shapes[start:]


def _contents(value: Any) -> tuple[Tag | None, list[Any]]:
    """Exact types only: a subclass is the serialiser's business. Copies, since a node may be running meanwhile."""
    kind = type(value)
    if kind is list:
        return Tag.LIST, value.copy()
    if kind is dict:
        pairs = value.copy().items()
        if all(type(key) is str for key, _ in pairs):
            return Tag.DICT, [half for pair in pairs for half in pair]
    elif kind is DeltaSnapshot:
        return Tag.SNAPSHOT, [value.value]
    elif kind is Overwrite:
        return Tag.OVERWRITE, [value.value]
    elif kind is Send and value.timeout is None:
        return Tag.SEND, [value.node, value.arg]
    return None, []


def _container(tag: int, items: list[Any]) -> Any:
    match tag:
        case Tag.DICT:
            return dict(items)
        case Tag.SNAPSHOT:
            return DeltaSnapshot(*items)
        case Tag.SEND:
            return Send(*items)
        case Tag.OVERWRITE:
            return Overwrite(*items)
    return items


def _is_worth_splitting(value: Any, depth: int) -> bool:
    if type(value) not in _CONTAINERS or depth > _DEPTH or _is_vector(value):
        return False
    tag, items = _contents(value)
    if len(items) > (2 * _FEW if tag is Tag.DICT else _FEW):
        return True
    return any(_is_message(item) or _is_worth_splitting(item, depth + 1) for item in items if type(item) is not str)


def _is_message(value: Any) -> bool:
    """Several times faster than `isinstance`, which goes through the model's metaclass."""
    return BaseMessage in type(value).__mro__


def _is_vector(value: Any) -> bool:
    """Numbers are smaller than their shapes would be."""
    return type(value) is list and bool(value) and type(value[0]) in (int, float) and type(value[-1]) in (int, float)


def _long_texts(value: Any, budget: int) -> Iterator[str]:
    """In the order that they are serialised. An object may lead to far more than is saved of it, hence the budget."""
    waiting = [value]
    while waiting and budget > 0:
        item = waiting.pop()
        if isinstance(item, str):
            if len(item) >= _LONG_TEXT:
                yield item
        elif item is not None and not _is_vector(item):
            inside = [item.arg] if type(item) is Send else getattr(item, "__dict__", item)
            inside = inside.values() if isinstance(inside, dict) else inside if type(inside) in (list, tuple) else ()
            waiting += list(inside)[::-1]
            budget -= len(inside)


class Decoder:
    """Makes new objects at every call, since callers change them. `cache` learns where each message came from."""

    def __init__(self, serde: SerializerProtocol, chunks: Mapping[bytes, Chunk], cache: MessageCache | None) -> None:
        self._serde, self._chunks, self._cache = serde, chunks, cache

    def value(self, shape: Shape) -> Any:
        (value,) = self._values([shape])
        return value

    def _values(self, shapes: list[Shape]) -> list[Any]:
        values = []
        for shape in shapes:
            head, *rest = self._open(shape)
            if type(head) is str:
                data = rest[0] if len(rest) == 1 else b"".join(map(self._open, rest))
                values.append(value := self._serde.loads_typed((head, data)))
                if self._cache and type(shape) is Ref and _is_message(value):
                    self._cache.note(value, copy_of(value), shape)
            elif head == Tag.RUN:
                values += self._values(rest)
            else:
                values.append(_container(head, self._values(rest)))
        return values

    def _open(self, shape: Shape) -> Shape:
        return unpack(self._chunks[shape]) if type(shape) is Ref else shape
