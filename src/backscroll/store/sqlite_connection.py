"""A SQLite connection that threads take turns on, and that is never carried across a fork.

SQLite remembers, for the whole process, which file locks it holds. A forked child inherits that memory but not the
locks. Even a connection that the child opens itself then works without them, and other processes delete the
write-ahead log from under it. So just before a fork we wait until no thread is using a connection, and close them
all. The parent and the child each connect again when they next need to.

A server that forks in C, as uWSGI does, runs none of Python's hooks. Its children refuse a file that was open then.
"""

import os
import sqlite3
import threading
from collections.abc import Callable

from backscroll.errors import StoreError

MEMORY = ":memory:"


class SharedConnection:
    """Hold the lock, by `acquire` and `release`, for as long as you use what `get` returns."""

    def __init__(self, path: str, connect: Callable[[], sqlite3.Connection]) -> None:
        self._path, self._connect = path, connect
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._process = os.getpid()  # The one that connected.
        self._closed = False
        with _registry_lock:
            _registry.add(self)

    def acquire(self) -> None:
        if self._is_inherited:  # Its lock may be held by a thread that is gone.
            raise self._forked()
        self._lock.acquire()

    def release(self) -> None:
        self._lock.release()

    def get(self) -> sqlite3.Connection:
        if self._connection is None:
            if self._closed:
                raise StoreError(f"{self._path} is closed")
            inherited = {os.path.realpath(each._path) for each in _registry.copy() if each._is_inherited}
            if inherited and os.path.realpath(self._path) in inherited:
                raise self._forked()
            self._process = os.getpid()
            self._connection = self._connect()
        return self._connection

    def close(self) -> None:
        if self._is_inherited:
            return
        with self._lock:
            self._closed = True
            self._disconnect()
            _registry.discard(self)

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    @property
    def _is_inherited(self) -> bool:
        return self._connection is not None and self._process != os.getpid() and self._path != MEMORY

    def _forked(self) -> StoreError:
        return StoreError(
            f"{self._path} was open when this process was forked without Python's fork hooks, so using it here could"
            " damage it; open it only after the fork (in uWSGI, set lazy-apps)"
        )


_registry: set[SharedConnection] = set()
_registry_lock = threading.RLock()
_held_for_fork: list[SharedConnection] = []


def _before_fork() -> None:
    _registry_lock.acquire()
    while not _lock_all():
        _unlock_all()
    for shared in _held_for_fork:
        if shared._path != MEMORY:  # That has no file locks, and the child gets a copy of its own.
            shared._disconnect()


def _lock_all() -> bool:
    """It gives up after a while, because the thread that it waits for may need a lock that it has already taken."""
    for shared in [each for each in _registry.copy() if not each._is_inherited]:
        if not shared._lock.acquire(timeout=1):
            return False
        _held_for_fork.append(shared)
    return True


def _unlock_all() -> None:
    while _held_for_fork:
        _held_for_fork.pop().release()


def _after_fork() -> None:
    _unlock_all()
    _registry_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
