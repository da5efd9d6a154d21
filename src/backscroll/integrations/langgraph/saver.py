"""LangGraph's checkpointer interface."""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any, Self, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    get_checkpoint_id,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from backscroll.errors import InvalidRequestError
from backscroll.integrations.langgraph import private_api, rows
from backscroll.integrations.langgraph.message_cache import MessageCache
from backscroll.integrations.langgraph.reader import Reader, config_of, search
from backscroll.integrations.langgraph.rows import CheckpointRow, Write
from backscroll.integrations.langgraph.shapes import Encoder
from backscroll.integrations.langgraph.writer import Writer, WriteRow
from backscroll.settings.model import load_settings
from backscroll.store import checkpoints, open_store
from backscroll.store.checkpoints.thread import Key, Thread

T = TypeVar("T")


class BackscrollSaver(BaseCheckpointSaver[Any]):
    """A checkpointer for sync and async graphs. `store` is a SQLite file or a postgresql:// URL.

    Checkpoints are never redacted: a graph must get back the state that it saved.
    """

    def __init__(self, store: str | os.PathLike[str] | None = None, *, serde: SerializerProtocol | None = None) -> None:
        private_api.check()
        super().__init__(serde=serde)
        self._store = open_store(load_settings({"store": store})[0].store)
        self._writer = Writer(self._store)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self._read(config, Reader.checkpoint, self._writer.cache)

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        # The messages are not cached, because most runs end before a snapshot would write them again.
        return self._read(config, partial(Reader.history, channels=channels), None)

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        where = config.get("configurable", {}) if config else {}
        found = search(self._store, self.serde, where, filter or {}, get_checkpoint_id(before) if before else None)
        return islice(found, None if limit is None or limit < 0 else limit)

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        self._prepare_checkpoint(config, checkpoint, metadata)()
        return _saved(config, checkpoint)

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        self._prepare_writes(config, writes, task_id, task_path)()

    def delete_thread(self, thread_id: str) -> None:
        """Delete the thread's checkpoints and its subgraphs'. `backscroll rm` deletes its conversations too."""
        checkpoints.delete_thread(self._store, str(thread_id))

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        for thread_id, keys in checkpoints.of_runs(self._store, _names(run_ids, "run_ids")).items():
            checkpoints.change(self._store, thread_id, partial(rows.remove, keys=keys))

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        checkpoints.copy_thread(self._store, str(source_thread_id), str(target_thread_id))

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        if strategy not in ("keep_latest", "delete"):
            raise InvalidRequestError(f"strategy: expected 'keep_latest' or 'delete', not {strategy!r}")
        for thread_id in _names(thread_ids, "thread_ids"):
            if strategy == "delete":
                self.delete_thread(thread_id)
            else:
                checkpoints.change(self._store, thread_id, _keep_latest)

    def get_next_version(self, current: Any, channel: None = None) -> Any:
        """Sorts with the versions of the stock savers. It needs no random part, as nothing is stored by version."""
        if isinstance(current, int | float):
            return current + 1
        return f"{int(current.partition('.')[0]) + 1 if current else 1:032}"

    def close(self) -> None:
        """Close the store. Everything is already saved."""
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await asyncio.to_thread(self.get_tuple, config)

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        return await asyncio.to_thread(self.get_delta_channel_history, config=config, channels=channels)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        found = self.list(config, filter=filter, before=before, limit=limit)
        while checkpoint := await asyncio.to_thread(lambda: next(found, None)):
            yield checkpoint

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        await asyncio.to_thread(self._prepare_checkpoint(config, checkpoint, metadata))
        return _saved(config, checkpoint)

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        await asyncio.to_thread(self._prepare_writes(config, writes, task_id, task_path))

    async def adelete_thread(self, thread_id: str) -> None:
        await asyncio.to_thread(self.delete_thread, thread_id)

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await asyncio.to_thread(self.delete_for_runs, run_ids)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await asyncio.to_thread(self.copy_thread, source_thread_id, target_thread_id)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await asyncio.to_thread(self.prune, thread_ids, strategy=strategy)

    def _read(
        self, config: RunnableConfig, ask: Callable[[Reader, str, str | None], T], cache: MessageCache | None
    ) -> T:
        thread_id, namespace, checkpoint_id = _address(config)
        reader = Reader(self._store, self.serde, thread_id, cache)
        found = ask(reader, namespace, checkpoint_id)
        if reader.last_read:
            self._writer.note_read(thread_id, *reader.last_read)
        return found

    def _prepare_checkpoint(
        self, config: RunnableConfig, checkpoint: Checkpoint, metadata: CheckpointMetadata
    ) -> Callable[[], None]:
        thread_id, namespace, parent = _address(config)
        metadata, values = get_checkpoint_metadata(config, metadata), checkpoint["channel_values"]
        run = str(metadata["run_id"]) if metadata.get("run_id") else None
        kind, header = self.serde.dumps_typed({**checkpoint, "channel_values": None})
        absent = [
            name for name in checkpoint["channel_versions"] if name not in values and private_api.may_replay(name)
        ]

        # `new_versions` is not trusted to name all that changed: a node may have changed a value in place.
        def encode(encoder: Encoder) -> WriteRow:
            shapes = {channel: encoder.shape(value) for channel, value in values.items()}
            chunk = CheckpointRow(parent, json.dumps(metadata, default=str), [kind, header], shapes, absent).chunk()
            return lambda thread, seen: seen.put_checkpoint(thread, Key(namespace, checkpoint["id"]), run, chunk)

        return self._writer.prepare(thread_id, self.serde, encode)

    def _prepare_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str
    ) -> Callable[[], None]:
        thread_id, namespace, checkpoint_id = _address(config)
        if checkpoint_id is None:
            raise InvalidRequestError("writes need config['configurable']['checkpoint_id']")
        # As in the stock savers: an error, interrupt or resume replaces the last one, and otherwise the first stays.
        replace = all(channel in WRITES_IDX_MAP for channel, _ in writes)

        def encode(encoder: Encoder) -> WriteRow:
            new = [
                Write(WRITES_IDX_MAP.get(channel, slot), task_path, channel, encoder.shape(value))
                for slot, (channel, value) in enumerate(writes)
            ]
            merge = partial(rows.merge_writes, new=new, replace=replace)
            return lambda thread, _: thread.put_writes(Key(namespace, checkpoint_id), task_id, merge)

        return self._writer.prepare(thread_id, self.serde, encode)


def _address(config: RunnableConfig) -> tuple[str, str, str | None]:
    where = config.get("configurable", {})
    if where.get("thread_id") is None:
        raise InvalidRequestError("checkpoints need config['configurable']['thread_id']")
    checkpoint_id = where.get("checkpoint_id")
    return str(where["thread_id"]), where.get("checkpoint_ns") or "", str(checkpoint_id) if checkpoint_id else None


def _saved(config: RunnableConfig, checkpoint: Checkpoint) -> RunnableConfig:
    return config_of(config["configurable"]["thread_id"], _address(config)[1], checkpoint["id"])


def _names(ids: Sequence[str], argument: str) -> Iterator[str]:
    if isinstance(ids, str):  # Each of its letters could name a thread.
        raise InvalidRequestError(f"{argument}: expected a list of ids, not one string")
    return map(str, ids)


def _keep_latest(thread: Thread) -> None:
    keys = thread.keys()
    latest = dict(sorted(keys))
    # Writes beyond the latest checkpoint belong to one that is on its way.
    rows.remove(thread, {key for key in keys + thread.written_keys() if key.checkpoint < latest.get(key.namespace, "")})
