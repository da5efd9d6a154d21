"""Writes one conversation's log on behalf of many threads, and tells the listeners what happened."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from backscroll.errors import StoreError
from backscroll.jsonio import Json
from backscroll.log.log import Batch, Log
from backscroll.store.base import ConflictError
from backscroll.telemetry.events import Listener, deliver

T = TypeVar("T")
_CONTENTION_SECONDS = 60


class Journal:
    def __init__(self, log: Log, listeners: Sequence[Listener], *, shared: bool) -> None:
        """`shared` says that the listeners hear more than one conversation."""
        self.log, self.lock = log, threading.RLock()
        self.closed = False
        self._listeners, self._shared = listeners, shared
        self._emitted: set[str] = set()

    @contextlib.contextmanager
    def reading(self) -> Iterator[Log]:
        """The log, caught up with other writers and safe from other threads."""
        with self.lock:
            yield self.log.refresh()

    def write(self, fill: Callable[[Batch], T], *, likely_current: bool = False) -> T:
        """Append what `fill` adds. It runs again, on the newer log, whenever another writer got in first."""
        with self.lock:
            for number, _ in enumerate(tries()):
                batch = (self.log if likely_current and not number else self.log.refresh()).batch()
                result = fill(batch)
                with contextlib.suppress(ConflictError):
                    self.log.append(batch)
                    return result
        raise AssertionError("`tries` raises when it gives up")

    def emit(self, *events: Json) -> None:
        for event in events:
            self._emitted.add(event["type"])
            is_named = self._shared or event["type"] != "context.status"
            deliver(self._listeners, event | {"conversation": self.log.name} if is_named else event)

    def unheard(self, *events: Json) -> list[Json]:
        """The events of a type that was not yet emitted, for warnings that are given only once."""
        return [event for event in events if event["type"] not in self._emitted]

    def report(self, anchor: int, *events: Json) -> None:
        """Store events that happen between steps, if the store can take them, and emit them."""
        with contextlib.suppress(StoreError):
            self.write(lambda batch: [batch.add("event", anchor, event) for event in events if self.log.secret])
        self.emit(*events)


def tries() -> Iterator[None]:
    """Yields for as long as it is worth trying again after another writer got in first."""
    deadline = time.monotonic() + _CONTENTION_SECONDS
    for _ in range(10):
        yield
    while time.monotonic() < deadline:
        yield
    raise StoreError(f"other writers kept this conversation busy for {_CONTENTION_SECONDS} seconds")
