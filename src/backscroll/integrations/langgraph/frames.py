"""What the rows hold, in shapes, and how a `DeltaChannel` finds its past among them."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from langgraph.checkpoint.base import writes_sort_key
from langgraph.constants import START

from backscroll.integrations.langgraph.shapes import Shape, pack, unpack
from backscroll.store.pieces import Piece
from backscroll.store.threads import Key, Thread

PAGE = 64

# For each channel: its nearest earlier value or None, and the (task, shape) writes since, oldest first.
Past = dict[str, tuple[Shape, list[tuple[str, Shape]]]]


class Frame(NamedTuple):
    """A checkpoint."""

    parent: str | None
    metadata: str  # JSON.
    header: Shape  # All but the channels' values.
    values: dict[str, Shape]
    absent: list[str]  # The channels that have a version but no value here, and so may need their past.
    inherited: Past | None = None  # Stands in for its ancestors once they are deleted.

    @classmethod
    def of(cls, piece: Piece) -> "Frame":
        return cls(*unpack(piece))

    def piece(self) -> Piece:
        return pack(list(self))


class Write(NamedTuple):
    slot: int
    path: str
    channel: str
    shape: Shape


def merge_writes(old: Piece | None, new: Iterable[Write], *, replace: bool) -> Piece:
    slots = {write[0]: write for write in unpack(old)} if old else {}
    for write in new:
        if replace or write.slot not in slots:
            slots[write.slot] = list(write)
    return pack(list(slots.values()))


def in_order(tasks: Mapping[str, Piece]) -> list[tuple[str, Write]]:
    """One checkpoint's writes, each with its task, as the graph applied them."""
    writes = [(task, Write(*write)) for task, piece in tasks.items() for write in unpack(piece)]
    return sorted(writes, key=lambda each: writes_sort_key(each[1].path, each[0], each[1].slot))


def find(thread: Thread, namespace: str, checkpoint_id: str | None) -> tuple[Key, Frame] | None:
    """That checkpoint, or without an id the latest."""
    for key, piece in thread.checkpoints(namespace, checkpoint_id, 1).items():
        if checkpoint_id in (None, key.checkpoint):
            return key, Frame.of(piece)
    return None


def past(thread: Thread, namespace: str, frame: Frame, channels: Collection[str]) -> Past:
    seeds: dict[str, Shape] = {}
    newest_first: dict[str, list[tuple[str, Shape]]] = {channel: [] for channel in channels}
    waiting, ancestors = set(channels), _ancestors(thread, namespace, frame.parent)
    while waiting and frame.inherited is None and (ancestor := next(ancestors, None)):
        frame, tasks = ancestor
        for task, write in reversed(in_order(tasks)):
            if write.channel in waiting:
                newest_first[write.channel].append((task, write.shape))
        seeds |= {channel: frame.values[channel] for channel in waiting & frame.values.keys()}
        waiting -= seeds.keys()
    for channel, (seed, writes) in (frame.inherited or {}).items():
        if channel in waiting:
            seeds[channel] = seed
            newest_first[channel] += reversed(writes)
    return {channel: (seeds.get(channel), writes[::-1]) for channel, writes in newest_first.items()}


def _ancestors(thread: Thread, namespace: str, name: str | None) -> Iterator[tuple[Frame, dict[str, Piece]]]:
    page: dict[Key, Piece] = {}
    met = set()
    while name and name not in met:
        met.add(name)
        if (key := Key(namespace, name)) not in page:
            if key not in (page := thread.checkpoints(namespace, name, PAGE)):
                return
            writes = thread.writes(namespace, min(page).checkpoint, name)
        frame = Frame.of(page[key])
        yield frame, writes.get(name, {})
        name = frame.parent


def remove(thread: Thread, doomed: Collection[Key]) -> None:
    """Delete checkpoints. A child that stays first takes over what it would have replayed from them."""
    frames = {key: Frame.of(piece) for key, piece in thread.checkpoints().items() if key not in doomed}
    for key, frame in frames.items():
        if frame.parent and Key(key.namespace, frame.parent) in doomed and frame.inherited is None:
            heir = frame._replace(inherited=past(thread, key.namespace, frame, frame.absent))
            thread.rewrite_checkpoint(key, heir.piece())
    thread.remove(doomed)


def may_replay(channel: str) -> bool:
    """A checkpoint does not say which channels replay their past. These never do, and START holds the first input."""
    return channel != START and not channel.startswith("branch:to:")
