"""The store's operations, in SQL that every supported database understands."""

import secrets
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any, ClassVar, NamedTuple, TypeVar

from backscroll.core.text import one_line
from backscroll.errors import InvalidRequestError, NotFoundError, StoreError
from backscroll.store.compression import compress, decompress
from backscroll.store.full_text import FullText, rows_of, scope_of
from backscroll.store.schema import MIGRATIONS
from backscroll.store.sql import Sql
from backscroll.telemetry.events import logger

T = TypeVar("T")

_BATCH = 500
# What a row takes beside its variable parts: keys, numbers and index entries.
_RECORD_BYTES, _BLOB_BYTES = 30, 60
_END = 2**62
_LISTINGS = (
    "SELECT name, secret, seq, created, updated, temporary, owner, parent, id, indexed, indexed_seq"
    " FROM backscroll_conversations"
)
OWNED = "conversation = (SELECT id FROM backscroll_conversations WHERE secret = ?)"
_PARTS = ("backscroll_records", "backscroll_blobs", "backscroll_snapshots")
_UNOWNED = "NOT EXISTS (SELECT 1 FROM backscroll_conversations WHERE id = conversation)"


class Record(NamedTuple):
    """One line of a conversation's log. `anchor` is an entry's number, and `digest` names a blob or is empty."""

    seq: int
    kind: str
    anchor: int
    digest: bytes
    body: bytes
    time: float


class Listing(NamedTuple):
    """A conversation's row in the store. Its `name` is what callers know as its id."""

    name: str
    # It is random, so it tells a conversation from a deleted one of the same name. The docs call it the *handle*.
    secret: str
    seq: int
    created: float
    updated: float
    temporary: bool = False
    owner: str | None = None
    parent: str | None = None  # The conversation whose pins reach this one, and which can search it.
    key: int = 0  # The row's id, which the search index uses.
    indexed: int = 0  # How many of its entries the search index has.
    indexed_seq: int = 0  # The index has every entry up to this record.


class Belonging(NamedTuple):
    """Whose a conversation is."""

    owner: str | None = None
    parent: str | None = None


NOBODY = Belonging()


class ConflictError(Exception):
    """Another writer appended first. Read what it wrote and decide again."""


class DeletedError(StoreError, ConflictError):
    """A step that meets this starts again, and so records its history anew."""

    def __init__(self, message: str = "the conversation was deleted while it was being read") -> None:
        super().__init__(message)


