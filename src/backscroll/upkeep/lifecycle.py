"""Deleting, which happens only here and only when the user asks: by name, by age, by quota, or as temporary.

A conversation's sub-agents go with it. They go first, so that after a failure the same command can be run again.
What other conversations recalled from it goes last; see `upkeep/erasure.py`.
"""

import contextlib
import functools
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from backscroll.core.text import one_line
from backscroll.errors import NotFoundError, StoreError
from backscroll.store import checkpoints, owner_pins, profile, rewriting
from backscroll.store.base import ConflictError, Database, Listing
from backscroll.store.checkpoints import ThreadListing
from backscroll.store.sql import Sql
from backscroll.upkeep import erasure
from backscroll.upkeep.step_files import Mirrored, delete_files, mirrored
from backscroll.upkeep.subagents import SubAgents

# A temporary conversation that has been silent for this long was left by a process that died.
ABANDONED_AFTER = 24 * 3600.0
MIN_IDLE = 3600.0
# Writers wait while the tables are rebuilt, so it is done unasked only where it is over in about a second.
REBUILD_UP_TO = 50_000_000


class Removal(NamedTuple):
    """One id that was deleted. A sub-agent has the reason of the parent that it went with."""

    id: str
    reason: str  # "asked", "age", "quota" or "temporary"
    updated: float
    bytes: int
    files: int
    checkpoints: bool
    files_elsewhere: Sequence[str]


@dataclass
class Outcome:
    """What `remove`, `forget` or `collect` did, or in a dry run would do."""

    disk_before: int
    disk_after: int = 0
    held: int = 0  # The bytes of what is kept. Step files are counted only by `collect`.
    removed: list[Removal] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)  # The conversations that stay, and from which text was erased.
    files_elsewhere: list[str] = field(default_factory=list)  # Their step files' folders, if those are out of reach.
    threads_kept: list[str] = field(default_factory=list)  # Graph threads whose checkpoints may have that text too.
    unreachable_bytes: int = 0
    rebuilt: bool = False

    @property
    def out_of_reach(self) -> list[str]:
        """A sentence for each place that may still hold the text, and that only the caller can clean."""
        folders = (*self.files_elsewhere, *(folder for each in self.removed for folder in each.files_elsewhere))
        return [
            *(
                f"Step files in {each} were written by your own function, so they are yours to delete."
                for each in folders
            ),
            *(
                f"The checkpoints of thread {each!r} are your graph's state, and were left as they are."
                for each in self.threads_kept
            ),
        ]


@dataclass(eq=False)
class _Holding:
    """All that goes by one id. A graph's thread and its conversation age together and leave together."""

    id: str
    conversation: Listing | None = None
    thread: ThreadListing | None = None
    stored: int = 0
    files: Mirrored = field(default_factory=lambda: Mirrored({}, [], []))
    subagents: list["_Holding"] = field(default_factory=list)

    @property
    def updated(self) -> float:
        return max(each.updated for each in (self.conversation, self.thread) if each)

    @property
    def last_used(self) -> float:
        """An agent that waits for a working sub-agent is still in use."""
        return max(each.updated for each in (self, *self.subagents))

    @property
    def is_temporary(self) -> bool:
        return bool(self.conversation and self.conversation.temporary)

    @property
    def bytes(self) -> int:
        return self.stored + sum(self.files.files.values())


def remove_temporary(store: Database, names: Iterable[str]) -> list[str]:
    """Delete those of the conversations, and of their sub-agents, that were started as temporary.

    The result names those of `names` that are kept.
    """
    names = list(names)
    found = [listing for name in names if (listing := store.find(name))]
    kept = [listing.name for listing in found if not listing.temporary]
    parents = set(names).difference(kept)
    subagents = SubAgents.under(store, parents)
    children = [child for name in parents for child in subagents.of(name)]
    gone, failure = False, None
    for listing in {each.name: each for each in children + found if each.temporary}.values():
        try:
            gone |= _delete(store, _Holding(listing.name, listing, files=mirrored(store, listing)))
        except StoreError as error:  # One that is stuck must not keep the others.
            failure = error
    if gone:
        with contextlib.suppress(StoreError):
            erasure.erase_copies_of_deleted(store)  # What fails here is left for the next deletion.
            store.tidy()
    if failure:
        raise failure
    return kept


