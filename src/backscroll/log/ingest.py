"""Works out what a request adds to the log: an extension, a branch, or our own fitted messages fed back."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from backscroll import jsonio
from backscroll.core.charter.voices import is_result
from backscroll.core.entries import Counter, Entry
from backscroll.core.policy import Policy
from backscroll.errors import InvalidRequestError
from backscroll.log import items
from backscroll.log.branch import sent_at
from backscroll.log.carrying_on import carries_on
from backscroll.log.log import Batch, Log
from backscroll.log.matching import Match
from backscroll.log.records import Header, encode_header
from backscroll.log.redaction import Redact, redact_item
from backscroll.log.stand_ins import gist_of, without_anything
from backscroll.telemetry.events import warning
from backscroll.wire.base import Wire
from backscroll.wire.blocks import field_of
from backscroll.wire.identity import digest_of
from backscroll.wire.request import MAX_ITEM_BYTES, Request

_UNRELATED = warning(
    "history.unrelated",
    "this history has nothing of the last one under this id, so it starts without that one's pins, state and recall",
    advice="Give each history an id of its own. If you compact a history yourself, keep its last round as it was.",
)


class Branching(Enum):
    """What happens when a history differs from the stored one."""

    INHERITS = auto()  # It branches, and if the client compacted it takes over the pins, charter and recall.
    STARTS_AFRESH = auto()  # It branches, and takes over nothing.
    NEVER = auto()  # It belongs in another conversation.


class DivergedError(Exception):
    """A history left the single line that its conversation may have."""


class Reading(NamedTuple):
    """The options that say how an arriving item is read."""

    policy: Policy
    count: Counter
    redact: Redact | None
    forgotten: frozenset[str] = frozenset()  # The `Log.forgotten` of the conversations that this history came through.


@dataclass
class Arrival:
    """What a request adds to the log: its new entries, and their records in a batch that is not yet written."""

    match: Match
    batch: Batch
    entries: list[Entry] = field(default_factory=list)
    warnings: list[jsonio.Json] = field(default_factory=list)
    is_reply: bool = False

    @property
    def tip(self) -> int:
        return self.entries[-1].number if self.entries else self.match.tip


def leaves_line(match: Match, log: Log) -> bool:
    """Whether a request cannot be recorded in a conversation that may not branch."""
    return match.forks(log.tree) or holds_private_values(match, log)


def holds_private_values(match: Match, log: Log) -> bool:
    """Whether a request that shares only its opening would get pins or state that were set for someone else.

    They can no longer be set on a conversation without an id, but a store may have some from before.
    """
    if not (version := log.tree.pins[match.tip]) or log.tree.steps[match.tip]:
        return False
    pinned = log.pinned(version)
    return bool(pinned.state or pinned.model_notes or pinned.focus or {*pinned.pins} - {*pinned.seeded})


def ingest(match: Match, log: Log, reading: Reading, branching: Branching) -> Arrival:
    """The entries that a request adds, with their records in a batch that is not yet written."""
    if branching is Branching.NEVER and leaves_line(match, log):
        raise DivergedError
    batch = log.batch()
    match = _fed_back(match, log, batch) or match
    if log.is_held and _replaces_history(match, log):
        raise InvalidRequestError(
            f"conversation {log.name!r} holds its history, and this request would replace it. Give a new message to "
            "add() and send a request without messages, or send the whole of history() with the message at its end"
        )
    return _new_entries(Arrival(match, batch), log, reading, branching)


def _replaces_history(match: Match, log: Log) -> bool:
    """Whether a request neither continues the stored history nor shares any of the model's work with it."""
    tree, request = log.tree, match.request
    if request.uses_stored or tree.descends(match.tip, log.head) or tree.has_model_turn(match.tip):
        return False
    # A request that repeats all up to the model's first turn and then has another is a retry of that turn.
    return not (match.tip and match.index < len(request.items) and _is_reply(match))


def add_items(request: Request, log: Log, batch: Batch, reading: Reading, at: float | None) -> int:
    """Put a request's items after the end of the stored history, and return the entry that it then ends with."""
    match = Match(request, log.head, 0, 0).advance(log.tree)
    arrival = _new_entries(Arrival(match, batch), log, reading, None, at)
    if not arrival.entries:  # The caller rewound, and has now added the same items again.
        batch.add("head", match.tip)
    return arrival.tip


def add_reply(request: Request, tip: int, log: Log, batch: Batch, reading: Reading) -> list[int]:
    """Put a reply's items after the request that it answers, and return their entries. The history's head stays."""
    match = Match(request, tip, 0, 0).advance(log.tree)
    known = [*log.tree.path(match.tip)[log.tree.depths[tip] :]] if match.index else []
    arrival = _new_entries(Arrival(match, batch, is_reply=True), log, reading, None)
    return [*known, *(entry.number for entry in arrival.entries)]


