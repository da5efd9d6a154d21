"""The store's operations, in SQL that every supported database understands."""

import secrets
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import zstandard

from backscroll.errors import StoreError
from backscroll.store.schema import MIGRATIONS

_BATCH = 500
_codecs = threading.local()


class Record(NamedTuple):
    """One line of a conversation's log. `anchor` is an entry's number, and `digest` names a blob or is empty."""

    seq: int
    kind: str
    anchor: int
    digest: bytes
    body: bytes
    time: float


class Listing(NamedTuple):
    name: str
    # Random, so it tells a conversation from a deleted one of the same name, and can serve as a capability.
    secret: str
    seq: int
    created: float
    updated: float


class ConflictError(Exception):
    """Another writer appended first. Read what it wrote and decide again."""


class Sql(Protocol):
    def execute(self, query: str, values: Sequence[Any] = ..., /) -> Any: ...
    def executemany(self, query: str, rows: Iterable[Sequence[Any]], /) -> Any: ...


def compress(data: bytes) -> bytes:
    if not hasattr(_codecs, "compressor"):
        _codecs.compressor = zstandard.ZstdCompressor(level=3, write_checksum=True)
    return bytes(_codecs.compressor.compress(data))


def decompress(data: bytes) -> bytes:
    if not hasattr(_codecs, "decompressor"):
        _codecs.decompressor = zstandard.ZstdDecompressor()
    try:
        return bytes(_codecs.decompressor.decompress(data))
    except zstandard.ZstdError as error:
        raise StoreError(f"a stored blob is damaged: {error}") from error


class Store(ABC):
    """Queries use `?` for values. A database's own errors come out as StoreError."""

    location: str  # Safe to show: it never holds a password.
    spelling: Mapping[str, str]

    @abstractmethod
    def reading(self) -> AbstractContextManager[Sql]: ...

    @abstractmethod
    def writing(self) -> AbstractContextManager[Sql]:
        """One transaction."""

    @abstractmethod
    def close(self) -> None: ...

    def check_version(self, version: int) -> bool:
        """Whether a store of that format needs no migration."""
        if version > len(MIGRATIONS):
            raise StoreError(
                f"{self.location} has format {version}, and this Backscroll reads up to {len(MIGRATIONS)}: upgrade it"
            )
        return version == len(MIGRATIONS)

    def migrate(self, sql: Sql) -> None:
        """Bring the tables up to date, inside a transaction that shuts other migrators out."""
        sql.execute("CREATE TABLE IF NOT EXISTS backscroll_format (version BIGINT NOT NULL)")
        version = sql.execute("SELECT MAX(version) FROM backscroll_format").fetchone()[0] or 0
        self.check_version(version)
        for number, statements in enumerate(MIGRATIONS[version:], version + 1):
            for statement in statements:
                sql.execute(statement.format_map(self.spelling))
            sql.execute("INSERT INTO backscroll_format VALUES (?)", (number,))

    def conversations(self) -> list[Listing]:
        with self.reading() as sql:
            query = "SELECT name, secret, seq, created, updated FROM backscroll_conversations ORDER BY updated DESC, id"
            return [Listing(*row) for row in sql.execute(query).fetchall()]

    def find(self, name: str) -> Listing | None:
        with self.reading() as sql:
            query = "SELECT name, secret, seq, created, updated FROM backscroll_conversations WHERE name = ?"
            row = sql.execute(query, (name,)).fetchone()
        return Listing(*row) if row else None

    def records(self, secret: str, after: int = 0, until: int = 2**62) -> list[Record]:
        with self.reading() as sql:
            rows = sql.execute(
                f"SELECT seq, kind, anchor, digest, body, time FROM backscroll_records WHERE {_OWNED}"
                " AND seq > ? AND seq <= ? ORDER BY seq",
                (secret, after, until),
            ).fetchall()
        return list(map(Record._make, rows))

    def blobs(self, secret: str, digests: Iterable[bytes]) -> dict[bytes, bytes]:
        wanted, found = list(set(digests)), {}
        for at in range(0, len(wanted), _BATCH):
            batch = wanted[at : at + _BATCH]
            query = (
                f"SELECT digest, data FROM backscroll_blobs WHERE {_OWNED} AND digest IN ({','.join('?' * len(batch))})"
            )
            with self.reading() as sql:
                rows = sql.execute(query, (secret, *batch)).fetchall()
            found.update({digest: decompress(data) for digest, data in rows})
        if len(found) < len(wanted):
            raise StoreError(f"{self.location} lacks {len(wanted) - len(found)} blobs that a conversation refers to")
        return found

    def append(self, name: str, secret: str | None, records: Sequence[Record], blobs: Mapping[bytes, bytes]) -> str:
        """Write all or nothing, if the records continue the log. `secret` is None for a new conversation."""
        packed = [(digest, compress(data)) for digest, data in blobs.items()]
        with self.writing() as sql:
            key, secret = self._advance(sql, name, secret, records[0].seq - 1, records[-1].seq)
            sql.executemany(
                "INSERT INTO backscroll_blobs VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING",
                [(key, digest, records[0].seq, data) for digest, data in packed],
            )
            sql.executemany("INSERT INTO backscroll_records VALUES (?, ?, ?, ?, ?, ?, ?)", [(key, *r) for r in records])
        return secret

    def fork(self, secret: str, name: str, until: int) -> None:
        """Start a new conversation as a copy of another's records up to `until`."""
        with self.writing() as sql:
            key, _ = self._advance(sql, name, None, 0, until)
            for table, columns in (
                ("blobs", "digest, seq, data"),
                ("records", "seq, kind, anchor, digest, body, time"),
            ):
                copied = sql.execute(
                    f"INSERT INTO backscroll_{table} SELECT ?, {columns} FROM backscroll_{table}"
                    f" WHERE {_OWNED} AND seq <= ?",
                    (key, secret, until),
                )
            if copied.rowcount != until:  # The original was deleted meanwhile.
                raise ConflictError

    def delete(self, name: str) -> bool:
        with self.writing() as sql:
            gone = sql.execute("DELETE FROM backscroll_conversations WHERE name = ? RETURNING id", (name,)).fetchall()
            for (key,) in gone:
                sql.execute("DELETE FROM backscroll_records WHERE conversation = ?", (key,))
                sql.execute("DELETE FROM backscroll_blobs WHERE conversation = ?", (key,))
        return bool(gone)

    def _advance(self, sql: Sql, name: str, secret: str | None, seq: int, new_seq: int) -> tuple[int, str]:
        now = time.time()
        if secret is None:
            secret = secrets.token_hex(16)
            rows = sql.execute(
                "INSERT INTO backscroll_conversations (name, secret, seq, created, updated) VALUES (?, ?, ?, ?, ?)"
                " ON CONFLICT DO NOTHING RETURNING id",
                (name, secret, new_seq, now, now),
            ).fetchall()
        else:
            rows = sql.execute(
                "UPDATE backscroll_conversations SET seq = ?, updated = ? WHERE secret = ? AND seq = ? RETURNING id",
                (new_seq, now, secret, seq),
            ).fetchall()
        if not rows:
            raise ConflictError
        return rows[0][0], secret


_OWNED = "conversation = (SELECT id FROM backscroll_conversations WHERE secret = ?)"
