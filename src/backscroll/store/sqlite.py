"""The default store: one SQLite file, shared safely by threads and processes."""

import math
import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from backscroll.errors import StoreError
from backscroll.store.base import Sql, Store, format_of

LOCK_TIMEOUT = 5.0
MEMORY = ":memory:"
_PAGES_AT_ONCE = 2_000
_REBUILT_IN_A_BLINK = 4_000_000


class SqliteStore(Store):
    def __init__(self, path: str, *, create: bool = True) -> None:
        self.location = path if path == MEMORY else os.path.abspath(os.path.expanduser(path))
        self.spelling = {"id": "INTEGER PRIMARY KEY", "bytes": "BLOB", "clustered": "WITHOUT ROWID"}
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._inherited: list[sqlite3.Connection] = []
        self._process = os.getpid()
        self._closed = False
        if path != MEMORY:
            self._make_file(create)
        try:
            self._open(create)
        except StoreError as error:
            self.close()
            if path != MEMORY and isinstance(error.__cause__, sqlite3.Error) and (cause := self._why_unusable()):
                raise StoreError(f"cannot open the store {self.location}: {cause}") from error
            raise

    @contextmanager
    def reading(self) -> Iterator[Sql]:
        with self._lock:
            try:
                yield self._connected()
            except sqlite3.Error as error:
                raise StoreError(f"{self.location}: {error}") from error

    @contextmanager
    def writing(self) -> Iterator[Sql]:
        with self.reading():
            connection = self._connected()
            connection.execute("BEGIN IMMEDIATE")
            try:
                yield connection
                connection.execute("COMMIT")
            finally:
                if connection.in_transaction:
                    connection.execute("ROLLBACK")

    def disk_bytes(self) -> int:
        if self.location == MEMORY:
            return 0
        total = 0
        for ending in ("", "-wal"):
            with suppress(OSError):
                total += os.path.getsize(os.path.realpath(self.location) + ending)
        return total

    def reclaim(self, *, rebuild: bool) -> bool:
        self._shrink()
        rebuilt = False
        if rebuild:
            # `secure_delete` wipes a row where it is, but not the copies left behind when pages were rebalanced.
            with suppress(StoreError), self.reading() as sql:  # It needs free disk, which may be the very trouble.
                sql.execute("VACUUM")
                rebuilt = True
        return self._empty_log(tries=20 if rebuild else 2) and rebuilt

    def tidy(self) -> None:
        used = (self._pragma("page_count") - self._pragma("freelist_count")) * self._pragma("page_size")
        self.reclaim(rebuild=used <= _REBUILT_IN_A_BLINK)

    def check(self) -> list[str]:
        with self.reading() as sql:
            faults = [fault for (fault,) in sql.execute("PRAGMA integrity_check(10)").fetchall() if fault != "ok"]
        return faults or super().check()

    def _pragma(self, text: str) -> int:
        with self.reading() as sql:
            return int(sql.execute(f"PRAGMA {text}").fetchall()[0][0])

    def _shrink(self) -> None:
        """In short transactions, with room between them for other writers."""
        for round_ in range(math.ceil(self._pragma("freelist_count") / _PAGES_AT_ONCE)):
            time.sleep(0.02 if round_ else 0)
            with self.reading():
                self._connected().executescript(f"PRAGMA incremental_vacuum({_PAGES_AT_ONCE})")

    def _empty_log(self, tries: int) -> bool:
        """The log holds old pages. While this waits for a reader it keeps writers out, so it never waits long."""
        for attempt in range(tries):
            time.sleep(0.1 if attempt else 0)
            with self._lock:
                self._pragma("busy_timeout = 50")
                try:
                    if not self._pragma("wal_checkpoint(TRUNCATE)"):
                        return True
                finally:
                    self._pragma(f"busy_timeout = {int(LOCK_TIMEOUT * 1000)}")
        return False

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._connection and self._process == os.getpid():
                self._connection.close()
                self._connection = None

    def _make_file(self, create: bool) -> None:
        path = Path(self.location)
        try:
            if path.exists():  # Asked first, since another process may make the file between two looks.
                if path.is_file():
                    return
                raise StoreError(f"the store must be a file, and {path} is {'a folder' if path.is_dir() else 'not'}")
            if not create:
                raise StoreError(f"there is no store at {path}")
            # Histories hold secrets. SQLite gives its side files the same mode.
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)
        except (OSError, ValueError) as error:
            raise StoreError(f"cannot open the store {path}: {getattr(error, 'strerror', error)}") from error

    def _why_unusable(self) -> str | None:
        """SQLite's own words for these mislead: a mere read is "an attempt to write"."""
        if not os.access(self.location, os.R_OK):
            return "this user may not read it"
        if not os.access(os.path.dirname(os.path.realpath(self.location)), os.W_OK):
            return "its folder is read-only, and SQLite writes side files there even to read; work on a copy"
        return None

    def _connected(self) -> sqlite3.Connection:
        if self._closed:
            raise StoreError(f"{self.location} is closed")
        if self._connection and self._process != os.getpid():
            # A connection must be neither used nor closed after a fork.
            self._inherited.append(self._connection)
            self._connection, self._process = None, os.getpid()
        if self._connection is None:
            self._connection = sqlite3.connect(
                self.location, LOCK_TIMEOUT, isolation_level=None, check_same_thread=False
            )
            # With a write-ahead log this survives any crash of the process; a power cut may lose the last steps.
            self._connection.execute("PRAGMA synchronous = NORMAL")
            self._connection.execute("PRAGMA secure_delete = ON")
            self._connection.execute("PRAGMA journal_size_limit = 2200000")
            self._connection.execute("PRAGMA wal_autocheckpoint = 500")
        return self._connection

    def _open(self, create: bool) -> None:
        with self.reading() as sql:
            tables = {name for (name,) in sql.execute("SELECT name FROM sqlite_master").fetchall()}
            if "backscroll_format" in tables:
                if self.check_version(format_of(sql)):
                    return
            elif tables and not create:
                raise StoreError(f"there is no store at {self.location}: it is another program's database")
            self._use_write_ahead_log(sql)
        with self.writing() as sql:
            self.migrate(sql)

    def _use_write_ahead_log(self, sql: Sql) -> None:
        # Changing the journal does not wait for a lock by itself, and several processes may start at once.
        deadline = time.monotonic() + LOCK_TIMEOUT
        while True:
            try:
                sql.execute("PRAGMA auto_vacuum = INCREMENTAL")
                sql.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if "locked" not in str(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