def remove(
    store: Database, names: Sequence[str], *, owner: str | None = None, keep_files: bool = False, dry_run: bool = False
) -> Outcome:
    """Delete by id, whether in use or not. If any id is unknown, nothing is deleted.

    With `owner`, the ids must be that owner's, and no ids stand for all that the owner has.
    """
    outcome, (holdings, subagents) = Outcome(store.disk_bytes()), _holdings(store)
    wanted: list[_Holding] = []
    owned = [] if owner is None else [each.name for each in store.owned_by(owner) if each.name in holdings]
    if owner is not None and (strange := sorted({*names} - {*owned})):
        raise NotFoundError(f"that owner has no conversation {one_line(strange[0], 80)!r}, so nothing was removed")
    if owner is not None and not names:
        names = owned
        if not dry_run:
            store.transact(lambda sql: owner_pins.remove_all(sql, owner))
    for name in names:
        # The id may have nothing but sub-agents, as a graph does whose agents are all nodes.
        ids = [*(each.name for each in subagents.of(name)), name]
        if not (family := [holding for id in ids for holding in holdings.get(id, ())]):
            raise NotFoundError(
                f"there is no conversation {one_line(name, 80)!r} in {store.location}, so nothing was removed"
            )
        wanted += family
    kept = {each for same_id in holdings.values() for each in same_id}
    if not dry_run:
        _unindex(store, wanted)
    for each in dict.fromkeys(wanted):
        if not kept.isdisjoint(each.subagents):
            outcome.failures.append(f"{each.id!r} is kept, because one of its sub-agents is")
        elif (keep_files or _find_files(store, each, outcome)) and _take(store, each, "asked", outcome, dry_run):
            kept.remove(each)
    return _finish(store, outcome, kept, dry_run)


def forget(store: Database, refs: Sequence[str], *, owner: str | None = None, dry_run: bool = False) -> Outcome:
    """Erase single messages, named as in "ticket-9:m12". If any is unknown, nothing is erased."""
    messages, outcome = [erasure.find_message(store, ref, owner) for ref in refs], Outcome(store.disk_bytes())
    if not dry_run:
        _note(store, outcome, erasure.forget(store, messages))
    return _finish(store, outcome, [_Holding("", stored=sum(store.sizes().values()))], dry_run)


def collect(
    store: Database,
    *,
    older_than: float | None = None,
    max_bytes: int | None = None,
    min_idle: float = MIN_IDLE,
    rebuild: bool = False,
    dry_run: bool = False,
) -> Outcome:
    """Delete what is too old, then the least recently used until the rest fits. What is written to meanwhile stays."""
    outcome = Outcome(store.disk_bytes())
    outcome.unreachable_bytes = checkpoints.collect(store, dry_run).bytes
    everything, now = [each for same_id in _holdings(store)[0].values() for each in same_id], time.time()
    kept, removable = set(everything), {each for each in everything if _find_files(store, each, outcome)}
    # A parent that is as old as its sub-agent comes first, so that they go together.
    oldest_first = sorted(removable, key=lambda each: (each.last_used, each.id))

    def go_through(kept: set[_Holding], removable: set[_Holding], delete: Callable[[_Holding, str], bool]) -> None:
        held = sum(each.bytes for each in kept) - outcome.unreachable_bytes * dry_run

        def take(holding: _Holding, reason: str) -> None:
            nonlocal held
            for each in (*holding.subagents, holding):
                if each not in kept or (reason == "temporary" and not each.is_temporary):
                    continue
                if each not in removable or not delete(each, reason):
                    removable.discard(each)  # It is not tried, nor reported, a second time.
                    return
                kept.remove(each)
                held -= each.bytes

        for each in oldest_first:
            if older_than is not None and now - each.last_used >= older_than:
                take(each, "age")
            elif each.is_temporary and now - each.last_used >= ABANDONED_AFTER:
                take(each, "temporary")
        for each in oldest_first:
            if max_bytes is not None and held > max_bytes and now - each.last_used >= min_idle:
                take(each, "quota")

    if not dry_run:
        go_through(staying := set(kept), set(removable), lambda *_: True)
        _unindex(store, kept - staying)
    go_through(kept, removable, lambda each, reason: _take(store, each, reason, outcome, dry_run))
    if not dry_run:
        store.sweep()
    return _finish(store, outcome, kept, dry_run, rebuild=rebuild, is_gc=True)


