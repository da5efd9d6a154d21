"""The default store: one SQLite file, shared safely by threads and processes."""

import functools
import math
import os
import sqlite3
import time
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path
from typing import Any, ClassVar

from backscroll.errors import StoreError
from backscroll.store.base import Database, format_of
from backscroll.store.full_text import Fts5
from backscroll.store.patience import Patience
from backscroll.store.sql import Sql
from backscroll.store.sqlite_connection import MEMORY as MEMORY
from backscroll.store.sqlite_connection import SharedConnection

LOCK_TIMEOUT = 5.0
_OLDEST_SQLITE = (3, 35)  # The first with RETURNING.
_PAGES_AT_ONCE = 2_000
_REBUILT_IN_A_BLINK = 4_000_000

# One for each file, shared by all the stores that this process has open on it.
_patience: weakref.WeakValueDictionary[str, Patience] = weakref.WeakValueDictionary()


class SqliteStore(Database):
    """A store in one file, or in memory."""

    full_text = Fts5()
    spelling: ClassVar = {
        "id": "INTEGER PRIMARY KEY",
        "integer": "INTEGER",
        "bytes": "BLOB",
        "clustered": "WITHOUT ROWID",
        "terms_column": "",
        "word_index": "CREATE VIRTUAL TABLE backscroll_words"
        " USING fts5(terms, content='', detail=none, columnsize=0, tokenize=ascii)",
        "word_list": "CREATE VIRTUAL TABLE backscroll_word_list USING fts5vocab(backscroll_words, instance)",
        "empty_word_index": "INSERT INTO backscroll_words (backscroll_words) VALUES ('delete-all')",
    }

    def __init__(self, path: str, *, create: bool = True) -> None:
        _check_library()
        self.location = path if path == MEMORY else os.path.abspath(os.path.expanduser(path))
        self.address = self.location
        if path != MEMORY:
            self._make_file(create)
        self._patience = _patience.setdefault(os.path.realpath(self.location), Patience())
        self._shared = SharedConnection(self.location, functools.partial(_connect, self.location))
        # A store that nobody closes gives its connection up when it is collected. Others may still use it at exit.
        weakref.finalize(self, self._shared.close).atexit = False
        try:
            self._open(create)
        except StoreError as error:
            self.close()
            if path != MEMORY and isinstance(error.__cause__, sqlite3.Error) and (cause := self._why_unusable()):
                raise StoreError(f"cannot open the store {self.location}: {cause}") from error
            raise

    def reading(self) -> AbstractContextManager[Sql]:
        return _Access(self._shared, self._patience, self.location, writes=False)

    def writing(self) -> AbstractContextManager[Sql]:
        return _Access(self._shared, self._patience, self.location, writes=True)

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
                # The word index only marks what is deleted, until its pieces are merged.
                sql.execute("INSERT INTO backscroll_words (backscroll_words) VALUES ('optimize')")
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
            with _Access(self._shared, self._patience, self.location, writes=False) as sql:
                sql.executescript(f"PRAGMA incremental_vacuum({_PAGES_AT_ONCE})")

    def _empty_log(self, tries: int) -> bool:
        """The log holds old pages. While this waits for a reader it keeps writers out, so it never waits long."""
        for attempt in range(tries):
            time.sleep(0.1 if attempt else 0)
            with self.reading():
                self._pragma("busy_timeout = 50")
                try:
                    if not self._pragma("wal_checkpoint(TRUNCATE)"):
                        return True
                finally:
                    self._pragma("busy_timeout = 0")
        return False

    def close(self) -> None:
        self._shared.close()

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

    def _open(self, create: bool) -> None:
        with self.reading() as sql:
            tables = {name for (name,) in sql.execute("SELECT name FROM sqlite_master").fetchall()}
            if "backscroll_format" in tables:
                if self.check_version(format_of(sql)):
                    return
            elif tables and not create:
                raise StoreError(f"there is no store at {self.location}: it is another program's database")
            if not tables and self.location != MEMORY:  # It was made beforehand, as by `touch`.
                with suppress(OSError):  # Only the file's owner may change its mode.
                    os.chmod(self.location, 0o600)
            sql.execute("PRAGMA auto_vacuum = INCREMENTAL")
            sql.execute("PRAGMA journal_mode = WAL")
        self.migrate()


