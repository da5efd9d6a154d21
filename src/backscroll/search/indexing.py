"""Brings the search index up to date with a log.

A conversation with an owner is indexed as it grows, since any of the owner's others may search it. One without is
indexed only when it is searched, so that its steps pay nothing for the index.
"""

import contextlib
import itertools
import re
from collections.abc import Callable, Iterator

from backscroll.core.charter.voices import own_words
from backscroll.core.credentials import mask_credentials
from backscroll.core.recall.passages import statements_in
from backscroll.core.terms import terms_of
from backscroll.errors import StoreError
from backscroll.log.log import Log
from backscroll.search.texts import indexed_text
from backscroll.store import index
from backscroll.store.base import Listing
from backscroll.store.full_text import Document, row_of

# No term of a text has a space, so these cannot be mistaken for one.
STATED = "stated "  # The terms of what the user stated, and did not ask, are indexed once more behind this.
SPEAKER = "speaker "  # Stands before the terms of the name of whoever said it.
PARTLY = " partly indexed"  # Marks an entry with too many terms. A search reads its text for the others.
# These keep a transaction short, and an entry within the megabyte that PostgreSQL's tsvector can hold.
_ENTRY_TERMS, _STATED_CHARS, _TRANSACTION_TERMS = 20_000, 5_000, 50_000
_SPEAKER_LABEL = re.compile(r"\A\w{1,20}(?: \w{1,20})?(?=: )")  # In a format without names, a group chat has "Ann: ".


def catch_up(log: Log, listing: Listing, is_late: Callable[[], bool] = lambda: False) -> Listing:
    """Index what the store lets us, and return the listing as it then is. Searches read the rest from the log."""
    seq, entries = log.stored
    with contextlib.suppress(StoreError):
        while listing.indexed < entries and listing.secret == log.secret and not is_late():
            batch = list(_one_transaction(documents(log, listing)))
            end = listing.indexed + len(batch)
            reached = seq if end == entries else listing.indexed_seq
            if index.add_documents(log.store, listing, batch, reached):
                listing = listing._replace(indexed=end, indexed_seq=reached)
            elif (newer := log.store.find_secret(listing.secret)) is None:
                break
            else:
                listing = newer
    return listing


def documents(log: Log, listing: Listing) -> Iterator[Document]:
    """The stored entries that the index lacks."""
    for entry in log.entries(range(listing.indexed + 1, log.stored[1] + 1)):
        terms = terms_of(indexed_text(log, entry), _ENTRY_TERMS)
        if len(terms) >= _ENTRY_TERMS:
            terms = {PARTLY, *itertools.islice(terms, _ENTRY_TERMS)}
        stated = terms_of(statements_in(mask_credentials(own_words(entry))[:_STATED_CHARS])) if entry.from_user else ()
        speaker = terms_of(entry.speaker or "".join(_SPEAKER_LABEL.findall(mask_credentials(entry.text[:200]))))
        described = {*terms, *speaker, *(SPEAKER + term for term in speaker), *(STATED + term for term in stated)}
        yield Document(row_of(listing.key, entry.number), log.tree.times[entry.number], len(terms), described)


def _one_transaction(waiting: Iterator[Document]) -> Iterator[Document]:
    size = 0
    for each in waiting:
        yield each
        if (size := size + 1 + len(each.terms)) >= _TRANSACTION_TERMS:
            return
