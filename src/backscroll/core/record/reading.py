"""Turns the entries that leave into sources: one for each message of the model or the user, and for each call."""

import collections
import re
import zlib
from collections.abc import Callable, Container, Iterator, Sequence
from typing import NamedTuple

from backscroll.core.charter.voices import own_words
from backscroll.core.draft import Draft
from backscroll.core.entries import Entry
from backscroll.core.record import coding
from backscroll.core.record.calls import ALIKE, MOST_CHARS, Call, Change, Reading, bounded, call_in, read_any, read_plan
from backscroll.core.record.passages import passages_of
from backscroll.core.record.words import words_of
from backscroll.core.rounds import Exchange, rounds_of
from backscroll.core.text import NO_DIGITS, one_line, readable
from backscroll.core.view import Candidate, Source

# The first reader that makes anything of a call has it.
READERS: tuple[Callable[[Call], list[Reading]], ...] = (read_plan, coding.read, read_any)

# The charter has the user's words in full, so the story needs only enough to recognise a request.
_REQUEST_CHARS, _SHORT_ANSWER = 48, 60
_PROPOSES = re.compile(r"[?？؟]|(?:^|\n)\W{0,4}(?:\d|[A-D])[.):]|\(\d\)")
_TEXT_CALL = re.compile(r"^[ \t]*Action:.*", re.MULTILINE | re.DOTALL)
_LAST_TAG = re.compile(r"</(\w+)>\s*\Z")
_FORM_CHARS, _COMPARED = 12, 20
FRESH_ROUNDS = 10
# Of the results that leave at once, only the newest are read in full, up to this many characters.
_READ_IN_FULL = 110_000
_COSTLY = 400  # A model may well fetch a shorter result again only to see whether it has changed.


class Turn(NamedTuple):
    """What one entry adds to the story."""

    entry: Entry
    round: int  # How many turns the model had taken by then.
    recency: float  # 1 in the newest round. It falls quickly at first, and then has a long tail, as reuse does.
    stays: bool  # It stays in the request, so the story tells only what was shortened in it.
    said: str  # What the user or the model wrote in it, in calls too.
    sources: list[Source]
    tools: list[str]  # Of the calls that it answers.
    changes: list[tuple[str, Change]]  # Each with the reference of the call that made it.
    fetched: dict[str, int]  # A hash of each large result with its call, by reference. It is 0 for what was read back.


def turns_in(gone: Sequence[Entry], draft: Draft, rounds: int) -> Iterator[Turn]:
    """Read the entries that left and those in the draft. The model had taken `rounds` turns before them."""
    entries, limits = [entry for entry in (*gone, *draft.entries) if entry.role != "system"], draft.limits
    in_view, exchanges = {entry.number for entry in draft.entries}, collections.defaultdict(list)
    for exchange in rounds_of(entries).exchanges:
        exchanges[exchange.last.entry.number].append(exchange)
    starts = [entry.role == "model" and (not at or entries[at - 1].role != "model") for at, entry in enumerate(entries)]
    now, calls = rounds + sum(starts), collections.defaultdict[str, list[Call]](list)
    unread = sum(min(MOST_CHARS, len(one.last.part.text)) for each in gone for one in exchanges[each.number])
    for entry, after, starts_turn in zip(entries, [*entries[1:], None], starts, strict=False):
        rounds += starts_turn
        written = [readable(part) for part in entry.parts if part.kind in ("text", "call") and entry.role == "model"]
        said, recency = bounded("\n".join(written) or own_words(entry)), (1 + (now - rounds) / FRESH_ROUNDS) ** -1.3
        turn = Turn(entry, rounds, recency, entry.number in in_view, said, [], [], [], {})
        day = entry.day(limits.timezone) if entry.time else ""
        for exchange in exchanges[entry.number]:
            call, is_old = call_in(exchange), unread > _READ_IN_FULL and not limits.recall.reads_back(exchange)
            unread -= min(MOST_CHARS, len(exchange.last.part.text))
            _add_call(turn, exchange, call._replace(earlier=calls[call.name][-ALIKE:], is_old=is_old), draft, day)
            calls[call.name].append(call)
        if not turn.stays:
            turn.sources.extend(_source(turn, entry.ref, reading, day) for reading in _said_in(entry, after))
        yield turn


def readings_of(call: Call) -> list[Reading]:
    return next(found for reader in READERS if (found := reader(call)))


