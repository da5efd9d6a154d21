"""What the rows of checkpoints and of writes hold. Values are held as shapes, which `shapes.py` explains.

A `DeltaChannel` stores no value in most checkpoints. It rebuilds one by replaying the writes since its last snapshot,
and this module finds those for it.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from langgraph.checkpoint.base import writes_sort_key

from backscroll.integrations.langgraph.shapes import Shape, pack, unpack
from backscroll.store.checkpoints.chunks import Chunk
from backscroll.store.checkpoints.thread import Key, Thread

PAGE = 64

# For each channel: its nearest earlier value or None, and the (task, shape) writes since, oldest first.
ChannelHistories = dict[str, tuple[Shape, list[tuple[str, Shape]]]]


class CheckpointRow(NamedTuple):
    """A stored checkpoint. It is stored as a list, so the order of the fields is part of the format."""

    parent: str | None
    metadata: str  # JSON.
    header: Shape  # All but the channels' values.
    values: dict[str, Shape]
    absent: list[str]  # The channels that have a version but no value here, and so may need their past.
    inherited: ChannelHistories | None = None  # Stands in for its ancestors once they are deleted.

    @classmethod
    def of(cls, chunk: Chunk) -> "CheckpointRow":
        return cls(*unpack(chunk)[: len(cls._fields)])  # A newer version may have added fields.

    def chunk(self) -> Chunk:
        return pack(list(self))


class Write(NamedTuple):
    """One value that a task wrote to a channel. It too is stored as a list."""

    slot: int
    path: str
    channel: str
    shape: Shape


def merge_writes(old: Chunk | None, new: Iterable[Write], *, replace: bool) -> Chunk:
    slots = {write[0]: write for write in unpack(old)} if old else {}
    for write in new:
        if replace or write.slot not in slots:
            slots[write.slot] = list(write)
    return pack(list(slots.values()))


def in_order(tasks: Mapping[str, Chunk]) -> list[tuple[str, Write]]:
    """One checkpoint's writes, each with its task, as the graph applied them."""
    writes = [(task, Write(*write[: len(Write._fields)])) for task, chunk in tasks.items() for write in unpack(chunk)]
    return sorted(writes, key=lambda each: writes_sort_key(each[1].path, each[0], each[1].slot))


def find(thread: Thread, namespace: str, checkpoint_id: str | None) -> tuple[Key, CheckpointRow] | None:
    """That checkpoint, or without an id the latest."""
    for key, chunk in thread.checkpoints(namespace, checkpoint_id, 1).items():
        if checkpoint_id in (None, key.checkpoint):
            return key, CheckpointRow.of(chunk)
    return None


def channel_histories(
    thread: Thread, namespace: str, row: CheckpointRow, channels: Collection[str]
) -> ChannelHistories:
    """Walk back from a checkpoint until each channel has a value to start from, gathering the writes on the way."""
    seeds: dict[str, Shape] = {}
    newest_first: dict[str, list[tuple[str, Shape]]] = {channel: [] for channel in channels}
    waiting, ancestors = set(channels), _ancestors(thread, namespace, row.parent)
    while waiting and row.inherited is None and (ancestor := next(ancestors, None)):
        row, tasks = ancestor
        for task, write in reversed(in_order(tasks)):
            if write.channel in waiting:
                newest_first[write.channel].append((task, write.shape))
        seeds |= {channel: row.values[channel] for channel in waiting & row.values.keys()}
        waiting -= seeds.keys()
    for channel, (seed, writes) in (row.inherited or {}).items():
        if channel in waiting:
            seeds[channel] = seed
            newest_first[channel] += reversed(writes)
    return {channel: (seeds.get(channel), writes[::-1]) for channel, writes in newest_first.items()}


def _ancestors(thread: Thread, namespace: str, name: str | None) -> Iterator[tuple[CheckpointRow, dict[str, Chunk]]]:
    page: dict[Key, Chunk] = {}
    met = set()
    while name and name not in met:
        met.add(name)
        if (key := Key(namespace, name)) not in page:
            if key not in (page := thread.checkpoints(namespace, name, PAGE)):
                return
            writes = thread.writes(namespace, min(page).checkpoint, name)
        row = CheckpointRow.of(page[key])
        yield row, writes.get(name, {})
        name = row.parent


def remove(thread: Thread, keys: Collection[Key]) -> None:
    """Delete checkpoints. A child that stays first takes over what it would have replayed from them."""
    kept = {key: CheckpointRow.of(chunk) for key, chunk in thread.checkpoints().items() if key not in keys}
    for key, row in kept.items():
        if row.parent and Key(key.namespace, row.parent) in keys and row.inherited is None:
            child = row._replace(inherited=channel_histories(thread, key.namespace, row, row.absent))
            thread.rewrite_checkpoint(key, child.chunk())
    thread.remove(keys)
