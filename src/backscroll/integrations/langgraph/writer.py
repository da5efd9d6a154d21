"""Writes only the chunks that a thread lacks, without asking the database about each one."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from cachetools import LRUCache
from langgraph.checkpoint.serde.base import SerializerProtocol

from backscroll.forks import after_fork
from backscroll.integrations.langgraph.message_cache import MessageCache
from backscroll.integrations.langgraph.private_api import graph_of
from backscroll.integrations.langgraph.shapes import Encoder
from backscroll.store.base import Database
from backscroll.store.checkpoints.chunks import Chunk
from backscroll.store.checkpoints.thread import Base, Key, Thread
from backscroll.store.sql import Sql

_THREADS = 256
_USES_OF_A_BASE = 16


@dataclass
class SeenInThread:
    """What this process has seen stored in a thread."""

    epoch: int = -1
    revision: int = 0
    digests: set[bytes] = field(default_factory=set)
    bases: dict[str, tuple[Base, int]] = field(default_factory=dict)

    def put_checkpoint(self, thread: Thread, key: Key, run: str | None, checkpoint: Chunk) -> Callable[[], None]:
        """Call the result once the transaction is committed. Until then no other writer has the base."""
        graph = graph_of(key.namespace)
        base, uses = self.bases.pop(graph, (None, 0))
        if base is None or uses >= _USES_OF_A_BASE:
            base, uses = Base(checkpoint), 0
            thread.add_chunks({base.digest: base.chunk})
        thread.put_checkpoint(key, run, checkpoint, base)
        return lambda: self.bases.update({graph: (base, uses + 1)})


# Writes a row, and may give something to do after the commit.
WriteRow = Callable[[Thread, SeenInThread], Callable[[], None] | None]


class _OutdatedError(Exception):
    """Chunks that were left out as stored may be gone."""


class Writer:
    """Writes rows for any thread, and remembers what it has seen stored in the most recent ones."""

    def __init__(self, store: Database) -> None:
        self._store = store
        self.cache = MessageCache()
        self._reset()
        after_fork(self, Writer._reset)

    def _reset(self) -> None:
        self._seen: LRUCache[str, SeenInThread] = LRUCache(_THREADS)
        self._lock = threading.Lock()

    def prepare(
        self, thread_id: str, serde: SerializerProtocol, encode: Callable[[Encoder], WriteRow]
    ) -> Callable[[], None]:
        """Encode now, before a node can change the values. The result does the I/O."""

        def attempt(assumed: SeenInThread) -> Callable[[], None]:
            encoder = Encoder(serde, self.cache, assumed.digests)
            row = encode(encoder)
            return lambda: self._commit(thread_id, assumed, encoder.new, row)

        with self._lock:  # Even a look-up reorders the cache.
            seen = self._seen.get(thread_id)
        first = attempt(seen or SeenInThread())

        def write() -> None:
            try:
                first()
            except _OutdatedError:
                attempt(SeenInThread())()

        return write

    def note_read(self, thread_id: str, thread: Thread, digests: Iterable[bytes]) -> None:
        """A run begins by reading its state, which it then need not write again."""
        seen = self._current(thread_id, thread.epoch)
        seen.revision = max(seen.revision, thread.revision)
        seen.digests.update(digests)

    def _commit(self, thread_id: str, assumed: SeenInThread, chunks: dict[bytes, Chunk], row: WriteRow) -> None:
        def write(sql: Sql) -> tuple[Thread, SeenInThread, Callable[[], None] | None]:
            thread = Thread.touch(sql, thread_id)
            seen = self._current(thread_id, thread.epoch, thread.revision)
            if seen is not assumed and assumed.digests:
                raise _OutdatedError
            thread.add_chunks(chunks)
            return thread, seen, row(thread, seen)

        thread, seen, finish = self._store.transact(write, thread_id)
        seen.revision = max(seen.revision, thread.revision)
        seen.digests.update(chunks)
        if finish:
            finish()

    def _current(self, thread_id: str, epoch: int, new_revision: int | None = None) -> SeenInThread:
        """What we have seen, which is forgotten if chunks were removed since or the database was restored."""
        with self._lock:
            seen = self._seen.get(thread_id)
            if not seen or seen.epoch != epoch or (new_revision is not None and new_revision <= seen.revision):
                seen = self._seen[thread_id] = SeenInThread(epoch)
            return seen
