"""Works out what one conversation's log must lose when some text is erased, here or elsewhere. It writes nothing.

Whatever Backscroll copies from a message carries that message's reference: a recalled passage, a line of the profile,
the answer of one of our tools. So copies are found by reference, whichever release stored them. The exception is the
front that a conversation writes from its own entries. It goes whole, and the next step writes it again from those of
its candidates that came from other entries.
"""

import functools
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from backscroll import jsonio
from backscroll.core.entries import Entry
from backscroll.core.rounds import Exchange, rounds_of
from backscroll.core.text import readable
from backscroll.core.tools.ours import resembles_ours
from backscroll.core.tools.specs import LOOKUPS, MEMORY_TOOLS, QUERY
from backscroll.core.view import Source, Story
from backscroll.jsonio import Json
from backscroll.log import items, opening
from backscroll.log.log import Log
from backscroll.log.records import encode_header, header_of, step_of, summary_note_of
from backscroll.log.stand_ins import ERASED, OUR_ANSWER, gist_of, without_anything, without_parts
from backscroll.store.base import Record
from backscroll.store.rewriting import UNNAMED
from backscroll.wire import WIRES
from backscroll.wire.identity import digest_of

_NAMES_A_TOOL = re.compile("|".join((*LOOKUPS, QUERY, *MEMORY_TOOLS)).encode())
_REFERENCE = re.compile(r"\b([ms])(\d{1,9})\b(?:\.\d+)?(?:\s*(?:[-–]|\.\.|to)\s*m?(\d{1,9}))?")
_SOURCE = re.compile(r'(?:^|\\n|"ref": ?")([^\s"\\]{1,512}):[ms]\d', re.MULTILINE)  # Where we write another's id.
_BEFORE_AN_ID = re.compile(r"(?<![\w/.:@-])|(?<=\\n)")
# The keys of a stored view that hold nothing from the history, or that are dealt with one by one.
_VIEW_KEYS_KEPT = frozenset(
    "folded standing tools thinking_stale thinking_carried thinking_unbound recall board requests_met "  # noqa: SIM905
    "compactions settled front edits notes sources said".split()
)


@dataclass
class Lost:
    """What was erased from one conversation."""

    everything: bool = False
    entries: set[int] = field(default_factory=set)
    summaries: set[int] = field(default_factory=set)

    def covers(self, kind: str, first: int, last: int) -> bool:
        return self.everything or any(first <= n <= last for n in (self.entries if kind == "m" else self.summaries))


