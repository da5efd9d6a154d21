"""Reads and appends one conversation's records, keeping only their index in memory."""

import contextlib
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

from cachetools import LRUCache

from backscroll import jsonio
from backscroll.core.entries import Entry
from backscroll.core.view import Pinned, Summary, View
from backscroll.errors import InvalidRequestError, StoreError
from backscroll.jsonio import Json
from backscroll.log import items, snapshot
from backscroll.log.records import Step, decode_pinned, header_of, report_of, step_of, summary_note_of
from backscroll.log.views import decode_view
from backscroll.store.base import NOBODY, Belonging, ConflictError, Database, Listing, Record
from backscroll.tokens.calibration import Calibration
from backscroll.wire.base import Wire
from backscroll.wire.identity import digest_of

_PAGE = 100
_REMEMBERED = 6
_SNAPSHOT_EVERY = 300  # Records.


class Batch:
    """Records and blobs that are written together or not at all."""

    def __init__(self, after: int) -> None:
        self.after = after
        self.records: list[Record] = []
        self.blobs: dict[bytes, bytes] = {}

    def add(self, kind: str, anchor: int, body: Any = None, digest: bytes = b"", at: float | None = None) -> int:
        seq = self.after + len(self.records) + 1
        data = b"" if body is None else jsonio.dumps(body)
        self.records.append(Record(seq, kind, anchor, digest, data, time.time() if at is None else at))
        return seq

    def blob(self, value: Any) -> bytes:
        data = jsonio.dumps(value)
        self.blobs[digest := digest_of(data)] = data
        return digest


