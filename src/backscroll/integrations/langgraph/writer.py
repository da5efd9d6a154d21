"""Writes only the pieces that a thread lacks, without asking the database about each one."""

import re
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from langgraph.checkpoint.serde.base import SerializerProtocol

from backscroll.integrations.langgraph.memo import MessageMemo
from backscroll.integrations.langgraph.shapes import Encoder
from backscroll.store.base import Sql, Store
from backscroll.store.pieces import Piece
from backscroll.store.threads import Base, Key, Thread

_THREADS = 256
_USES_OF_A_BASE = 16
_TASK_ID = re.compile(r":[^|]*")


@dataclass
class Known:
    """What this process has seen stored in a thread."""

    epoch: int = -1
    revision: int = 0
    digests: set[bytes] = field(default_factory=set)
    bases: dict[str, tuple[Base, int]] = field(default_factory=dict)

    def put_checkpoint(self, thread: Thread, key: Key, run: str | None, checkpoint: Piece) -> Callable[[], None]:
        """Call the result once the transaction is committed. Until then no other writer has the base."""
        graph = _TASK_ID.sub("", key.namespace)  # Every call of a subgraph has a namespace of its own.
        base, uses = self.bases.pop(graph, (None, 0))
        if base is None or uses >= _USES_OF_A_BASE:
            base, uses = Base(checkpoint), 0
            thread.add_pieces({base.digest: base.piece})
        thread.put_checkpoint(key, run, checkpoint, base)
        return lambda: self.bases.update({graph: (base, uses + 1)})


# Writes a row, and may give something to do after the commit.
Row = Callable[[Thread, Known], Callable[[], None] | None]


class _OutdatedError(Exception):
    """Pieces that were left out as stored may be gone."""


class Writer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.memo = MessageMemo()
        self._known: OrderedDict[str, Known] = OrderedDict()
        self._lock = threading.Lock()

    def prepare(
        self, thread_id: str, serde: SerializerProtocol, encode: Callable[[Encoder], Row]
    ) -> Callable[[], None]:
        """Encode now, before a node can change the values. The result does the I/O."""

        def attempt(assumed: Known) -> Callable[[], None]:
            encoder = Encoder(serde, self.memo, assumed.digests)
            row = encode(encoder)
            return lambda: self._commit(thread_id, assumed, encoder.new, row)

        first = attempt(self._known.get(thread_id) or Known())

        def write() -> None:
            try:
                first()
            except _OutdatedError:
                attempt(Known())()

        return write

    def saw(self, thread_id: str, thread: Thread, digests: Iterable[bytes]) -> None:
        """A run begins by reading its state, which it then need not write again."""
        known = self._current(thread_id, thread.epoch)
        known.revision = max(known.revision, thread.revision)
        known.digests.update(digests)

    def _commit(self, thread_id: str, assumed: Known, pieces: dict[bytes, Piece], row: Row) -> None:
        def write(sql: Sql) -> tuple[Thread, Known, Callable[[], None] | None]:
            thread = Thread.touch(sql, thread_id)
            known = self._current(thread_id, thread.epoch, thread.revision)
            if known is not assumed and assumed.digests:
                raise _OutdatedError
            thread.add_pieces(pieces)
            return thread, known, row(thread, known)

        thread, known, finish = self._store.transact(write)
        known.revision = max(known.revision, thread.revision)
        known.digests.update(pieces)
        if finish:
            finish()

    def _current(self, thread_id: str, epoch: int, new_revision: int | None = None) -> Known:
        with self._lock:
            known = self._known.pop(thread_id, None)
            if not known or known.epoch != epoch or (new_revision is not None and new_revision <= known.revision):
                known = Known(epoch)
            self._known[thread_id] = known
            if len(self._known) > _THREADS:
                self._known.popitem(last=False)
            return known
