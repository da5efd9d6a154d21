"""The store for many machines: PostgreSQL, where any worker can take any conversation's next step."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import psycopg

from backscroll.errors import StoreError
from backscroll.store.base import Sql, Store, format_of
from backscroll.store.postgres_pool import Connection, pool_for

T = TypeVar("T")

LOCK_TIMEOUT = 30.0
_MIGRATION_LOCK = int.from_bytes(b"bkscroll")
_TABLES = (
    "FROM pg_class WHERE relkind = 'r' AND starts_with(relname, 'backscroll_')"
    " AND relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = to_regclass('backscroll_format'))"
)


class PostgresStore(Store):
    def __init__(self, url: str, *, create: bool = True) -> None:
        self._pool = pool_for(url)
        self.location = self._pool.location
        self.spelling = {"id": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY", "bytes": "BYTEA", "clustered": ""}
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
        yield _Statements(self._alone)

    @contextmanager
    def writing(self) -> Iterator[Sql]:
        self._check_open()
        # Set for each transaction, which also works through PgBouncer. A lost machine must not hold its locks for ever.
        begin = (
            f"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '{LOCK_TIMEOUT}s';"
            " SET LOCAL idle_in_transaction_session_timeout = '20s'"
        )
        with self._pool.connection(begin) as connection:
            yield _Statements(lambda run: run(connection))
            connection.commit()

    def transact(self, work: Callable[[Sql], T]) -> T:
        return self._pool.persist(lambda: Store.transact(self, work))

    def disk_bytes(self) -> int:
        with self.reading() as sql:
            return int(sql.execute(f"SELECT COALESCE(SUM(pg_total_relation_size(oid)), 0) {_TABLES}").fetchone()[0])

    def reclaim(self, *, rebuild: bool) -> bool:
        def files() -> set[tuple[str, int]]:
            with self.reading() as sql:
                return set(sql.execute(f"SELECT oid::regclass::text, relfilenode {_TABLES}").fetchall())

        before = files()
        for table, _ in before:
            self._alone(functools.partial(_vacuum, table, rebuild))
        # A user who does not own the tables gets only a notice.
        return not before & files()

    def close(self) -> None:
        self._closed = True
        self._pool.leave(self)

    def _check_open(self) -> None:
        if self._closed:
            raise StoreError(f"{self.location} is closed")

    def _alone(self, run: Callable[[Connection], T]) -> T:
        """A statement outside a transaction can simply be run again."""

        def attempt() -> T:
            with self._pool.connection() as connection:
                return run(connection)

        return self._pool.persist(attempt)

    def _open(self, create: bool) -> None:
        with self.reading() as sql:
            if sql.execute("SELECT to_regclass('backscroll_format')").fetchone()[0]:
                if self.check_version(format_of(sql)):
                    return
            elif not create:
                raise StoreError(f"there is no store at {self.location}")

        def migrate(sql: Sql) -> None:
            sql.execute("SELECT pg_advisory_xact_lock(?)", (_MIGRATION_LOCK,))
            self.migrate(sql)

        self.transact(migrate)


def _vacuum(table: str, rebuild: bool, connection: Connection) -> None:
    connection.execute(f"VACUUM (SKIP_LOCKED) {table}".encode())
    if rebuild:
        # Agents queue behind a rebuild that waits for its lock, so it gives way to a long reader such as a backup.
        connection.execute("SET lock_timeout = '2s'")
        try:
            with suppress(psycopg.errors.LockNotAvailable, psycopg.errors.DiskFull):
                connection.execute(f"VACUUM FULL {table}".encode())
        finally:
            connection.execute("RESET lock_timeout")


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
