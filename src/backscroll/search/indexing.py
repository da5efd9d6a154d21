"""Brings the search index up to date with a log.

A conversation with an owner is indexed as it grows, since any of the owner's others may search it. One without is
indexed only when it is searched, so that its steps pay nothing for the index.
"""

import contextlib
from collections.abc import Iterator

from backscroll.errors import StoreError
from backscroll.log.log import Log
from backscroll.search.terms import terms_of
from backscroll.search.texts import texts_of
from backscroll.store import index
from backscroll.store.base import Listing
from backscroll.store.full_text import Document, row_of

_BATCH = 2_000  # Entries in one transaction, which keeps other writers waiting only briefly.


def catch_up(log: Log, listing: Listing) -> Listing:
    """Index what the store lets us, and return the listing as it then is. Searches read the rest from the log."""
    seq, entries = log.stored
    with contextlib.suppress(StoreError):
        while listing.indexed < entries and listing.secret == log.secret:
            end = min(entries, listing.indexed + _BATCH)
            reached = seq if end == entries else listing.indexed_seq
            if index.add_documents(log.store, listing, list(documents(log, listing, end)), reached):
                listing = listing._replace(indexed=end, indexed_seq=reached)
            elif (newer := log.store.find_secret(listing.secret)) is None:
                break
            else:
                listing = newer
    return listing


def documents(log: Log, listing: Listing, end: int) -> Iterator[Document]:
    """The entries up to `end` that the index lacks."""
    for entry in log.entries(range(listing.indexed + 1, end + 1)):
        terms = terms_of("\n".join(text for _, text in texts_of(log, entry)))
        yield Document(row_of(listing.key, entry.number), log.tree.times[entry.number], terms)
