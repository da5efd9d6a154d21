"""The rows of one graph thread.

A checkpoint or a task's writes is a row that refers to chunks. No row depends on another row, so any can be deleted.
A checkpoint is stored as its difference from a base, which is a chunk that holds a copy of an earlier checkpoint.
"""

import secrets
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from backscroll.errors import StoreError
from backscroll.store.checkpoints.chunks import Chunk, Codec, common_codec, split
from backscroll.store.sql import Sql

_BATCH = 500
_ONE = "thread = ? AND namespace = ? AND checkpoint = ?"


class Key(NamedTuple):
    namespace: str
    checkpoint: str


class Base:
    """An earlier checkpoint that later ones are stored against."""

    def __init__(self, checkpoint: Chunk) -> None:
        self.chunk = Chunk(b"", checkpoint.pack())
        self.digest = self.chunk.digest()
        self.codec = Codec(self.chunk.data)


def to_bytes(name: str) -> bytes:
    return name.encode("utf-8", "surrogatepass")


def to_text(name: bytes) -> str:
    return name.decode("utf-8", "surrogatepass")


@dataclass
class Thread:
    """Good for as long as `sql` is. Change only a thread that came from `touch` or `lock`."""

    sql: Sql
    id: int
    # Random, and new whenever chunks are removed: what a writer has seen stored is still there while it is the same.
    epoch: int
    # Counts the writes, so it goes back only if the database was restored to an earlier time.
    revision: int

    @classmethod
    def find(cls, sql: Sql, name: str) -> "Thread | None":
        query = "SELECT id, epoch, revision FROM backscroll_threads WHERE name = ?"
        rows = sql.execute(query, (to_bytes(name),)).fetchall()
        return cls(sql, *rows[0]) if rows else None

    @classmethod
    def lock(cls, sql: Sql, name: str) -> "Thread | None":
        """Shut out the thread's other writers until the transaction ends."""
        query = "UPDATE backscroll_threads SET epoch = epoch WHERE name = ? RETURNING id, epoch, revision"
        rows = sql.execute(query, (to_bytes(name),)).fetchall()
        return cls(sql, *rows[0]) if rows else None

    @classmethod
    def touch(cls, sql: Sql, name: str) -> "Thread":
        """Lock the thread for a write, making it if it is new."""
        rows = sql.execute(
            "INSERT INTO backscroll_threads (name, epoch, revision, updated) VALUES (?, ?, 1, ?) ON CONFLICT (name)"
            " DO UPDATE SET updated = excluded.updated, revision = backscroll_threads.revision + 1"
            " RETURNING id, epoch, revision",
            (to_bytes(name), secrets.randbits(63), time.time()),
        ).fetchall()
        return cls(sql, *rows[0])

    def add_chunks(self, chunks: Mapping[bytes, Chunk]) -> None:
        compress = common_codec().compress
        if rows := [(self.id, digest, refs, compress(data)) for digest, (refs, data) in chunks.items()]:
            self.sql.executemany("INSERT INTO backscroll_pieces VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING", rows)

    def chunks(self, digests: Collection[bytes]) -> Iterator[tuple[bytes, Chunk]]:
        wanted, decompress = list(digests), common_codec().decompress
        for at in range(0, len(wanted), _BATCH):
            batch = wanted[at : at + _BATCH]
            query = "SELECT digest, refs, data FROM backscroll_pieces WHERE thread = ? AND digest IN"
            rows = self.sql.execute(f"{query} ({','.join('?' * len(batch))})", (self.id, *batch)).fetchall()
            if len(rows) < len(batch):
                raise StoreError("a stored checkpoint refers to a chunk that is missing")
            yield from ((digest, Chunk(refs, decompress(data))) for digest, refs, data in rows)

    def reach(self, digests: Iterable[bytes], held: Mapping[bytes, Chunk]) -> dict[bytes, Chunk]:
        """These chunks and all that they lead to, without those that the caller holds."""
        found: dict[bytes, Chunk] = {}
        while wanted := {digest for digest in digests if digest not in held and digest not in found}:
            level = dict(self.chunks(wanted))
            found |= level
            digests = split(b"".join(chunk.refs for chunk in level.values()))
        return found

    def links(self) -> dict[bytes, bytes]:
        """Every chunk's digest, with its `refs`."""
        query = "SELECT digest, refs FROM backscroll_pieces WHERE thread = ?"
        return dict(self.sql.execute(query, (self.id,)).fetchall())

    def put_checkpoint(self, key: Key, run: str | None, checkpoint: Chunk, base: Base) -> None:
        data = base.codec.compress(checkpoint.pack())
        self.sql.execute(
            "INSERT INTO backscroll_checkpoints VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (thread, namespace, checkpoint)"
            " DO UPDATE SET run = excluded.run, base = excluded.base, data = excluded.data",
            (*self._at(key), None if run is None else to_bytes(run), base.digest, data),
        )

    def rewrite_checkpoint(self, key: Key, checkpoint: Chunk) -> None:
        """Store it whole, with no base."""
        query = f"UPDATE backscroll_checkpoints SET base = NULL, data = ? WHERE {_ONE}"
        self.sql.execute(query, (common_codec().compress(checkpoint.pack()), *self._at(key)))

    def keys(self) -> list[Key]:
        return self._keys("checkpoints")

    def written_keys(self) -> list[Key]:
        """Where there are writes. They may arrive before their checkpoint does."""
        return self._keys("writes")

    def checkpoints(
        self, namespace: str | None = None, upto: str | None = None, limit: int = 2**62
    ) -> dict[Key, Chunk]:
        """Newest first."""
        query = "SELECT namespace, checkpoint, base, data FROM backscroll_checkpoints WHERE thread = ?"
        given = {" AND namespace = ?": namespace, " AND checkpoint <= ?": upto}
        tests = {test: to_bytes(value) for test, value in given.items() if value is not None}
        query += "".join(tests) + " ORDER BY checkpoint DESC LIMIT ?"
        rows = self.sql.execute(query, (self.id, *tests.values(), limit)).fetchall()
        bases = {digest: Codec(chunk.data) for digest, chunk in self.chunks({row[2] for row in rows} - {None})}
        return {
            Key(to_text(space), to_text(name)): Chunk.unpack(bases.get(base, common_codec()).decompress(data))
            for space, name, base, data in rows
        }

    def bases(self) -> set[bytes]:
        query = "SELECT DISTINCT base FROM backscroll_checkpoints WHERE thread = ? AND base IS NOT NULL"
        return {base for (base,) in self.sql.execute(query, (self.id,)).fetchall()}

    def put_writes(self, key: Key, task: str, merge: Callable[[Chunk | None], Chunk]) -> None:
        """Store what `merge` makes of the writes that the task has here already, if any."""
        codec, at = common_codec(), (*self._at(key), to_bytes(task))
        query = "INSERT INTO backscroll_writes VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
        if not self.sql.execute(query, (*at, codec.compress(merge(None).pack()))).rowcount:
            (old,) = self.sql.execute(f"SELECT data FROM backscroll_writes WHERE {_ONE} AND task = ?", at).fetchone()
            data = codec.compress(merge(Chunk.unpack(codec.decompress(old))).pack())
            self.sql.execute(f"UPDATE backscroll_writes SET data = ? WHERE {_ONE} AND task = ?", (data, *at))

    def writes(self, namespace: str, first: str, last: str) -> dict[str, dict[str, Chunk]]:
        """By checkpoint, then by task."""
        query = "SELECT checkpoint, task, data FROM backscroll_writes WHERE thread = ? AND namespace = ?"
        values = (self.id, *map(to_bytes, (namespace, first, last)))
        found: dict[str, dict[str, Chunk]] = {}
        for name, task, data in self.sql.execute(f"{query} AND checkpoint BETWEEN ? AND ?", values).fetchall():
            found.setdefault(to_text(name), {})[to_text(task)] = Chunk.unpack(common_codec().decompress(data))
        return found

    def roots(self) -> set[bytes]:
        """The chunks that rows refer to."""
        rows = list(self.checkpoints().values())
        for (data,) in self.sql.execute("SELECT data FROM backscroll_writes WHERE thread = ?", (self.id,)).fetchall():
            rows.append(Chunk.unpack(common_codec().decompress(data)))
        return self.bases().union(*(split(row.refs) for row in rows))

    def unreached(self) -> set[bytes]:
        waiting, links = list(self.roots()), self.links()
        while waiting:
            waiting += split(links.pop(waiting.pop(), b""))
        return set(links)

    def remove_chunks(self, digests: Collection[bytes]) -> None:
        if digests:
            rows = [(self.id, digest) for digest in digests]
            self.sql.executemany("DELETE FROM backscroll_pieces WHERE thread = ? AND digest = ?", rows)
            self.epoch = secrets.randbits(63)
            self.sql.execute("UPDATE backscroll_threads SET epoch = ? WHERE id = ?", (self.epoch, self.id))

    def remove(self, keys: Collection[Key]) -> None:
        """Delete these checkpoints, their writes, and whatever only they needed."""
        stored = self.checkpoints()
        for table in ("checkpoints", "writes"):
            self.sql.executemany(f"DELETE FROM backscroll_{table} WHERE {_ONE}", [self._at(key) for key in keys])
        # A base is a copy of a checkpoint, so it must go with the original.
        copies = {Chunk(b"", stored[key].pack()).digest() for key in keys if key in stored}
        query = "SELECT namespace, checkpoint, base FROM backscroll_checkpoints WHERE thread = ?"
        for space, name, base in self.sql.execute(query, (self.id,)).fetchall():
            if base in copies:
                key = Key(to_text(space), to_text(name))
                self.rewrite_checkpoint(key, stored[key])
        self.remove_chunks(self.unreached())

    def _keys(self, table: str) -> list[Key]:
        query = f"SELECT DISTINCT namespace, checkpoint FROM backscroll_{table} WHERE thread = ?"
        return [Key(*map(to_text, row)) for row in self.sql.execute(query, (self.id,)).fetchall()]

    def _at(self, key: Key) -> tuple[Any, ...]:
        return self.id, to_bytes(key.namespace), to_bytes(key.checkpoint)
