"""The one exception to a log that only grows: putting other rows in the place of those that hold erased text."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from backscroll.store.base import ConflictError, Database, Listing, Record
from backscroll.store.compression import compress
from backscroll.store.sql import Sql

_PUT_BLOB = (
    "INSERT INTO backscroll_blobs AS b VALUES (?, ?, ?, ?) ON CONFLICT (conversation, digest)"
    " DO UPDATE SET data = excluded.data, seq = CASE WHEN b.seq < excluded.seq THEN b.seq ELSE excluded.seq END"
)
# Stands for the conversations that were deleted before format 3, which kept no list of them.
UNNAMED = ""


class Deleted(NamedTuple):
    """A conversation that is gone, and whose text others may still quote."""

    name: str
    owner: str | None
    parent: str | None
    created: float


def rewrite(
    store: Database,
    listing: Listing,
    records: Sequence[Record],
    blobs: Mapping[bytes, tuple[int, bytes]],
    unused: Collection[bytes],
    also: Callable[[Sql], object],
) -> None:
    """Replace records and blobs, unless the log has grown since it was listed. Each blob has its first record's number.

    It ends the log with an `erasure` record, so that every process that has read the log reads it again.
    """
    key = listing.key
    packed = [(key, digest, seq, compress(data)) for digest, (seq, data) in blobs.items()]

    def write(sql: Sql) -> None:
        query = "UPDATE backscroll_conversations SET seq = seq + 1 WHERE secret = ? AND seq = ? RETURNING id"
        if not sql.execute(query, (listing.secret, listing.seq)).fetchall():
            raise ConflictError
        erasure = Record(listing.seq + 1, "erasure", 0, b"", b"", time.time())
        sql.execute("INSERT INTO backscroll_records VALUES (?, ?, ?, ?, ?, ?, ?)", (key, *erasure))
        sql.executemany(
            "UPDATE backscroll_records SET digest = ?, body = ? WHERE conversation = ? AND seq = ?",
            [(each.digest, each.body, key, each.seq) for each in records],
        )
        sql.executemany(_PUT_BLOB, packed)
        sql.executemany(
            "DELETE FROM backscroll_blobs WHERE conversation = ? AND digest = ?", [(key, d) for d in unused]
        )
        sql.execute("DELETE FROM backscroll_snapshots WHERE conversation = ?", (key,))
        also(sql)

    store.transact(write, listing.name)


def sharing(store: Database, record: Record) -> list[str]:
    """The conversations that have this very record, because they split off from one another or were copied."""
    query = (
        "SELECT name FROM backscroll_conversations AS c WHERE EXISTS"
        " (SELECT 1 FROM backscroll_records WHERE conversation = c.id AND seq = ? AND digest = ? AND time = ?)"
    )
    with store.reading() as sql:
        return [name for (name,) in sql.execute(query, (record.seq, record.digest, record.time)).fetchall()]


def note_deleted(sql: Sql, listing: Listing) -> None:
    """In the transaction that deletes it, so that its copies are erased even if this process dies first."""
    if listing.owner or listing.parent:  # Nobody can read any other.
        row = (listing.name, listing.owner, listing.parent, min(listing.created, listing.updated))
        sql.execute("INSERT INTO backscroll_deleted VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING", row)


def deleted(store: Database) -> list[Deleted]:
    with store.reading() as sql:
        rows = sql.execute("SELECT name, owner, parent, created FROM backscroll_deleted").fetchall()
    return list(map(Deleted._make, rows))


def drop_deleted(store: Database, done: Sequence[Deleted]) -> None:
    names = [(each.name,) for each in done]
    store.transact(lambda sql: sql.executemany("DELETE FROM backscroll_deleted WHERE name = ?", names))