class Database(ABC):
    """A database that holds conversations. The public `backscroll.Store` wraps one.

    Queries use `?` for values. A database's own errors come out as StoreError.
    """

    location: str  # Safe to show: it never holds a password.
    address: str  # What opens the store again. It may hold a password.
    spelling: ClassVar[Mapping[str, str]]
    full_text: FullText
    temporary = False  # Whether the conversations that this handle starts are temporary.

    @abstractmethod
    def reading(self) -> AbstractContextManager[Sql]: ...

    @abstractmethod
    def writing(self) -> AbstractContextManager[Sql]:
        """One transaction. If the connection is lost midway it fails; `transact` carries on."""

    def transact(self, work: Callable[[Sql], T], subject: str = "") -> T:
        """One transaction, run again if the connection is lost, even at the commit. So `work` must bear repeating.

        `subject` names the conversation or thread that it locks. Writers of one subject share one wait for that lock.
        """
        with self.writing() as sql:
            return work(sql)

    @abstractmethod
    def disk_bytes(self) -> int:
        """What the whole store takes on its disk."""

    @abstractmethod
    def reclaim(self, *, rebuild: bool) -> bool:
        """Give back the space of deleted rows, and say whether the tables were rebuilt.

        Only a rebuild leaves no scrap of those rows, but writers have to wait for it.
        """

    def tidy(self) -> None:
        """As much of `reclaim` as is cheap enough to follow every deletion."""
        return

    def check(self) -> list[str]:
        """What is wrong with the database as a whole."""
        with self.reading() as sql:
            counts = {
                table: sql.execute(f"SELECT COUNT(*) FROM {table} WHERE {_UNOWNED}").fetchone()[0] for table in _PARTS
            }
        return [f"{count} rows of {table} belong to no conversation" for table, count in counts.items() if count]

    @abstractmethod
    def close(self) -> None: ...

    def check_version(self, version: int) -> bool:
        """Whether a store of that format needs no migration."""
        if version > len(MIGRATIONS):
            raise StoreError(
                f"{self.location} has format {version}, and this Backscroll reads up to {len(MIGRATIONS)}: upgrade it"
            )
        return version == len(MIGRATIONS)

    def migrate(self) -> None:
        """Bring the tables up to date in one transaction."""
        if 0 < (found := self.transact(self._migrate)) < len(MIGRATIONS):
            logger.warning(
                "store.upgraded: %s was upgraded from format %d to %d. Earlier releases of Backscroll can no longer "
                "open it, so stop any that still use it.",
                *(self.location, found, len(MIGRATIONS)),
            )

    def _migrate(self, sql: Sql) -> int:
        """The result is the format that the store had. The transaction must shut other migrators out."""
        sql.execute("CREATE TABLE IF NOT EXISTS backscroll_format (version BIGINT NOT NULL)")
        self.check_version(version := format_of(sql))
        for number, statements in enumerate(MIGRATIONS[version:], version + 1):
            for statement in filter(None, (each.format_map(self.spelling) for each in statements)):
                sql.execute(statement)
            sql.execute("INSERT INTO backscroll_format VALUES (?)", (number,))
        return version

    def conversations(self, prefix: str = "") -> list[Listing]:
        """Those whose names begin with `prefix`, the most recently written first."""
        if not prefix.isprintable():
            return []
        query = f"{_LISTINGS} WHERE SUBSTR(name, 1, {len(prefix)}) = ? ORDER BY updated DESC, id"
        with self.reading() as sql:
            return [_listing(row) for row in sql.execute(query, (prefix,)).fetchall()]

    def owned_by(self, owner: str) -> list[Listing]:
        """The most recently written first."""
        return self._where("owner", owner)

    def children(self, parent: str) -> list[Listing]:
        return self._where("parent", parent)

    def find(self, name: str) -> Listing | None:
        return next(iter(self._where("name", name)), None)

    def get(self, name: str) -> Listing:
        if (listing := self.find(name)) is None:
            raise NotFoundError(f"there is no conversation {one_line(name, 80)!r} in {self.location}")
        return listing

    def find_secret(self, secret: str) -> Listing | None:
        return next(iter(self._where("secret", secret)), None)

    def _where(self, column: str, value: str) -> list[Listing]:
        if not value.isprintable():  # None is stored, and a database may refuse to look.
            return []
        with self.reading() as sql:
            rows = sql.execute(f"{_LISTINGS} WHERE {column} = ?", (value,)).fetchall()
        return sorted(map(_listing, rows), key=lambda each: (-each.updated, each.key))

    def sizes(self, only: str | None = None) -> dict[str, int]:
        """The bytes that each conversation's rows hold. The database's free space and page overhead come on top."""
        with self.reading() as sql:
            rows = sql.execute(
                f"SELECT name, (SELECT COALESCE(SUM(LENGTH(body) + LENGTH(digest) + {_RECORD_BYTES}), 0)"
                " FROM backscroll_records WHERE conversation = c.id)"
                f" + (SELECT COALESCE(SUM(LENGTH(data) + {_BLOB_BYTES}), 0)"
                " FROM backscroll_blobs WHERE conversation = c.id) FROM backscroll_conversations AS c"
                + (" WHERE name = ?" if only else ""),
                (only,) if only else (),
            ).fetchall()
        return {name: int(size) for name, size in rows}

    def records(self, secret: str, after: int = 0, until: int = _END) -> list[Record]:
        with self.reading() as sql:
            found = _records(sql, secret, after, until)
        if not found and after < until < _END and self.find_secret(secret) is None:
            raise DeletedError
        return found

    def find_response(self, key: bytes) -> tuple[str, Record] | None:
        """The `response` record with that digest, and its conversation's name. Of copies, it is the original."""
        with self.reading() as sql:
            rows = sql.execute(
                "SELECT name, r.seq, kind, anchor, digest, body, time FROM backscroll_records AS r"
                " JOIN backscroll_conversations ON id = conversation WHERE kind = 'response' AND digest = ?"
                " ORDER BY time DESC, id LIMIT 1",
                (key,),
            ).fetchall()
        return (rows[0][0], Record._make(rows[0][1:])) if rows else None

    def blobs(self, secret: str, digests: Iterable[bytes]) -> dict[bytes, bytes]:
        wanted, found = list(set(digests)), {}
        for at in range(0, len(wanted), _BATCH):
            batch = wanted[at : at + _BATCH]
            query = (
                f"SELECT digest, data FROM backscroll_blobs WHERE {OWNED} AND digest IN ({','.join('?' * len(batch))})"
            )
            with self.reading() as sql:
                rows = sql.execute(query, (secret, *batch)).fetchall()
            found.update({digest: decompress(data) for digest, data in rows})
        if len(found) < len(wanted):
            if self.find_secret(secret) is None:
                raise DeletedError
            raise StoreError(f"{self.location} lacks {len(wanted) - len(found)} blobs that a conversation refers to")
        return found

    def append(
        self,
        name: str,
        secret: str | None,
        records: Sequence[Record],
        blobs: Mapping[bytes, bytes],
        claim: Belonging = NOBODY,
    ) -> str:
        """Write all or nothing, if the records continue the log. `secret` is None for a new conversation.

        A blob that no record names must come before the blob that refers to it. `claim` says whose a new conversation
        is, and can give an old one a parent.
        """
        first, last = records[0].seq, records[-1].seq
        packed = [(digest, seq, compress(blobs[digest])) for digest, seq in _first_uses(records, blobs)]
        # An agent that carries on with a temporary conversation, and does not call it temporary, means to keep it.
        keeps = not self.temporary and any(record.kind == "step" for record in records)
        token, tried = secret or new_secret(), False

        def write(sql: Sql) -> None:
            nonlocal tried
            repeated, tried = tried, True
            if secret:
                key = _advance(sql, token, first - 1, last, keeps)
            else:
                # Records older than their conversation are taken for copies from another, which are not billed.
                key = self._create(sql, name, token, last, claim, created=records[0].time)
            if key is None:
                # A commit whose answer was lost may have gone through. Its records carry their own times.
                if repeated and _records(sql, token, first - 1, last) == list(records):
                    return
                raise ConflictError
            if secret and claim.parent:
                sql.execute("UPDATE backscroll_conversations SET parent = ? WHERE id = ?", (claim.parent, key))
            if packed:
                sql.executemany(
                    "INSERT INTO backscroll_blobs VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING",
                    [(key, *blob) for blob in packed],
                )
            sql.executemany("INSERT INTO backscroll_records VALUES (?, ?, ?, ?, ?, ?, ?)", [(key, *r) for r in records])

        self.transact(write, name)
        return token

    def assign(self, listings: Sequence[Listing], owner: str) -> None:
        """Give an owner to all of these conversations, or to none if one has another."""

        def give(sql: Sql) -> None:
            self.unindex(sql, listings)  # Their words are indexed again, among the owner's.
            query = "UPDATE backscroll_conversations SET owner = COALESCE(owner, ?) WHERE secret = ? RETURNING owner"
            for each in listings:
                if any(has != owner for (has,) in sql.execute(query, (owner, each.secret)).fetchall()):
                    raise InvalidRequestError(f"conversation {each.name!r} belongs to another owner")

        self.transact(give)

    def unindex(self, sql: Sql, listings: Iterable[Listing]) -> None:
        """Take conversations out of the index, which the next search fills again. All of one owner's take one pass."""
        query = "UPDATE backscroll_conversations SET indexed = 0, indexed_seq = 0 WHERE secret = ? RETURNING id, owner"
        scopes = defaultdict(list)
        for each in listings:
            for key, owner in sql.execute(query, (each.secret,)).fetchall():
                scopes[scope_of(key, owner)].append(key)
        for scope, keys in scopes.items():
            self.full_text.drop(sql, scope, *keys)

    def drop_index(self, sql: Sql, key: int, owner: str | None) -> None:
        if sql.execute("SELECT 1 FROM backscroll_entries WHERE id BETWEEN ? AND ? LIMIT 1", rows_of(key)).fetchall():
            self.full_text.drop(sql, scope_of(key, owner), key)

    def snapshot(self, secret: str) -> bytes | None:
        """What `keep_snapshot` last stored for a conversation."""
        with self.reading() as sql:
            rows = sql.execute(f"SELECT data FROM backscroll_snapshots WHERE {OWNED}", (secret,)).fetchall()
        with suppress(StoreError):  # It is only a cache, so a damaged one counts as missing.
            return decompress(rows[0][0]) if rows else None
        return None

    def keep_snapshot(self, name: str, secret: str, data: bytes) -> None:
        query = (
            "INSERT INTO backscroll_snapshots SELECT id, ? FROM backscroll_conversations WHERE secret = ?"
            " ON CONFLICT (conversation) DO UPDATE SET data = excluded.data"
        )
        packed = compress(data)
        self.transact(lambda sql: sql.execute(query, (packed, secret)), name)

    def fork(self, secret: str, name: str, until: int, claim: Belonging = NOBODY) -> None:
        """Start a new conversation as a copy of another's records up to `until`."""
        token = new_secret()

        def copy(sql: Sql) -> None:
            if (key := self._create(sql, name, token, until, claim, created=time.time())) is None:
                if sql.execute(f"{_LISTINGS} WHERE secret = ?", (token,)).fetchall():
                    return
                raise ConflictError
            for table, columns in (
                ("blobs", "digest, seq, data"),
                ("records", "seq, kind, anchor, digest, body, time"),
            ):
                copied = sql.execute(
                    f"INSERT INTO backscroll_{table} SELECT ?, {columns} FROM backscroll_{table}"
                    f" WHERE {OWNED} AND seq <= ?",
                    (key, secret, until),
                )
            if copied.rowcount != until:  # The original was deleted meanwhile.
                raise ConflictError
            # What the model was told to forget stays hidden in the copy.
            sql.execute(
                "INSERT INTO backscroll_profile SELECT owner, topic, ?, entry, quote, time, state"
                " FROM backscroll_profile WHERE state = 'withheld'"
                " AND conversation = (SELECT name FROM backscroll_conversations WHERE secret = ?)"
                " AND entry <= (SELECT COUNT(*) FROM backscroll_records WHERE conversation = ? AND kind = 'entry')",
                (name, secret, key),
            )

        self.transact(copy, name)

    def delete(
        self, name: str, secret: str | None = None, seq: int | None = None, also: Callable[[Sql], object] | None = None
    ) -> bool:
        """With `secret`, only that very conversation; with `seq`, only if nothing was appended since.

        `also` runs before the commit, while no writer can start a conversation of the same name.
        """
        if (found := self.find(name)) is None or secret not in (None, found.secret):
            return False

        def remove(sql: Sql) -> bool:
            query = "DELETE FROM backscroll_conversations WHERE secret = ? AND seq <= ? RETURNING id, owner"
            for key, owner in sql.execute(query, (found.secret, _END if seq is None else seq)).fetchall():
                self.drop_index(sql, key, owner)
                for table in _PARTS:
                    sql.execute(f"DELETE FROM {table} WHERE conversation = ?", (key,))
                if also:
                    also(sql)
            return not sql.execute(f"{_LISTINGS} WHERE secret = ?", (found.secret,)).fetchall()

        return self.transact(remove, name)

    def sweep(self) -> None:
        """Delete the rows that no conversation reaches, as after one was deleted by hand."""
        for table in _PARTS:
            with self.reading() as sql:  # Looking makes no writer wait.
                if not sql.execute(f"SELECT 1 FROM {table} WHERE {_UNOWNED} LIMIT 1").fetchall():
                    continue
            with self.writing() as sql:
                sql.execute(f"DELETE FROM {table} WHERE {_UNOWNED}")

    def _create(
        self, sql: Sql, name: str, secret: str, seq: int, belonging: Belonging, *, created: float
    ) -> int | None:
        return create_conversation(sql, Listing(name, secret, seq, created, time.time(), self.temporary, *belonging))