@functools.cache
def _has_search() -> bool:
    with closing(sqlite3.connect(MEMORY)) as connection:
        return ("ENABLE_FTS5",) in connection.execute("PRAGMA compile_options").fetchall()


def _check_library() -> None:
    """Python uses the system's SQLite, and its own errors would not say that this is too old."""
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE or not _has_search():
        raise StoreError(
            f"Backscroll needs SQLite {'.'.join(map(str, _OLDEST_SQLITE))} or later with FTS5, and this Python has "
            f"{sqlite3.sqlite_version}{'' if _has_search() else ' without it'}; use a Python that brings "
            "a newer one, as uv's and conda's do"
        )


def _connect(path: str) -> sqlite3.Connection:
    # SQLite's own wait for a lock is turned off, because `Patience` does the waiting.
    connection = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
    try:
        # With a write-ahead log this survives any crash of the process; a power cut may lose the last steps.
        connection.execute("PRAGMA synchronous = NORMAL")
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute("PRAGMA journal_size_limit = 2200000")
        connection.execute("PRAGMA wal_autocheckpoint = 500")
    except BaseException:
        connection.close()
        raise
    return connection


class _LockedError(StoreError):
    """Another connection holds a lock that we need."""


class _Access:
    """One thread's turn on the connection, which is a transaction if it writes."""

    __slots__ = ("_connection", "_location", "_patience", "_shared", "_writes")

    def __init__(self, shared: SharedConnection, patience: Patience, location: str, *, writes: bool) -> None:
        self._shared, self._patience, self._location, self._writes = shared, patience, location, writes

    def __enter__(self) -> "_Access":
        self._patience.persist(self._begin, _LockedError, LOCK_TIMEOUT, is_proof=self._writes)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            if self._writes:
                try:
                    if error is None:
                        self.execute("COMMIT")
                finally:
                    self._connection.rollback()  # After a commit this does nothing.
        except sqlite3.Error as failure:
            error = failure
        finally:
            self._shared.release()
        if isinstance(error, sqlite3.Error):
            raise self._translate(error) from error

    def execute(self, query: str, values: Sequence[Any] = (), /) -> Any:
        try:
            return self._connection.execute(query, values)
        except sqlite3.OperationalError as error:
            if not _is_locked(error):
                raise
        return self._when_unlocked(lambda: self._connection.execute(query, values))

    def executemany(self, query: str, rows: Iterable[Sequence[Any]], /) -> Any:
        """Only for transactions, which already hold the write lock."""
        return self._connection.executemany(query, rows)

    def executescript(self, script: str) -> None:
        self._when_unlocked(lambda: self._connection.executescript(script))

    def _begin(self) -> None:
        """If the file is locked it gives the connection back, so that other threads can read while this one waits."""
        self._shared.acquire()
        try:
            self._connection = self._shared.get()
            if self._writes:
                self._connection.execute("BEGIN IMMEDIATE")
        except sqlite3.Error as error:
            self._shared.release()
            raise self._translate(error) from error
        except BaseException:
            self._shared.release()
            raise

    def _when_unlocked(self, run: Callable[[], Any]) -> Any:
        def attempt() -> Any:
            try:
                return run()
            except sqlite3.Error as error:
                raise self._translate(error) from error

        return self._patience.persist(attempt, _LockedError, LOCK_TIMEOUT)

    def _translate(self, error: sqlite3.Error) -> StoreError:
        return (_LockedError if _is_locked(error) else StoreError)(f"{self._location}: {error}")


def _is_locked(error: sqlite3.Error) -> bool:
    # The low byte is the kind of error, and the rest is detail. Errors that Python itself raises have no code.
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