class Cleaning:
    """The rows of one log as they must become."""

    def __init__(self, log: Log, elsewhere: Mapping[str, Lost], forgotten: Collection[bytes] = ()) -> None:
        """`elsewhere` is by conversation, and `forgotten` has the digests of the messages to erase here."""
        self._log, self._elsewhere, self._forgotten = log, elsewhere, _in_any_spelling(log, forgotten)
        self._id_lengths = {*map(len, elsewhere), len(log.name)}
        self._stored = [each for each in log.records() if each.seq <= log.seq]
        self._entries = [each for each in self._stored if each.kind == "entry"]
        self._left: dict[bytes, Json] = {}  # What is left of each changed item, by the identities that it has had.
        self._forgotten_words: list[str] = []
        self._lost_texts: list[str] = []  # Each changed item as it was stored.
        self._lost_calls: set[str | None] = set()
        self._call_ids = functools.cache(lambda number: {part.call_id for part in self._entry(number).parts} - {None})
        self._media: set[bytes] = set()
        self.lost = Lost()
        self.records: dict[int, Record] = {}
        self.blobs: dict[bytes, tuple[int, bytes]] = {}
        self._clean_history()
        cleaners: dict[str, Callable[[Record, Any], object]] = {
            "view": self._view,
            "board": self._board,
            "hidden": self._hidden,
        }
        if any(not log.tree.has_model_turn(number) for number in self.lost.entries):
            cleaners["step"] = self._opening
        for record in self._stored:
            if record.kind == "event":
                self._event(record)
            elif clean := cleaners.get(record.kind):
                value = log.blob(record.digest)
                if (cleaned := clean(record, value)) != value:
                    self._replace_blob(record, cleaned)

    @property
    def unused(self) -> set[bytes]:
        """The blobs that nothing refers to any more."""
        media = self._media - self.blobs.keys()
        for number, data in self._log.raw(range(1, len(self._entries) + 1)) if media else ():
            if number not in self.lost.entries:
                media = {digest for digest in media if digest.hex().encode() not in data}
        used = {self.records.get(each.seq, each).digest for each in self._stored}
        return media | ({each.digest for each in self._stored} - used)

    def _clean_history(self) -> None:
        """In the order of the log, since a look-up may quote an earlier one, or a summary of it."""
        log, tree = self._log, self._log.tree
        turns = [number for number in range(1, len(tree) + 1) if tree.role(number) == "model"]
        asking = {number for number, data in log.raw(turns) if _NAMES_A_TOOL.search(data)}
        number = 0
        for record in self._stored:
            if record.kind == "summary":
                if self.lost.covers("m", summary_note_of(record).first, record.anchor):
                    self.lost.summaries.add(log.summary_records.index(record) + 1)
                    self._replace_blob(record, ERASED)
            elif record.kind == "entry":
                number += 1
                if record.digest in self._forgotten:
                    entry = self._entry(number)
                    self._forgotten_words.append(_words(" ".join(map(readable, entry.parts))))
                    self._replace_entry(number, without_anything(entry, WIRES[tree.wire(number)]), gist_of(entry))
                elif asking and not asking.isdisjoint(round_ := self._round_up_to(number)):
                    for at, left in self._without_copies(list(map(self._entry, round_)), tree.wire(number)):
                        self._replace_entry(round_[at], left)

    def _round_up_to(self, number: int) -> list[int]:
        tree, found = self._log.tree, []
        for role in ("tool", "model"):
            while tree.role(number) == role:
                found.append(number)
                number = tree.parents[number]
        return found[::-1]

    def _entry(self, number: int) -> Entry:
        """With what has been erased from it so far."""
        tree = self._log.tree
        if (left := self._left.get(tree.digest(number))) is None:
            return next(self._log.entries([number], media=True))
        entry = items.unpack([left], {}, tree.wire(number), tree.role(number))
        entry.number = number
        return entry

    def _without_copies(self, entries: Sequence[Entry], wire: str) -> Iterator[tuple[int, Json]]:
        """The index and the new item of each entry that holds a call to our tools, or its answer, with erased text."""
        copies = [each for each in rounds_of(entries).exchanges if self._is_copy(each)]
        parts = [part_ref for each in copies for part_ref in (each.call, each.result) if part_ref]
        for at, entry in enumerate(entries):
            if indexes := [each.at for each in parts if each.entry is entry]:
                yield at, without_parts(entry, WIRES[wire], indexes)

    def _is_copy(self, exchange: Exchange) -> bool:
        # A copy must go even if its tool's definition is no longer at hand, so here the answer decides.
        if not (exchange.call and resembles_ours(exchange.name)):
            return False
        answer, arguments = exchange.result.part.text if exchange.result else "", jsonio.parse(exchange.input)
        if OUR_ANSWER.match(answer) and (self._cites(answer) or self._cites(exchange.input)):
            return True
        return isinstance(arguments, dict) and self._quotes(str(arguments.get("quote") or ""))

    def _quotes(self, text: str) -> bool:
        """Whether a text is part of a forgotten message. It is for what has no reference, or one from before `--as`."""
        return bool(quote := _words(text)) and any(quote in words for words in self._forgotten_words)

    def _cites(self, text: str) -> bool:
        """Whether a text has a reference to something that was erased."""
        if UNNAMED in self._elsewhere and not all(map(self._log.store.find, {*_SOURCE.findall(text)})):
            return True
        for found in _REFERENCE.finditer(text):
            colon, span = found.start() - 1, (found[1], int(found[2]), int(found[3] or found[2]))
            names = [self._log.name]
            if colon > 0 and text[colon] == ":":
                starts = (colon - length for length in self._id_lengths if length <= colon)
                names = [text[start:colon] for start in starts if _BEFORE_AN_ID.match(text, start)]
            losses = (self.lost if name == self._log.name else self._elsewhere.get(name) for name in names)
            if any(lost and lost.covers(*span) for lost in losses):
                return True
        return False

    def _replace_entry(self, number: int, left: Json, gist: str = "") -> None:
        """Entries that are alike share a blob, so all of them change."""
        log, digest, wire = self._log, self._log.tree.digest(number), WIRES[self._log.tree.wire(number)]
        self._media.update(items.media_digests(before := log.blob(digest)))
        self._lost_texts.append(str(before))
        self._lost_calls.update(self._call_ids(number) if log.tree.role(number) == "model" else ())
        blobs = items.pack(wire.parse(left, "an erased item"), digest, wire)
        self.blobs |= {name: (self._entries[number - 1].seq, data) for name, data in blobs.items()}
        for twin, record in enumerate(self._entries, 1):
            if record.digest == digest:
                header = header_of(record)
                self._left[digest] = self._left[bytes.fromhex(header.erased)] = left
                header = header._replace(erased=wire.identity(left).hex(), gist=header.gist or gist)
                self.records[record.seq] = record._replace(body=jsonio.dumps(encode_header(header)))
                self.lost.entries.add(twin)

    def _replace_blob(self, record: Record, value: object) -> None:
        digest = digest_of(data := jsonio.dumps(value))
        self.blobs.setdefault(digest, (record.seq, data))
        self.records[record.seq] = record._replace(digest=digest)

    def _view(self, record: Record, stored: Json) -> Json:
        changes = dict(stored["changes"])
        has_read_it = self.lost.covers("m", 0, record.anchor)
        if has_read_it:
            changes = {key: value for key, value in changes.items() if key in _VIEW_KEYS_KEPT}
            changes["edits"] = [edit for edit in changes["edits"] if edit[0] not in self.lost.entries]
            if said := changes.get("said"):
                changes["said"] = [[quote for quote in said[0] if quote[0] not in self.lost.entries], *said[1:]]
            if "sources" in changes:
                changes["sources"] = self._story(dict(zip(Story._fields, changes["sources"], strict=False)))
        if front := changes.get("front"):
            changes["front"] = [_blank(each) if has_read_it or self._cites(each[1]) else each for each in front]
        changes["notes"] = [
            _blank(note) if has_read_it or self._cites("\n".join([note[1], *(note[3:] or [[]])[0]])) else note
            for note in changes["notes"]
        ]
        if changes != stored["changes"]:
            changes["recall"] = ERASED  # No request has this, so the stubs and the front are worded again.
        return stored | {"changes": changes}

    def _story(self, story: Json) -> list[Any]:
        story["sources"] = [each for each in story["sources"] if not self._tells_of_lost(Source(*each))]
        story["names"] = [each for each in story["names"] if not any(each[0] in text for text in self._lost_texts)]
        return list(story.values())

    def _tells_of_lost(self, source: Source) -> bool:
        """A source also has the call that its entry answers, and what a later call wrote over its text."""
        if source.number in self.lost.entries or self._log.tree.parents[source.number] in self.lost.entries:
            return True
        if not (source.tool and self._lost_calls):
            return False
        return bool(source.newer) or not self._lost_calls.isdisjoint(self._call_ids(source.number))

    def _board(self, record: Record, stored: Json) -> Json:
        kept = {
            "profile": [row for row in stored.get("profile", ()) if not (self._cites(row[2]) or self._quotes(row[1]))],
            "model_notes": [note for note in stored.get("model_notes", ()) if not self._quotes(note)],
            "focus": "" if self._quotes(stored.get("focus", "")) else stored.get("focus"),
        }
        return {key: kept.get(key, value) for key, value in stored.items()}

    def _opening(self, record: Record, stored: list[Any]) -> list[Any]:
        wire = WIRES[step_of(record).wire]
        return [stored[0], opening.without_erased(stored[1], self.lost.entries, self._log.tree, wire), *stored[2:]]

    def _event(self, record: Record) -> None:
        """Only a compaction's focus and the names that a summary may have invented are text from the history."""
        event = jsonio.loads(record.body) if self.lost.entries else {}
        if self._quotes(event.get("focus", "")):
            self.records[record.seq] = record._replace(body=jsonio.dumps(event | {"focus": ""}))
        elif event.get("unsourced") and int(event["ref"][1:]) in self.lost.summaries:
            self.records[record.seq] = record._replace(body=jsonio.dumps(event | {"unsourced": []}))

    def _hidden(self, record: Record, stored: list[list[Json] | None]) -> list[list[Json] | None]:
        """Its items become entries only with the next request, and must then still be taken for the same ones."""
        wire, cleaned = WIRES[self._log.tree.wire(record.anchor)], list(stored)
        for place, listed in enumerate(stored[:2]):
            if listed:
                left = [self._left.get(wire.identity(wire.unmark(item)[0]), item) for item in listed]
                entries = [wire.parse(item, "a hidden item") for item in left]
                for number, entry in enumerate(entries, 1):
                    entry.number = number
                changed = dict(self._without_copies(entries, wire.name))
                cleaned[place] = [changed.get(at, item) for at, item in enumerate(left)]
        return cleaned


def _in_any_spelling(log: Log, digests: Collection[bytes]) -> set[bytes]:
    """With those of the entries that say the same. A reply is stored twice if the client sends it back respelled."""
    tree, numbers = log.tree, range(1, len(log.tree) + 1)
    named = [number for number in numbers if tree.digest(number) in digests and number not in tree.erased]
    named += opening.variants_of(named, log) if named else ()
    gists, roles = set(map(gist_of, log.entries(named))) - {""}, set(map(tree.role, named))
    alike = log.entries([number for number in numbers if tree.role(number) in roles])
    return {*digests, *(tree.digest(entry.number) for entry in alike if gist_of(entry) in gists)}


def _blank(row: list[object]) -> list[object]:
    """A section of the front or a note, without its text."""
    return [row[0], ERASED, 4]


def _words(text: str) -> str:
    return " ".join(text.casefold().split())
