"""Whole graph threads: list, read, copy, delete, collect and verify them. All of it is safe beside running writers."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from backscroll.errors import InvalidRequestError, StoreError
from backscroll.store.base import Database
from backscroll.store.checkpoints.chunks import split
from backscroll.store.checkpoints.thread import Key, Thread, to_bytes, to_text
from backscroll.store.sql import Sql

T = TypeVar("T")

_TABLES = {
    "pieces": "digest, refs, data",  # The chunks, under the name that stores have for them.
    "checkpoints": "namespace, checkpoint, run, base, data",
    "writes": "namespace, checkpoint, task, data",
}


class ThreadListing(NamedTuple):
    id: str
    updated: float
    bytes: int  # Compressed, without the database's keys and indexes.


class Collected(NamedTuple):
    chunks: int
    bytes: int


def thread_ids(store: Database) -> list[str]:
    with store.reading() as sql:
        return [to_text(name) for (name,) in sql.execute("SELECT name FROM backscroll_threads ORDER BY id").fetchall()]


def threads(store: Database) -> list[ThreadListing]:
    """The most recently written first."""
    size = " + ".join(
        f"(SELECT COALESCE(SUM(LENGTH(data)), 0) FROM backscroll_{table} WHERE thread = t.id)" for table in _TABLES
    )
    with store.reading() as sql:
        rows = sql.execute(f"SELECT name, updated, {size} FROM backscroll_threads t ORDER BY updated DESC").fetchall()
    return [ThreadListing(to_text(name), updated, int(stored)) for name, updated, stored in rows]


def read(store: Database, thread_id: str, reader: Callable[[Thread], T]) -> T | None:
    """What `reader` finds, or None if there is no such thread. It starts again if chunks were removed under it."""
    with store.reading() as sql:
        thread = Thread.find(sql, thread_id)
        while thread:
            failure = None
            try:
                found = reader(thread)
            except StoreError as error:
                failure = error
            epoch, thread = thread.epoch, Thread.find(sql, thread_id)
            if thread and thread.epoch == epoch:
                if failure:
                    raise failure
                return found
    return None


def of_runs(store: Database, run_ids: Iterable[str]) -> dict[str, set[Key]]:
    """The checkpoints that these runs made, by thread."""
    query = (
        "SELECT name, namespace, checkpoint FROM backscroll_checkpoints JOIN backscroll_threads ON thread = id"
        " WHERE run = ?"
    )
    found: dict[str, set[Key]] = {}
    with store.reading() as sql:
        for run in run_ids:
            for name, *key in sql.execute(query, (to_bytes(run),)).fetchall():
                found.setdefault(to_text(name), set()).add(Key(*map(to_text, key)))
    return found


def change(store: Database, thread_id: str, work: Callable[[Thread], T]) -> T | None:
    """One transaction on a thread, if there is such a thread. `work` must bear repeating."""
    return store.transact(lambda sql: work(thread) if (thread := Thread.lock(sql, thread_id)) else None, thread_id)


def copy_thread(store: Database, source_id: str, target_id: str) -> None:
    def copy(source: Thread) -> None:
        target = Thread.touch(source.sql, target_id)
        if set(target.keys()) - set(source.keys()):
            raise InvalidRequestError(f"the thread {target_id!r} has checkpoints of its own: delete it or name another")
        for table, columns in _TABLES.items():
            source.sql.execute(
                f"INSERT INTO backscroll_{table} SELECT ?, {columns} FROM backscroll_{table} WHERE thread = ?"
                " ON CONFLICT DO NOTHING",
                (target.id, source.id),
            )

    change(store, source_id, copy)


def delete_thread(store: Database, thread_id: str) -> bool:
    """Whether there was such a thread."""
    return store.transact(lambda sql: drop_thread(sql, thread_id), thread_id)


def drop_thread(sql: Sql, thread_id: str, unless_written_after: float = math.inf) -> bool:
    """The same inside the caller's transaction, sparing a thread whose graph has resumed since that time."""
    query = "DELETE FROM backscroll_threads WHERE name = ? AND updated <= ? RETURNING id"
    gone = sql.execute(query, (to_bytes(thread_id), unless_written_after)).fetchall()
    for table in _TABLES if gone else ():
        sql.execute(f"DELETE FROM backscroll_{table} WHERE thread = ?", gone[0])
    return bool(gone)


def collect(store: Database, dry_run: bool = False) -> Collected:
    """Remove the chunks that no checkpoint or pending write reaches. A damaged thread is left as it is."""

    def sweep(thread: Thread) -> list[int]:
        garbage = _garbage(thread)
        query = "SELECT LENGTH(data) FROM backscroll_pieces WHERE thread = ? AND digest = ?"
        sizes = [thread.sql.execute(query, (thread.id, digest)).fetchone()[0] for digest in garbage]
        if not dry_run:
            thread.remove_chunks(garbage)
        return sizes

    # Most threads have nothing to collect, and that much can be seen without making their writers wait.
    littered = [name for name in thread_ids(store) if read(store, name, _garbage)]
    freed = [size for name in littered for size in change(store, name, sweep) or ()]
    return Collected(len(freed), sum(freed))


def _garbage(thread: Thread) -> set[bytes]:
    try:
        return set() if _missing(thread) else thread.unreached()
    except StoreError:
        return set()


def _missing(thread: Thread) -> set[bytes]:
    # Rows before chunks: whatever is written in between can then only add chunks.
    roots, links = thread.roots(), thread.links()
    return roots.union(*map(split, links.values())) - links.keys()


def verify(store: Database) -> list[str]:
    """Read every row and chunk, and say what is wrong, in a line for each damaged thread."""
    problems = []
    for name in thread_ids(store):
        try:
            read(store, name, _check)
        except StoreError as error:
            problems.append(f"thread {name!r}: {error}")
    with store.reading() as sql:
        for table in _TABLES:
            query = f"SELECT COUNT(*) FROM backscroll_{table} WHERE thread NOT IN (SELECT id FROM backscroll_threads)"
            if count := sql.execute(query).fetchone()[0]:
                problems.append(f"{count} rows of backscroll_{table} belong to no thread")
    return problems


def _check(thread: Thread) -> None:
    if missing := _missing(thread):
        raise StoreError(f"{len(missing)} chunks of its checkpoints are missing")
    if wrong := sum(chunk.digest() != digest for digest, chunk in thread.chunks(thread.links())):
        raise StoreError(f"{wrong} chunks of its checkpoints do not match their hashes")