def _add_call(turn: Turn, exchange: Exchange, call: Call, draft: Draft, day: str) -> None:
    name, given, result = exchange.name, exchange.input, exchange.result.part.text if exchange.result else ""
    asked = zlib.crc32(f"{name} {given}".encode(errors="replace"))
    turn.tools.append(name)
    if draft.limits.recall.reads_back(exchange):
        turn.fetched[exchange.last.ref] = 0
    elif len(result) >= _COSTLY:
        turn.fetched[exchange.last.ref] = zlib.crc32(result.encode(errors="replace"), asked)
    is_told = not turn.stays or any(each and each.key in draft.view.edits for each in (exchange.call, exchange.result))
    for reading in readings_of(call):
        # A reference leads to what the reader would want more of: the text that was written, or else the result.
        ref = (exchange.call if exchange.call and reading.subject and reading.changes else exchange.last).ref
        # A call without arguments may well be a queue's, whose next item is no newer version of the last.
        if not reading.subject and given.strip("{} "):
            reading.subject = f"#{asked:x}"
            reading.changes = [*reading.changes, Change(reading.subject)]
        turn.changes.extend((ref, change) for change in reading.changes)
        if is_told:
            turn.sources.append(_source(turn, ref, reading, day, name))


def _source(turn: Turn, ref: str, reading: Reading, day: str, tool: str = "") -> Source:
    found = tuple(reading.candidates)
    size = len(found), sum([len(each.text) for each in found])
    return Source(turn.entry.number, ref, turn.round, found, *size, day, tool, reading.subject, reading.failed)


def _said_in(entry: Entry, after: Entry | None) -> Iterator[Reading]:
    """What the user or the model said in an entry. `after` is the entry that follows it."""
    name = f" {entry.speaker}" if entry.speaker else ""
    if words := own_words(entry):
        yield Reading([Candidate(0, "request", f"user{name}: {one_line(words, _REQUEST_CHARS)}")])
    if entry.role != "model":
        return
    works_on = entry.has("call") or (after is not None and after.role != "user")
    thought = "\n".join(
        part.text for part in entry.parts if part.kind in ("reasoning", "thinking") and " " in part.text[:200]
    )
    text = _without_call(entry.text) if works_on and not entry.has("call") else entry.text
    for kind, label, said in (("reasoning", ", thinking", thought), ("remark" if works_on else "reply", "", text)):
        if not (passages := passages_of(bounded(said))):
            continue
        reading = Reading([Candidate(0, "label", f"model{name}{label}:")])
        reading.add(kind, [passages[0]._replace(text=f" {passages[0].text.lstrip()}"), *passages[1:]])
        if kind == "reply" and after and 0 < len(own_words(after)) <= _SHORT_ANSWER:
            # The user's short answer means nothing without the question or the options that it answers.
            for each in reading.candidates[-5:]:
                if each.at and _PROPOSES.search(each.text):
                    reading.candidates[each.at] = each._replace(kind="proposal")
        yield reading


def _without_call(text: str) -> str:
    """A call that the model wrote as text is told as a call. As prose, it would look done even if it was refused."""
    if (closing := _LAST_TAG.search(text[-200:])) and closing[1] != "thinking":
        text = re.split(f"<{closing[1]}[=>]", text, maxsplit=1)[0]
    return _TEXT_CALL.sub("", text).strip().removeprefix("Thought:")


def with_values(sources: Sequence[Source], first_new: int, request: str) -> list[Source]:
    """Find the values in which alike rounds differ, in the sources from `first_new` on.

    Such a passage opens in the same way in several results of one tool, once in each. It goes on differently, or it is
    the only one in its result to have some word of the user's latest `request`.
    """
    versions: dict[tuple[str, str], list[set[bytes]]] = collections.defaultdict(list)
    places, wanted = [], set(words_of(request))
    for index, source in enumerate(sources):
        if not (results := [each for each in source.candidates if each.kind in ("found", "output", "value")]):
            continue
        forms = [each.text[: 3 * _FORM_CHARS].translate(NO_DIGITS).strip()[:_FORM_CHARS] for each in results]
        times, asked = collections.Counter(forms), set(words_of(source.candidates[0].text))
        uses = collections.Counter(words_of(" ".join([each.text for each in results])) if index >= first_new else ())
        telling = {word for word in wanted if uses[word] == 1}
        for each, form in zip(results, forms, strict=True):
            if times[form] == 1:
                # A menu differs from page to page only by the address that the call already gives.
                words = set(words_of(each.text)) - asked
                (alike := versions[source.tool, form]).append(words)
                places += [(index, each.at, words, alike, bool(words & telling))] * (index >= first_new)
    values = collections.defaultdict(set)
    for index, at, words, alike, is_wanted in places:
        latest = alike[-_COMPARED:]
        if len(alike) >= ALIKE - is_wanted and (is_wanted or latest.count(words) <= len(latest) / 2):
            values[index].add(at)
    return [with_kind(source, "value", values[at]) if at in values else source for at, source in enumerate(sources)]


def with_kind(source: Source, kind: str, places: Container[int]) -> Source:
    changed = (each._replace(kind=kind) if each.at in places else each for each in source.candidates)
    return source._replace(candidates=tuple(changed))
