"""Erases messages, and what other conversations copied from them or from a conversation that was deleted."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from backscroll.core.text import one_line
from backscroll.errors import InvalidRequestError, NotFoundError, StoreError
from backscroll.log.log import Log
from backscroll.store import profile, rewriting
from backscroll.store.base import ConflictError, Database, Listing, Record
from backscroll.store.sql import Sql
from backscroll.upkeep.copies import Cleaning, Lost
from backscroll.upkeep.step_files import delete_files, mirrored
from backscroll.upkeep.subagents import SubAgents

MESSAGE_REF = re.compile(r"(.+):m([0-9]{1,9})")
_TRIES = 20
_CLOCK_SKEW = 3600.0  # Between the machines that share a store.


class Message(NamedTuple):
    conversation: Listing
    record: Record
    first: Record  # That of its conversation's first entry.


@dataclass
class Erasure:
    """What was done."""

    changed: list[str] = field(default_factory=list)  # The ids of the conversations.
    files_elsewhere: list[str] = field(default_factory=list)  # Folders of step files that only the caller can reach.
    failures: list[str] = field(default_factory=list)


def find_message(store: Database, ref: str, owner: str | None) -> Message:
    """With `owner`, it must be that owner's."""
    if not (found := MESSAGE_REF.fullmatch(ref) if isinstance(ref, str) else None):
        raise InvalidRequestError("name one whole message by its conversation and its reference, as in ticket-9:m12")
    listing = store.find(found[1])
    if listing and owner in (None, listing.owner):
        entries = [record for record in store.records(listing.secret) if record.kind == "entry"]
        if 0 < int(found[2]) <= len(entries):
            return Message(listing, entries[int(found[2]) - 1], entries[0])
    whose = "there is" if owner is None else "that owner has"
    raise NotFoundError(f"{whose} no message {one_line(ref, 80)!r} in {store.location}, so nothing was erased")


def forget(store: Database, messages: Iterable[Message]) -> Erasure:
    """Erase messages for good. After a failure it can be run again."""
    done = Erasure()
    for home, record, first in messages:
        # A conversation that split off has the same message, and a sub-agent may have been handed it.
        # One that split off before it may have it too, but without an owner that one may be a stranger's.
        split_off = filter(None, map(store.find, rewriting.sharing(store, first if home.owner else record)))
        holders = [*split_off, *SubAgents.under(store, [home.name]).of(home.name)]
        holders = [each for each in holders if each.owner == home.owner]
        lost = _clean_all(store, holders, {}, done, [record.digest])
        _erase_copies(store, lost, _readers(store, holders), done)
    return done


def erase_copies_of_deleted(store: Database, *, unnamed: bool = False) -> Erasure:
    """Finish the deletions so far, also those that a process which died left unfinished.

    With `unnamed`, also those of an earlier release. That reads every conversation, once after an upgrade.
    """
    done, by_owner = Erasure(), defaultdict(list)
    for each in rewriting.deleted(store):
        if unnamed or each.name != rewriting.UNNAMED:
            by_owner[each.owner].append(each)
    for gone in by_owner.values():
        failures, lost = len(done.failures), {each.name: Lost(everything=True) for each in gone}
        _erase_copies(store, lost, _readers(store, gone), done)
        if len(done.failures) == failures:
            rewriting.drop_deleted(store, gone)
    return done


def _readers(store: Database, sources: Sequence[Listing | rewriting.Deleted]) -> list[Listing]:
    """The conversations that could have read any of these, which have one owner or none."""
    if any(each.name == rewriting.UNNAMED for each in sources):
        return store.conversations()
    owner = sources[0].owner
    found = {each.name: each for each in store.owned_by(owner)} if owner else {}
    for parent in {each.parent for each in sources}:
        while parent and parent not in found and (listing := store.find(parent)):
            found[parent], parent = listing, listing.parent
    since = min(each.created for each in sources) - _CLOCK_SKEW
    return [each for each in found.values() if each.updated >= since]


def _erase_copies(store: Database, lost: Mapping[str, Lost], readers: Sequence[Listing], done: Erasure) -> None:
    while lost:  # One conversation may have read another's copy.
        lost = _clean_all(store, readers, lost, done)


def _clean_all(
    store: Database,
    listings: Sequence[Listing],
    elsewhere: Mapping[str, Lost],
    done: Erasure,
    forgotten: Collection[bytes] = (),
) -> dict[str, Lost]:
    """The result has the conversations that lost entries."""
    lost = {}
    for name in dict.fromkeys(each.name for each in listings):
        try:
            if (its := _clean(store, name, elsewhere, done, forgotten)).entries:
                lost[name] = its
        except (StoreError, ValueError, LookupError, TypeError) as error:  # Damage can show as any of these.
            done.failures.append(f"{name!r} may still hold erased text: {one_line(str(error), 300)}")
    return lost


def _clean(
    store: Database, name: str, elsewhere: Mapping[str, Lost], done: Erasure, forgotten: Collection[bytes]
) -> Lost:
    for _ in range(_TRIES):
        if (listing := store.find(name)) is None:
            return Lost()
        with contextlib.suppress(ConflictError):
            cleaning = Cleaning(Log(store, name).refresh(), elsewhere, forgotten)
            if cleaning.records:
                done.files_elsewhere += _write(store, listing, cleaning)
                done.changed += [name] * (name not in done.changed)
            return cleaning.lost
    raise StoreError("it is being written to all the time")


def _write(store: Database, listing: Listing, cleaning: Cleaning) -> list[str]:
    """In one transaction with the step files, so that nothing changes if one of them cannot be deleted."""
    entries = cleaning.lost.entries
    files = mirrored(store, listing, entries)  # The next step writes them again.

    def the_rest(sql: Sql) -> None:
        store.unindex(sql, [listing])
        rows = profile.rows(sql, listing.owner, "withheld") if listing.owner else []
        for number in entries:
            profile.remove_source(sql, listing.name, number)
        # The mark that hides a message's replies from other conversations stays, without its words.
        marks = [row for row in rows if row.conversation == listing.name and row.entry in entries]
        profile.put(sql, listing.owner or "", [row._replace(topic="", quote="") for row in marks])
        delete_files(files)

    records = list(cleaning.records.values())
    rewriting.rewrite(store, listing, records, cleaning.blobs, cleaning.unused, the_rest if entries else lambda _: None)
    return files.elsewhere if entries else []
