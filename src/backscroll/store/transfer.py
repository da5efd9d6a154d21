"""A conversation's rows, lifted out of one store and put into another."""

from collections.abc import Sequence
from typing import NamedTuple

from backscroll.errors import InvalidRequestError, StoreError
from backscroll.store import owner_pins, profile
from backscroll.store.base import (
    NOBODY,
    OWNED,
    Belonging,
    Database,
    DeletedError,
    Listing,
    Record,
    create_conversation,
    new_secret,
)
from backscroll.store.sql import Sql


class Blob(NamedTuple):
    digest: bytes
    seq: int
    data: bytes  # Compressed, as it is stored.


class Rows(NamedTuple):
    name: str
    created: float
    updated: float
    records: Sequence[Record]
    blobs: Sequence[Blob]
    belonging: Belonging = NOBODY
    owner_pins: Sequence[str] = ()
    profile_rows: Sequence[profile.Row] = ()  # Those that name one of its messages.


def rows_of(store: Database, listing: Listing) -> Rows:
    """As they were when the listing was read, whatever has been appended since."""
    records = store.records(listing.secret, until=listing.seq)
    with store.reading() as sql:
        query = f"SELECT digest, seq, data FROM backscroll_blobs WHERE {OWNED} AND seq <= ? ORDER BY seq, digest"
        blobs = list(map(Blob._make, sql.execute(query, (listing.secret, listing.seq)).fetchall()))
        said = [row for row in profile.rows(sql, listing.owner or "") if row.conversation == listing.name]
    if store.find_secret(listing.secret) is None:
        raise DeletedError
    if len(records) != listing.seq:
        raise StoreError(f"conversation {listing.name!r} is damaged: it has {len(records)} of {listing.seq} records")
    belonging, pins = Belonging(listing.owner, listing.parent), owner_pins.read(store, listing.owner)
    return Rows(listing.name, listing.created, listing.updated, records, blobs, belonging, pins, said)


def add_rows(store: Database, conversations: Sequence[Rows]) -> None:
    """All or none. Each gets a new secret, so that a handle for the original does not open the copy."""
    secrets = [new_secret() for _ in conversations]

    def add(sql: Sql) -> None:
        if sql.execute("SELECT 1 FROM backscroll_conversations WHERE secret = ?", secrets[:1]).fetchall():
            return  # The commit went through, and only its answer was lost.
        for rows, secret in zip(conversations, secrets, strict=True):
            listing = Listing(rows.name, secret, len(rows.records), rows.created, rows.updated, False, *rows.belonging)
            if (key := create_conversation(sql, listing)) is None:
                raise InvalidRequestError(
                    f"{store.location} already has a conversation {rows.name!r}, so nothing was imported;"
                    " remove it first, or import with --as NEW_ID"
                )
            for pin in rows.owner_pins:
                owner_pins.add(sql, rows.belonging.owner or "", pin)
            profile.put(sql, listing.owner or "", [row._replace(conversation=rows.name) for row in rows.profile_rows])
            sql.executemany("INSERT INTO backscroll_blobs VALUES (?, ?, ?, ?)", [(key, *b) for b in rows.blobs])
            sql.executemany(
                "INSERT INTO backscroll_records VALUES (?, ?, ?, ?, ?, ?, ?)", [(key, *r) for r in rows.records]
            )
        for owner in {rows.belonging.owner or "" for rows in conversations if rows.profile_rows}:
            # The store may have a quotation under the same topic already. The newer one stands.
            kept = profile.rows(sql, owner, "kept")
            newest = {row.topic: row for row in kept}
            profile.put(sql, owner, [row._replace(state="replaced") for row in kept if row is not newest[row.topic]])

    if conversations:
        store.transact(add)
