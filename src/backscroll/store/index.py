"""Keeps a conversation's part of the search index, and its entries' vectors. Both can be made again from the log."""

from collections.abc import Sequence

from backscroll.store.base import Database, Listing
from backscroll.store.full_text import NUMBER_BITS, Document, Posting, numbers, row_of, scope_of
from backscroll.store.sql import Sql


def add_documents(store: Database, listing: Listing, documents: Sequence[Document], seq: int) -> bool:
    """Index the entries that follow those in `listing.indexed`, unless another process has done so meanwhile.

    `seq` is a record up to which all entries are then indexed.
    """

    def add(sql: Sql) -> bool:
        owners = sql.execute(
            "UPDATE backscroll_conversations SET indexed = ?, indexed_seq = ? WHERE secret = ? AND indexed = ?"
            " RETURNING owner",
            (listing.indexed + len(documents), seq, listing.secret, listing.indexed),
        ).fetchall()
        for (owner,) in owners:
            if not listing.indexed:  # An older release deletes a conversation without its rows, and keys are reused.
                store.drop_index(sql, listing.key, owner)
            store.full_text.add(sql, scope_of(listing.key, owner), documents)
        return bool(owners)

    return store.transact(add, listing.name)


def has_unindexed(store: Database, listings: Sequence[Listing]) -> list[Listing]:
    """Those of the conversations that have entries which the index lacks."""
    grown = {each.key: each for each in listings if each.seq > each.indexed_seq}
    if not grown:
        return []
    with store.reading() as sql:
        keys = sql.execute(
            f"SELECT id FROM backscroll_conversations AS c WHERE id IN ({numbers(grown)}) AND EXISTS (SELECT 1 FROM"
            " backscroll_records WHERE conversation = c.id AND seq > c.indexed_seq AND kind = 'entry')"
        ).fetchall()
    return [grown[key] for (key,) in keys]


def written_between(store: Database, keys: Sequence[int], start: float, end: float, limit: int) -> list[Posting]:
    """The newest indexed entries of a period."""
    with store.reading() as sql:
        rows = sql.execute(
            f"SELECT e.id, e.time, e.length FROM {_entries_of(keys)} AND e.time >= ? AND e.time < ? AND e.length > 0"
            " ORDER BY e.time DESC LIMIT ?",
            (start, end, limit),
        ).fetchall()
    return list(map(Posting._make, rows))


def vectors(store: Database, keys: Sequence[int], model: str) -> list[tuple[Posting, bytes]]:
    with store.reading() as sql:
        rows = sql.execute(
            "SELECT e.id, e.time, e.length, (SELECT vector FROM backscroll_vectors WHERE id = e.id AND model = ?)"
            f" FROM {_entries_of(keys)}",
            (model,),
        ).fetchall()
    return [(Posting(*row[:3]), row[3]) for row in rows if row[3]]


def lacking_vectors(store: Database, listings: Sequence[Listing], model: str) -> list[int]:
    """The rows of the indexed entries that have words but no vector from this model, the last first."""
    with store.reading() as sql:
        rows = sql.execute(
            f"SELECT e.id FROM {_entries_of([each.key for each in listings])} AND e.length > 0"
            " AND NOT EXISTS (SELECT 1 FROM backscroll_vectors WHERE id = e.id AND model = ?) ORDER BY e.id DESC",
            (model,),
        ).fetchall()
    return [row for (row,) in rows]


def add_vectors(store: Database, listing: Listing, model: str, by_number: dict[int, bytes]) -> None:
    def add(sql: Sql) -> None:
        # This takes the conversation's lock, so that no vector outlives a deletion.
        touch = "UPDATE backscroll_conversations SET seq = seq WHERE secret = ? RETURNING id"
        for (key,) in sql.execute(touch, (listing.secret,)).fetchall():
            sql.executemany(
                "INSERT INTO backscroll_vectors VALUES (?, ?, ?)"
                " ON CONFLICT (id) DO UPDATE SET model = excluded.model, vector = excluded.vector",
                [(row_of(key, number), model, vector) for number, vector in by_number.items()],
            )

    store.transact(add, listing.name)


def _entries_of(keys: Sequence[int]) -> str:
    first = f"c.id * {2**NUMBER_BITS}"
    return (
        "backscroll_conversations AS c CROSS JOIN backscroll_entries AS e"
        f" WHERE c.id IN ({numbers(keys)}) AND e.id BETWEEN {first} AND {first} + {2**NUMBER_BITS - 1}"
    )