class Log(snapshot.Outline):
    """One conversation's records in a store.

    Not thread-safe for writing: its owner holds a lock. Kinds of record that it does not know are passed over.
    """

    def __init__(self, store: Database, name: str, belonging: Belonging | None = None) -> None:
        """An agent says with `belonging` whose conversation it expects. A person who inspects the store does not."""
        self.store, self.name, self.belonging = store, name, belonging
        self.was_read = False
        self._reset()

    def _reset(self) -> None:
        snapshot.Outline.__init__(self)
        self.secret: str | None = None
        self.stored = (0, 0)  # The last record and the last entry that are in the store, and not only staged.
        self._stored_belonging = NOBODY
        self._snapshot_seq = 0
        self._decoded: LRUCache[int, Any] = LRUCache(_REMEMBERED)
        self._staged: Batch | None = None

    def refresh(self) -> Self:
        """Catch up with other writers."""
        found = self.store.find(self.name)
        self.check_owner(found)
        if self.secret and (found is None or found.secret != self.secret):
            self._reset()
        if found and found.seq > self.seq:
            is_far_behind = found.seq - self.seq > _SNAPSHOT_EVERY
            if not self.seq and is_far_behind and (outline := snapshot.decode(self.store.snapshot(found.secret))):
                vars(self).update(vars(outline), _snapshot_seq=outline.seq)
            records = self.store.records(found.secret, self.seq)
            if self.seq and any(record.kind == "erasure" for record in records):  # What is known here is out of date.
                records = self.store.records(found.secret)
                self._reset()
            self.secret, self._stored_belonging = found.secret, Belonging(found.owner, found.parent)
            self._index(self._unbroken(records))
            self.stored = (self.seq, len(self.tree))
            if is_far_behind:
                self.keep_snapshot()
        self.was_read = True
        return self

    def check_owner(self, found: Listing | None) -> None:
        if not (self.belonging and found) or found.owner == self.belonging.owner:
            return
        if found.owner is None:
            raise InvalidRequestError(
                f"conversation {self.name!r} has no owner, so it cannot be opened with one; Store.assign gives it one"
            )
        whose = "another owner" if self.belonging.owner else "an owner, so it must be opened with that owner"
        raise InvalidRequestError(f"conversation {self.name!r} belongs to {whose}")

    @property
    def owner(self) -> str | None:
        return self.belonging.owner if self.belonging else self._stored_belonging.owner

    @property
    def parent(self) -> str | None:
        return self._stored_belonging.parent or (self.belonging.parent if self.belonging else None)

    def keep_snapshot(self) -> None:
        """Store a snapshot if the last one is far behind. Only an agent does, since inspecting writes nothing."""
        if self.belonging and self.secret and not self._staged and self.seq - self._snapshot_seq > _SNAPSHOT_EVERY:
            self._snapshot_seq = self.seq
            self.tree.path(self.head)  # The tree keeps this, and so does the snapshot.
            with contextlib.suppress(StoreError):
                self.store.keep_snapshot(self.name, self.secret, snapshot.encode(self))

    def _unbroken(self, records: list[Record]) -> list[Record]:
        """Entries are numbered by their order, so after a gap every reference would name the wrong one."""
        if records and records[-1].seq != self.seq + len(records):
            raise StoreError(f"conversation {self.name!r} has lost records; run `backscroll verify`")
        return records

    def batch(self) -> Batch:
        return Batch(self.seq)

    def append(self, batch: Batch) -> None:
        """Write the batch, and with it whatever is staged, in one transaction."""
        if batch.after != self.seq:
            raise ConflictError
        staged = self._staged
        records = staged.records + batch.records if staged else batch.records
        if records:
            blobs = staged.blobs | batch.blobs if staged else batch.blobs
            wanted = Belonging(self.owner, self.parent)
            claim = NOBODY if self.secret and wanted == self._stored_belonging else wanted
            self.secret = self.store.append(self.name, self.secret, records, blobs, claim)
            self._index(batch.records)
            self.stored, self._stored_belonging = (self.seq, len(self.tree)), wanted
        self._staged = None

    @contextlib.contextmanager
    def staging(self) -> Iterator[None]:
        """Whatever is staged inside this block and not written by its end is taken back."""
        size = len(self.tree)
        try:
            yield
        finally:
            if staged := self._staged:
                self._staged, self.seq = None, staged.after
                self.tree.truncate(size)
                self.aliases, self.mirrors = self._before_staging

    def stage(self, batch: Batch) -> None:
        """Show new entries in the tree at once, and leave them to be written with the next batch."""
        self._staged, self._before_staging = batch, (dict(self.aliases), set(self.mirrors))
        self._index(batch.records)

    def flush(self) -> None:
        self.append(self.batch())

    def _index(self, records: Iterable[Record]) -> None:
        tree = self.tree
        for record in records:
            self.seq, kind, anchor = record[:3]
            if kind == "entry":
                tree.add(anchor, record.digest, header := header_of(record), record.time)
                if header.added:
                    self.head, self.is_held = len(tree), True
            elif kind == "step":
                tree.last_steps[anchor], self.head = record.seq, anchor
                self.step_count += 1
            elif kind == "usage":
                report = report_of(record)
                self.calibrations[report.model] = report.calibration
                known = self.learned[report.model]
                known.charges |= report.charges
                if usage := report.usage:
                    known.written = usage.output
                    known.accepted = max(known.accepted, 0 if report.calibration.doubted or usage.full else usage.size)
            elif kind == "undo":
                tree.last_steps[anchor] = jsonio.loads(record.body)
            elif kind == "erasure":
                self.last_erasure = record.seq
            elif kind == "head":
                self.head = anchor
            elif kind == "board":
                tree.pins[anchor] = record.seq
            elif kind == "limit":
                learned = jsonio.loads(record.body)
                self.learned[learned.pop("model")].add(learned, self.step_count)
            elif kind == "alias":
                length, key, *_ = jsonio.loads(record.body)
                self.aliases[length, bytes.fromhex(key)] = anchor
            elif kind == "mirror":
                self.mirrors.add(tuple(jsonio.loads(record.body)[:2]))
            elif kind == "summary":
                self.summary_records.append(record)
            elif kind == "hidden":
                self.hidden_records.append(record)

    def calibration(self, model: str) -> Calibration:
        return self.calibrations.get(model) or Calibration()

    def records(self, after: int = 0) -> list[Record]:
        return self.store.records(self.secret or "", after)

    def record(self, seq: int) -> Record:
        found = self.store.records(self.secret or "", seq - 1, seq)
        if not found:
            raise StoreError(f"record {seq} of conversation {self.name!r} is gone")
        return found[0]

    def blob(self, digest: bytes) -> Any:
        return jsonio.loads(self._blobs([digest])[digest])

    @property
    def end(self) -> int:
        """Where the history ends, with the model's last reply."""
        return self.tree.with_reply(self.head)

    @property
    def wire(self) -> str | None:
        """The format of the newest entry."""
        return self.tree.wire(-1) or None

    @property
    def forgotten(self) -> frozenset[str]:
        """The hashes by which an erased message is known when it comes again."""
        marks = ((self.tree.digest(number).hex(), gist) for number, (_, gist) in self.tree.erased.items())
        return frozenset(mark for pair in marks for mark in pair if mark)

    def remember_step(self, step: Step, view: View) -> None:
        """Keep what was just written, since the next step will ask for it."""
        self._remember(step.seq, step)
        if step.view:
            self._remember(step.view, view)

    def _remember(self, seq: int, value: Any) -> Any:
        self._decoded[seq] = value
        return value

    def previous_step(self, tip: int) -> Step | None:
        """The step whose decisions a request that ends at `tip` continues."""
        tree, head = self.tree, self.head
        # A caller that rewound may be repeating known entries, and then continues from its own last request.
        if tree.last_steps[tip] < tree.last_steps[head] and tree.descends(tip, head):
            before = self.step_at(tree.parents[tip])
            if before and before.tip == head:
                return self.step_at(head)
        return self.step_at(tip)

    def step_at(self, number: int) -> Step | None:
        """The last step on the way to an entry."""
        if not (seq := self.tree.last_steps[number]):
            return None
        step: Step = self._decoded.get(seq) or self._remember(seq, step_of(self.record(seq)))
        return step

    def view(self, seq: int) -> View:
        differences, at = [], seq
        while at and at not in self._decoded:
            stored = self.blob(self.record(at).digest)
            differences.append(stored["changes"])
            at = stored["base"]
        view: View = self._decoded[at] if at else View()
        for changes in reversed(differences):
            view = decode_view(changes, view)
        if seq:
            self._remember(seq, view)
        return view

    def pinned(self, seq: int) -> Pinned:
        if not seq:
            return Pinned()
        pinned: Pinned = self._remember(
            seq, self._decoded.get(seq) or decode_pinned(self.blob(self.record(seq).digest))
        )
        return pinned

    def summaries(self, numbers: Iterable[int]) -> list[Summary]:
        records = {number: self.summary_records[number - 1] for number in numbers}
        texts = self._blobs(record.digest for record in records.values())
        return [
            Summary(number, summary_note_of(each).first, each.anchor, jsonio.loads(texts[each.digest]))
            for number, each in records.items()
        ]

    def raw(self, numbers: Sequence[int]) -> Iterator[tuple[int, bytes]]:
        """Entries as they are stored, read a page at a time."""
        for at in range(0, len(numbers), _PAGE):
            page = {number: self.tree.digest(number) for number in numbers[at : at + _PAGE]}
            blobs = self._blobs(page.values())
            yield from ((number, blobs[digest]) for number, digest in page.items())

    def entry_from(self, number: int, data: bytes, *, media: bool = False) -> Entry:
        packed = jsonio.loads(data)
        payloads = self._blobs(items.media_digests(packed)) if media else None
        role, wire, _ = self.tree.kinds[number]
        entry = items.unpack(packed, payloads, wire, role)
        entry.number, entry.step, entry.unusual = number, self.tree.steps[number], jsonio.is_unusual(data)
        entry.time, entry.erased = self.tree.times[number], number in self.tree.erased
        entry.size = len(data) + sum(map(len, payloads.values())) if payloads else len(data)
        return entry

    def entries(self, numbers: Sequence[int], *, media: bool = False) -> Iterator[Entry]:
        """Their tokens are not counted. Inline media is loaded only if asked for."""
        return (self.entry_from(number, data, media=media) for number, data in self.raw(numbers))

    def without_erased(self, given: Sequence[Json], wire: Wire) -> list[Json]:
        """For items that are stored outside the tree: each that was erased meanwhile gives way to what is left."""
        erased = {self.tree.digest(number): number for number in self.tree.erased}
        numbers = (erased.get(wire.identity(wire.unmark(item)[0])) if erased else 0 for item in given)
        return [next(self.entries([n], media=True)).item if n else item for n, item in zip(numbers, given, strict=True)]

    def _blobs(self, digests: Iterable[bytes]) -> dict[bytes, bytes]:
        return self.store.blobs(self.secret or "", digests)
