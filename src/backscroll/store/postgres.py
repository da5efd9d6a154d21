"""The store for many machines: PostgreSQL, where any worker can take any conversation's next step."""

import functools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, ClassVar, TypeVar

import psycopg

from backscroll.errors import StoreError
from backscroll.store.base import Database, format_of
from backscroll.store.full_text import TsVector
from backscroll.store.postgres_pool import Connection, LockedError, pool_for
from backscroll.store.sql import Sql

T = TypeVar("T")

LOCK_TIMEOUT = 30.0
# A longer wait for a lock is made of attempts, between which the connection serves other conversations.
_LOCK_ATTEMPT_MS = 250
_REBUILD_TRIES = 100
_MIGRATION_LOCK = int.from_bytes(b"bkscroll")
_TABLES = (
    "FROM pg_class WHERE relkind = 'r' AND starts_with(relname, 'backscroll_')"
    " AND relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = to_regclass('backscroll_format'))"
)


class PostgresStore(Database):
    """A store on a server. It keeps nothing in a session between transactions, so it works through PgBouncer."""

    full_text = TsVector()
    spelling: ClassVar = {
        "id": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
        "integer": "BIGINT",
        "bytes": "BYTEA",
        "clustered": "",
        "terms_column": ", terms TSVECTOR NOT NULL",
        # Every search reads all of the index's list of recent additions, so that list is kept short.
        "word_index": "CREATE INDEX backscroll_words ON backscroll_entries USING gin (terms)"
        " WITH (gin_pending_list_limit = 256)",
        "word_list": "",
        "empty_word_index": "",
    }

    def __init__(self, url: str, *, create: bool = True) -> None:
        self._pool = pool_for(url)
        self.location, self.address = self._pool.location, url
        self._closed = False
        self._pool.join(self, patient=create)  # A worker may start during a restart. A person would rather be told.
        try:
            self._open(create)
        except BaseException:
            self.close()
            raise

    @contextmanager
    def reading(self) -> Iterator[Sql]:
        self._check_open()
        yield _Statements(self._read)

    @contextmanager
    def writing(self) -> Iterator[Sql]:
        with ExitStack() as stack:
            yield self._pool.persist(lambda: stack.enter_context(self._transaction(int(LOCK_TIMEOUT * 1000))))

    def transact(self, work: Callable[[Sql], T], subject: str = "") -> T:
        def attempt(lock_timeout_ms: int) -> T:
            with self._transaction(lock_timeout_ms) as sql:
                return work(sql)

        return self._persist(attempt, f"write {subject}")

    @contextmanager
    def _transaction(self, lock_timeout_ms: int) -> Iterator[Sql]:
        self._check_open()
        # The second limit is for a machine that is lost midway, which must not hold its locks for ever.
        begin = (
            f"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = {lock_timeout_ms};"
            " SET LOCAL idle_in_transaction_session_timeout = '20s'"
        )
        with self._pool.connection(begin) as connection:
            yield _Statements(lambda run: run(connection))
            connection.commit()

    def _read(self, run: Callable[[Connection], T]) -> T:
        """Even a read waits for a table that is being rebuilt or altered."""

        def attempt(lock_timeout_ms: int) -> T:
            # A pipeline is one round trip and one transaction, so the setting applies to this statement alone.
            with self._pool.connection() as connection, connection.pipeline():
                connection.execute("SELECT set_config('lock_timeout', %s, true)", (str(lock_timeout_ms),))
                return run(connection)

        return self._persist(attempt, "read")

    def _persist(self, attempt: Callable[[int], T], subject: str) -> T:
        """Wait out both a lock and a restart of the server. `attempt` is told how long it may wait for a lock."""
        patience = self._pool.lock_wait(subject)

        def once() -> T:
            return attempt(1 if patience.is_spent(LOCK_TIMEOUT) else _LOCK_ATTEMPT_MS)

        return patience.persist(lambda: self._pool.persist(once), LockedError, LOCK_TIMEOUT)

    def disk_bytes(self) -> int:
        with self.reading() as sql:
            return int(sql.execute(f"SELECT COALESCE(SUM(pg_total_relation_size(oid)), 0) {_TABLES}").fetchone()[0])

    def reclaim(self, *, rebuild: bool) -> bool:
        def files() -> set[tuple[str, int]]:
            with self.reading() as sql:
                return set(sql.execute(f"SELECT oid::regclass::text, relfilenode {_TABLES}").fetchall())

        before = files()
        for table, _ in before:
            self._pool.persist(functools.partial(self._vacuum, table, rebuild))
        # A user who does not own the tables gets only a notice.
        return not before & files()

    def close(self) -> None:
        self._closed = True
        self._pool.leave(self)

    def _check_open(self) -> None:
        if self._closed:
            raise StoreError(f"{self.location} is closed")

    def _vacuum(self, table: str, rebuild: bool) -> None:
        with self._pool.connection() as connection:
            connection.execute(f"VACUUM (SKIP_LOCKED) {table}".encode())
            # Agents would queue behind a rebuild that waited for its lock, so it only tries for a moment when the table
            # is free. A lock_timeout cannot be used: VACUUM runs in no transaction, so it would stay in the session.
            for _ in range(_REBUILD_TRIES if rebuild else 0):
                before = _file_of(connection, table)
                with suppress(psycopg.errors.DiskFull):
                    connection.execute(f"VACUUM (FULL, SKIP_LOCKED) {table}".encode())
                    if _file_of(connection, table) == before:
                        time.sleep(0.02)
                        continue
                return

    def _open(self, create: bool) -> None:
        with self.reading() as sql:
            if sql.execute("SELECT to_regclass('backscroll_format')").fetchone()[0]:
                if self.check_version(format_of(sql)):
                    return
            elif not create:
                raise StoreError(f"there is no store at {self.location}")
        self.migrate()

    def _migrate(self, sql: Sql) -> int:
        sql.execute("SELECT pg_advisory_xact_lock(?)", (_MIGRATION_LOCK,))
        return super()._migrate(sql)


def _file_of(connection: Connection, table: str) -> object:
    """It changes when the table is rebuilt."""
    return connection.execute("SELECT pg_relation_filenode(%s::regclass)", (table,)).fetchone()


class _Statements:
    """Takes queries as SQLite does. A cursor holds all its rows, so it outlives the loan of its connection."""

    def __init__(self, with_connection: Callable[[Callable[[Connection], Any]], Any]) -> None:
        self._with_connection = with_connection

    def execute(self, query: str, values: Sequence[Any] = (), /) -> Any:
        return self._with_connection(lambda connection: connection.execute(_translate(query), values, binary=True))

    def executemany(self, query: str, rows: Iterable[Sequence[Any]], /) -> None:
        if listed := list(rows):
            self._with_connection(lambda connection: connection.cursor().executemany(_translate(query), listed))


def _translate(query: str) -> bytes:
    return query.replace("%", "%%").replace("?", "%s").encode()