def format_of(sql: Sql) -> int:
    return int(sql.execute("SELECT MAX(version) FROM backscroll_format").fetchone()[0] or 0)


def new_secret() -> str:
    return secrets.token_hex(16)


def create_conversation(sql: Sql, listing: Listing) -> int | None:
    """Its key, or None if the name is taken."""
    rows = sql.execute(
        "INSERT INTO backscroll_conversations (name, secret, seq, created, updated, temporary, owner, parent)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING id",
        (*listing[:5], int(listing.temporary), listing.owner, listing.parent),
    ).fetchall()
    return rows[0][0] if rows else None


def _listing(row: Sequence[Any]) -> Listing:
    return Listing._make((*row[:5], bool(row[5]), *row[6:]))


def _advance(sql: Sql, secret: str, seq: int, new_seq: int, keeps: bool) -> int | None:
    rows = sql.execute(
        f"UPDATE backscroll_conversations SET seq = ?, updated = ?{', temporary = 0' * keeps}"
        " WHERE secret = ? AND seq = ? RETURNING id",
        (new_seq, time.time(), secret, seq),
    ).fetchall()
    return rows[0][0] if rows else None


def _first_uses(records: Sequence[Record], blobs: Mapping[bytes, bytes]) -> list[tuple[bytes, int]]:
    """The record that first needs each blob, so that a fork takes no text from beyond its end."""
    named = {record.digest: record.seq for record in reversed(records)}
    uses, seq = [], records[0].seq
    for digest in reversed(list(blobs)):
        uses.append((digest, seq := named.get(digest, seq)))
    return uses[::-1]


def _records(sql: Sql, secret: str, after: int, until: int) -> list[Record]:
    rows = sql.execute(
        f"SELECT seq, kind, anchor, digest, body, time FROM backscroll_records WHERE {OWNED}"
        " AND seq > ? AND seq <= ? ORDER BY seq",
        (secret, after, until),
    ).fetchall()
    return list(map(Record._make, rows))
