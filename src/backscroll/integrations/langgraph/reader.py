"""Turns rows back into what LangGraph asks for."""

import json
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple, DeltaChannelHistory
from langgraph.checkpoint.serde.base import SerializerProtocol

from backscroll.integrations.langgraph import rows
from backscroll.integrations.langgraph.message_cache import MessageCache
from backscroll.integrations.langgraph.rows import CheckpointRow
from backscroll.integrations.langgraph.shapes import Decoder, Shape, pack
from backscroll.store import checkpoints
from backscroll.store.base import Database
from backscroll.store.checkpoints.chunks import Chunk, split
from backscroll.store.checkpoints.thread import Key, Thread


def config_of(thread_id: Any, namespace: str, checkpoint_id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread_id, "checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}}


class Reader:
    """Reads one thread, and keeps the chunks, since neighbouring checkpoints share most of theirs."""

    def __init__(
        self, store: Database, serde: SerializerProtocol, thread_id: str, cache: MessageCache | None = None
    ) -> None:
        self._store, self.thread_id = store, thread_id
        self.chunks: dict[bytes, Chunk] = {}
        self.last_read: tuple[Thread, Collection[bytes]] | None = None  # The chunks that it held at that time.
        self._value = Decoder(serde, self.chunks, cache).value
        self._page: dict[Key, Chunk] = {}

    def checkpoint(self, namespace: str, checkpoint_id: str | None) -> CheckpointTuple | None:
        def fetch(thread: Thread) -> tuple[Key, CheckpointRow, list[tuple[str, rows.Write]]] | None:
            if not (found := rows.find(thread, namespace, checkpoint_id)):
                return None
            (_, name), row = found
            writes = rows.in_order(thread.writes(namespace, name, name).get(name, {}))
            self._fetch(thread, [row.values, [write.shape for _, write in writes]])
            return *found, writes

        if not (fetched := checkpoints.read(self._store, self.thread_id, fetch)):
            return None
        key, row, writes = fetched
        checkpoint = self._value(row.header)
        checkpoint["channel_values"] = {channel: self._value(shape) for channel, shape in row.values.items()}
        return CheckpointTuple(
            config_of(self.thread_id, *key),
            checkpoint,
            json.loads(row.metadata),
            config_of(self.thread_id, namespace, row.parent) if row.parent else None,
            [(task, write.channel, self._value(write.shape)) for task, write in writes],
        )

    def history(
        self, namespace: str, checkpoint_id: str | None, channels: Collection[str]
    ) -> dict[str, DeltaChannelHistory]:
        def fetch(thread: Thread) -> rows.ChannelHistories:
            found = rows.find(thread, namespace, checkpoint_id)
            channel_histories = rows.channel_histories(thread, namespace, found[1], channels) if found else {}
            self._fetch(thread, channel_histories)
            return channel_histories

        histories: dict[str, DeltaChannelHistory] = {channel: {"writes": []} for channel in channels}
        for channel, (seed, writes) in (checkpoints.read(self._store, self.thread_id, fetch) or {}).items():
            histories[channel]["writes"] = [(task, channel, self._value(shape)) for task, shape in writes]
            if seed is not None:
                histories[channel]["seed"] = self._value(seed)
        return histories

    def matches(self, key: Key, wanted: Mapping[str, Any]) -> bool:
        if key not in self._page:
            page = partial(Thread.checkpoints, namespace=key.namespace, upto=key.checkpoint, limit=rows.PAGE)
            self._page = checkpoints.read(self._store, self.thread_id, page) or {}
        if key not in self._page:
            return False
        metadata = json.loads(CheckpointRow.of(self._page[key]).metadata)
        return all(_look_up(metadata, name) == value for name, value in wanted.items())

    def _fetch(self, thread: Thread, shapes: Shape) -> None:
        found = thread.reach(split(pack(shapes).refs), self.chunks)
        self.last_read = None if self.chunks else (thread, found)
        self.chunks |= found


def _look_up(metadata: Any, name: str) -> Any:
    """A dotted name reaches into nested objects."""
    for part in [name] if name in metadata else name.split("."):
        metadata = metadata.get(part) if isinstance(metadata, dict) else None
    return metadata


def search(
    store: Database, serde: SerializerProtocol, where: Mapping[str, Any], wanted: Mapping[str, Any], before: str | None
) -> Iterator[CheckpointTuple]:
    """Newest first. No lock or cursor is held between two results, so the caller may write as it goes."""
    thread_ids = [str(where["thread_id"])] if "thread_id" in where else checkpoints.thread_ids(store)
    found = [
        (key, thread_id)
        for thread_id in thread_ids
        for key in checkpoints.read(store, thread_id, Thread.keys) or ()
        if where.get("checkpoint_ns") in (None, key.namespace)
        and (where.get("checkpoint_id") or None) in (None, key.checkpoint)
        and (before is None or key.checkpoint < before)
    ]
    reader = None
    for key, thread_id in sorted(found, key=lambda each: each[0].checkpoint, reverse=True):
        if reader is None or reader.thread_id != thread_id:
            reader = Reader(store, serde, thread_id)
        if (not wanted or reader.matches(key, wanted)) and (checkpoint := reader.checkpoint(*key)):
            yield checkpoint