def _holdings(store: Database) -> tuple[dict[str, list[_Holding]], SubAgents]:
    """By id. An id has two if it names a temporary conversation and also a thread, which must outlive it."""
    listings, sizes = store.conversations(), store.sizes()
    holdings = {each.name: [_Holding(each.name, each, stored=sizes.get(each.name, 0))] for each in listings}
    for thread in checkpoints.threads(store):
        same_id = holdings.setdefault(thread.id, [])
        if not same_id or same_id[0].is_temporary:
            same_id.append(_Holding(thread.id))
        same_id[-1].thread = thread
        same_id[-1].stored += thread.bytes
    subagents = SubAgents(store, listings)
    for id, same_id in holdings.items():
        children = [holdings[child.name][0] for child in subagents.of(id)]
        for holding in same_id:
            holding.subagents = children
    return holdings, subagents


def _unindex(store: Database, holdings: Iterable[_Holding]) -> None:
    """Taking one conversation out of the index reads all of its owner's words, so many go at once and beforehand."""
    by_owner = defaultdict(list)
    for listing in (each.conversation for each in holdings if each.conversation and each.conversation.owner):
        by_owner[listing.owner].append(listing)
    for listings in by_owner.values():
        with contextlib.suppress(StoreError):  # Each deletion then does its own part.
            store.transact(functools.partial(store.unindex, listings=listings))


def _find_files(store: Database, holding: _Holding, outcome: Outcome) -> bool:
    try:
        if holding.conversation:
            holding.files = mirrored(store, holding.conversation)
    except StoreError as error:
        outcome.failures.append(f"{holding.id!r} is kept: {error}")
        return False
    return True


def _take(store: Database, holding: _Holding, reason: str, outcome: Outcome, dry_run: bool) -> bool:
    try:
        if not dry_run and not _delete(store, holding, only_if_idle=reason != "asked"):
            return False
    except StoreError as error:
        outcome.failures.append(f"{holding.id!r} is kept: {error}")
        return False
    files, has_thread = holding.files, bool(holding.thread)
    outcome.removed.append(
        Removal(holding.id, reason, holding.updated, holding.bytes, len(files.files), has_thread, files.elsewhere)
    )
    return True


def _delete(store: Database, holding: _Holding, *, only_if_idle: bool = False) -> bool:
    """In one transaction, so that if a file cannot be deleted, the record of where it is remains."""
    conversation, thread = holding.conversation, holding.thread

    def delete_the_rest(sql: Sql) -> None:
        if thread and not only_if_idle:
            checkpoints.drop_thread(sql, thread.id)
        elif thread and not checkpoints.drop_thread(sql, thread.id, thread.updated):
            raise ConflictError
        if conversation:
            profile.remove_source(sql, conversation.name)
            rewriting.note_deleted(sql, conversation)
        delete_files(holding.files)

    try:
        if conversation:
            seq = conversation.seq if only_if_idle else None
            return store.delete(conversation.name, conversation.secret, seq, delete_the_rest)
        store.transact(delete_the_rest)
    except ConflictError:
        return False
    return True


def _note(store: Database, outcome: Outcome, done: erasure.Erasure) -> None:
    outcome.changed += done.changed
    outcome.threads_kept += sorted({*done.changed} & {*checkpoints.thread_ids(store)}) if done.changed else []
    outcome.files_elsewhere += done.files_elsewhere
    outcome.failures += done.failures


def _finish(
    store: Database,
    outcome: Outcome,
    kept: Collection[_Holding],
    dry_run: bool,
    *,
    rebuild: bool = False,
    is_gc: bool = False,
) -> Outcome:
    outcome.held = sum(each.bytes for each in kept) - outcome.unreachable_bytes * dry_run
    if not dry_run:
        is_quick = sum(each.stored for each in kept) <= REBUILD_UP_TO
        try:
            _note(store, outcome, erasure.erase_copies_of_deleted(store, unnamed=is_gc))
        except StoreError as error:
            outcome.failures.append(f"other conversations may hold copies until `backscroll gc` is run: {error}")
        deleted = bool(outcome.removed or outcome.changed or outcome.unreachable_bytes)
        try:
            outcome.rebuilt = store.reclaim(rebuild=rebuild or (deleted and is_quick))
        except StoreError as error:
            outcome.failures.append(f"the space was not given back: {error}")
        else:
            if rebuild and not outcome.rebuilt:
                outcome.failures.append(
                    "the store was not rebuilt: that needs free disk for a copy, the right to do it, and no long reader"
                )
    outcome.disk_after = store.disk_bytes()
    return outcome