def _new_entries(
    arrival: Arrival, log: Log, reading: Reading, branching: Branching | None, at: float | None = None
) -> Arrival:
    """`branching` is None for items that are added to the stored history."""
    match, batch, request, tree = arrival.match, arrival.batch, arrival.match.request, log.tree
    digests: list[bytes] = []
    headers: list[Header] = []
    for index in range(match.index, len(request.items)):
        item, digest = match.read(index)
        entry = _entry(item, arrival, index, log, reading)
        entry, header = _unless_forgotten(entry, digest, log, request.wire, reading.forgotten)
        blobs = items.pack(entry, digest, request.wire)
        entry.size, entry.unusual = sum(map(len, blobs.values())), jsonio.is_unusual(blobs[digest])
        entry.number = len(tree) + len(digests) + 1
        if entry.size > MAX_ITEM_BYTES:
            raise InvalidRequestError(
                f"{request.where(index)} is {entry.size:,} bytes; the limit is {MAX_ITEM_BYTES:,}"
            )
        batch.blobs |= blobs
        arrival.entries.append(entry)
        digests.append(digest)
        headers.append(header)
    parent, role, step, turns = match.tip, tree.role(match.tip), tree.steps[match.tip], tree.turn_count
    for entry, digest, header in zip(arrival.entries, digests, headers, strict=True):
        entry.weigh(reading.count)
        forks = parent == match.tip and tree.has_children(parent)
        # Turns are numbered across branches, so that their step files never share a name.
        if forks or (entry.role == "model" and not (entry.joins and role == "model")):
            step = turns = turns + 1
        header = header._replace(step=step, reply=arrival.is_reply, added=branching is None and not arrival.is_reply)
        if forks and not parent and request.opens_apart:  # The same work goes on, without its opening.
            header = header._replace(pinned=tree.pins[log.head])
        elif forks and branching:
            header = _at_fork(header, log, arrival, digests, may_inherit=branching is Branching.INHERITS)
        batch.add("entry", parent, encode_header(header), digest, at)
        parent, role, entry.step = entry.number, entry.role, step
    return arrival


def _entry(item: jsonio.Json, arrival: Arrival, index: int, log: Log, reading: Reading) -> Entry:
    wire, where = arrival.match.request.wire, arrival.match.request.where(index)
    entry = wire.parse(item, where)
    observes = entry.role == "user" and is_result(entry, _last_entry(arrival, log), reading.policy)
    if reading.redact:
        entry = wire.parse(redact_item(item, reading.redact, wire), where)
    return items.as_observation(entry) if observes else entry


def _unless_forgotten(
    entry: Entry, digest: bytes, log: Log, wire: Wire, elsewhere: frozenset[str]
) -> tuple[Entry, Header]:
    """The entry to store and the start of its header. Erased text that comes again, in any spelling, stays erased."""
    erased, gist = log.tree.erased, ""
    if same := next((number for number in erased if log.tree.digest(number) == digest), 0):
        entry, gist = next(log.entries([same], media=True)), erased[same][1]
    elif (forgotten := log.forgotten | elsewhere) and not forgotten.isdisjoint((digest.hex(), said := gist_of(entry))):
        entry, gist = items.unpack([without_anything(entry, wire)], {}, wire.name, entry.role), said
        entry.erased = True
    left = wire.identity(entry.item).hex() if entry.erased else ""
    return entry, Header(entry.role, wire.name, entry.from_user, 0, erased=left, gist=gist)


def _last_entry(arrival: Arrival, log: Log) -> Entry | None:
    """The entry that the next one follows. It is read from the store only if it is the model's."""
    if arrival.entries:
        return arrival.entries[-1]
    return next(log.entries([arrival.tip])) if log.tree.role(arrival.tip) == "model" else None


def _at_fork(header: Header, log: Log, arrival: Arrival, digests: list[bytes], *, may_inherit: bool) -> Header:
    """Tell an edit, which keeps pins and state, from a rewind, which does not, and from a replaced history."""
    tree, head, parent = log.tree, log.head, arrival.match.tip
    if not head or not tree.descends(head, parent):
        return header
    line = tree.path(head)[tree.depths[parent] :]
    old = [tree.digest(number) for number in line]
    ending = old[1:][-3:]
    if len(ending) > 1 and digests[len(old) - len(ending) : len(old)] == ending:
        return header._replace(pinned=tree.pins[head])
    if len(old) > 1 and digests[1:2] == old[1:2] and tree.role(line[1]) == "model":
        return header
    had_work = tree.has_model_turn(head)
    if may_inherit and had_work and not tree.has_model_turn(parent):
        if carries_on(arrival.match, log):
            return header._replace(inherits=head, pinned=tree.pins[head])
        if not (parent and header.role == "model"):  # A new first reply is only a retry.
            arrival.warnings.append(_UNRELATED)
    return header if had_work else header._replace(pinned=tree.pins[head])


def _is_reply(match: Match) -> bool:
    request, index = match.request, match.index
    is_assistant = field_of(request.items[index], "role") == request.wire.model_role
    return is_assistant or request.wire.parse(request.item(index), request.where(index)).role == "model"


def _fed_back(match: Match, log: Log, batch: Batch) -> Match | None:
    """The match that results from reading a fitted request at the start as the history that it stood for."""
    request, tree, step = match.request, log.tree, log.step_at(log.head)
    if request.uses_stored or match.index == len(request.items) or not (log.aliases or (step and step.altered)):
        return None
    if not tree.has_children(match.tip) and (tree.replies[match.tip] or _is_reply(match)):
        return None
    first = len(request.leading)
    digests = [match.identify(index) for index in range(first, len(request.items))]
    aliases = dict(log.aliases)
    if step and step.altered:
        wire = request.wire
        sent = [wire.identity(wire.unmark(each.item)[0]) for each in sent_at(log, step).rendered]
        aliases[len(sent), digest_of(b"".join(sent))] = step.tip
    for length in sorted(
        {length for length, _ in aliases if match.index - first < length <= len(digests)}, reverse=True
    ):
        key = digest_of(b"".join(digests[:length]))
        if tip := aliases.get((length, key)):
            if (length, key) not in log.aliases:
                batch.add("alias", tip, [length, key.hex()])
            return Match(request, tip, first + length, first + length).advance(tree)
    return None
