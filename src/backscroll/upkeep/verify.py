"""Checks that everything in a store can be read back, and that nothing refers to what is missing."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple, TypeVar

from backscroll import jsonio
from backscroll.core.text import one_line
from backscroll.errors import BackscrollError, InvalidRequestError, NotFoundError, StoreError
from backscroll.log.branch import request_of, sent_at
from backscroll.log.log import Log
from backscroll.log.records import header_of, step_of
from backscroll.store import checkpoints
from backscroll.store.base import Database, DeletedError, Listing, Record
from backscroll.wire.identity import digest_of

T = TypeVar("T")

_MOST_PROBLEMS = 20


class Problem(NamedTuple):
    id: str | None  # None for the database as a whole.
    problem: str


class DamagedError(StoreError):
    """One conversation cannot be read. The others may be sound."""


@contextmanager
def naming_damage(store: Database, name: str) -> Iterator[None]:
    """Damaged data can fail in any way, so when reading a conversation fails, look whether that is why."""
    try:
        yield
    except (InvalidRequestError, NotFoundError):
        raise
    except Exception as error:
        if (listing := store.find(name)) and (found := problems_of(store, listing)):
            raise DamagedError(f"conversation {name!r} is damaged: {found[0]}") from error
        raise


def each_sound(
    store: Database, read: Callable[[Listing], T], names: Sequence[str] = ()
) -> tuple[list[T], list[DamagedError]]:
    """Read the named conversations, or all. One that is damaged, or deleted meanwhile, does not hide the others."""
    values, damaged = list[T](), list[DamagedError]()
    for listing in [store.get(name) for name in names] or store.conversations():
        try:
            with suppress(DeletedError, NotFoundError), naming_damage(store, listing.name):
                values.append(read(listing))
        except DamagedError as error:
            damaged.append(error)
    return values, damaged


def verify(store: Database, listings: Sequence[Listing]) -> list[Problem]:
    return [Problem(listing.name, text) for listing in listings for text in problems_of(store, listing)]


def verify_database(store: Database) -> list[Problem]:
    """All but the conversations: the database's own structure, and graph checkpoints."""
    found: list[str] = []
    for check in (store.check, lambda: checkpoints.verify(store)):
        try:
            found += check()
        except StoreError as error:
            found.append(str(error))
    return [Problem(None, text) for text in found]


def problems_of(store: Database, listing: Listing) -> list[str]:
    """It only reads. What is appended meanwhile is left for the next time."""
    found: list[str] = []
    try:
        for problem in _problems(store, listing):
            found.append(problem)
            if len(found) == _MOST_PROBLEMS:
                break
    except DeletedError:
        return []
    except Exception as error:  # Damaged data can fail in any way.
        found.append(f"its log cannot be read: {_cause(error)}")
    return found if found and store.find_secret(listing.secret) else []


def _problems(store: Database, listing: Listing) -> Iterator[str]:
    records = store.records(listing.secret, until=listing.seq)
    # The rest follows references, which is safe only if they all point backwards.
    if fault := _out_of_order(records, listing.seq):
        yield fault
        return
    log, number = Log(store, listing.name).refresh(), 0
    for record in records:
        number += record.kind == "entry"
        try:
            _read(log, record, number, records)
        except DeletedError:
            raise
        except Exception as error:
            what = (
                f"entry m{number}" if record.kind == "entry" else f"record {record.seq} ({one_line(record.kind, 20)})"
            )
            yield f"{what}: {_cause(error)}"
            if record.kind != "entry":
                return  # Later decisions build on this one, and would only repeat it.
    if step := log.step_at(log.head):
        try:
            sent_at(log, step)
        except Exception as error:
            yield f"its last request cannot be rendered again: {_cause(error)}"


def _out_of_order(records: Sequence[Record], expected: int) -> str | None:
    entries = 0
    for seq, record in enumerate(records, 1):
        if record.seq != seq:
            return f"record {seq} of {expected} is missing"
        if not 0 <= record.anchor <= entries:
            return f"record {seq} refers to entry m{record.anchor}, which does not come before it"
        entries += record.kind == "entry"
    return f"record {len(records) + 1} of {expected} is missing" if len(records) < expected else None


def _read(log: Log, record: Record, number: int, records: Sequence[Record]) -> None:
    """Read one record, and what it names, in the way that a step would."""

    def expect(kind: str, seq: int) -> None:
        if seq and not (0 < seq < record.seq and records[seq - 1].kind == kind):
            raise StoreError(f"it refers to record {seq}, which is not an earlier {kind}")

    if record.body:
        jsonio.loads(record.body)
    if record.kind == "entry":
        # Its digest is of the text before redaction, so the blob's own checksum has to do.
        next(log.entries([number], media=True))
        if not 0 <= log.tree.inherits.get(number, 0) < number:
            raise StoreError("it inherits from an entry that does not come before it")
        expect("board", header_of(record).pinned)
    elif record.kind == "step":
        request_of(log, step := step_of(record))
        expect("view", step.view)
    elif record.kind in ("view", "board", "summary", "hidden"):
        data = log.store.blobs(log.secret or "", [record.digest])[record.digest]
        if digest_of(data) != record.digest:
            raise StoreError("its blob does not match its digest")
        if record.kind == "view":
            expect("view", jsonio.loads(data)["base"])
            expect("board", log.view(record.seq).pinned)
        elif record.kind == "board":
            log.pinned(record.seq)


def _cause(error: Exception) -> str:
    return one_line(str(error) if isinstance(error, BackscrollError) else f"{type(error).__name__}: {error}", 300)
