"""A view is the set of decisions that turns the whole history into one request. Each step stores its own.

The named tuples here are stored as lists, so a new field needs a default and goes last; see `log/views.py`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple


class Edit(NamedTuple):
    """The text that is sent in place of a part."""

    text: str
    tokens: int
    why: str  # "preview", "stub", "media" or "squeeze"


class Note(NamedTuple):
    """A message of ours that follows an entry, and tells the model of new pins or state or quotes older text."""

    after: int
    text: str
    tokens: int
    recalled: tuple[str, ...] = ()  # The references of the passages that it brings back.


class Section(NamedTuple):
    """One message of the front, which stands at the start of a request in place of the rounds that have left."""

    kind: str  # "charter" for the pins and the user's earlier messages, or "record" for the earlier work.
    text: str
    tokens: int


class Candidate(NamedTuple):
    """A sentence, a few lines or a few fields, which the story keeps or drops as one."""

    at: int  # Its place in its source. At 0 is the head, which says who spoke or what was called.
    kind: str  # See `core/record/scoring.py`.
    text: str
    under: int = -1  # The place of the candidate that it stands under, such as its heading or its signature.


class Source(NamedTuple):
    """A message or a call that the story can tell of, with those of its candidates that are still in the running."""

    number: int  # The entry that it ends in.
    ref: str
    round: int  # How many turns the model had taken by then.
    candidates: tuple[Candidate, ...]
    length: int  # How many candidates it had at first.
    chars: int  # And how long they were together.
    day: str = ""
    tool: str = ""
    subject: str = ""  # What a later step could supersede: a file, a to-do list, or "#" and a hash of the call.
    failed: bool = False
    newer: str = ""  # The reference of the last later step on its subject.


class Story(NamedTuple):
    """What the next compaction needs to know of the folded entries. Its size is bounded, however long the history."""

    sources: tuple[Source, ...] = ()
    told: int = 0  # Entries up to this one have been read for it.
    rounds: int = 0
    calls: tuple[tuple[str, int], ...] = ()  # Each tool, with how often it was called.
    fetched: tuple[int, ...] = ()  # Hashes of the latest calls with their results, to tell when one is fetched again.
    names: tuple[tuple[str, float], ...] = ()  # Identifiers, each with how much it was used.


class Quote(NamedTuple):
    """Text from a folded entry that the charter can show: the user's words, or an agent program's instructions."""

    number: int
    voice: str  # See `core/charter/voices/spans.py`.
    text: str
    source: str = ""
    remark: str = ""  # What its label says of an agent program's text that came with it.
    shortened: bool = False
    speaker: str = ""
    time: float = 0


class Said(NamedTuple):
    """The best candidates for the charter. Their size is bounded, so no compaction reads all of the user's messages."""

    quotes: tuple[Quote, ...] = ()
    heard: int = 0  # Entries up to this one have been read for it.
    capacity: int = 0  # The `Limits.charter_capacity` that they were chosen for.
    left_out: tuple[int, ...] = ()  # The first and the last few of the user's messages that are not among them.
    left_out_count: int = 0


class Loading(NamedTuple):
    """A search whose tools are loaded where its answer stands, in the provider's own way."""

    number: int  # The entry that holds the answer.
    call_id: str
    names: tuple[str, ...]


class Offer(NamedTuple):
    """The tools that a request sends, when it does not send all; see `core/tools/loading.py`."""

    shelf: str  # The identity of the tools that it was made from.
    search: str  # The name of the tool that loads the others.
    catalogue: str  # What is added to that tool's description.
    tokens: int  # Of the catalogue.
    always: tuple[str, ...]  # Tools that are never left out.
    names: tuple[str, ...]  # The others that the model can call.
    defers: bool = False  # The provider can load a tool in the middle of the history.
    loadings: tuple[Loading, ...] = ()

    @property
    def in_front(self) -> tuple[str, ...]:
        """Those of `names` that the model reads before the history, and not where a search loaded them."""
        later = {name for each in self.loadings for name in each.names}
        return tuple(name for name in self.names if name not in later)


@dataclass(frozen=True, slots=True)
class View:
    """Which entries have left the request, which parts are shortened, and what we add.

    Entries are named by number. Numbers grow along a branch, so one number can mark an entry and all before it.
    """

    folded: int = 0  # Entries up to this one have left the request.
    front: tuple[Section, ...] = ()
    standing: tuple[int, ...] = ()  # Folded entries that are still sent.
    quoted: tuple[int, ...] = ()  # Folded entries whose words are in the charter.
    mentioned: tuple[int, ...] = ()  # Entries that the record shows something of.
    edits: Mapping[tuple[int, int], Edit] = field(default_factory=dict)  # By `PartRef.key`.
    notes: tuple[Note, ...] = ()
    story: Story = Story()  # noqa: RUF009
    said: Said = Said()  # noqa: RUF009
    tools: Offer | None = None

    thinking_stale: int = 0  # Entries up to this one are sent without signed thinking.
    thinking_carried: int = 0  # A folded entry whose thinking still opens the model's turn.
    thinking_unbound: bool = False  # Stale thinking was kept, so the provider is asked to drop it.

    recall: str = ""  # The way to read originals that the stubs describe.
    pinned: int = 0  # The version of the pins and state that the model has seen.
    requests_met: int = 0  # How many requests to compact have been carried out.
    compactions: int = 0
    settled: int = 0  # Tokens right after the last compaction.

    @property
    def alters(self) -> bool:
        """Whether the request differs from the one that the caller gave."""
        return bool(self.front or self.edits or self.notes or self.thinking_stale or self.tools)


@dataclass(frozen=True, slots=True)
class Pinned:
    """The pins, the model's notes and the state. They are kept beside the history, and are never compacted."""

    pins: tuple[str, ...] = ()
    seeded: tuple[str, ...] = ()  # Pins from the options that were applied once, so that unpinning lasts.
    shared: tuple[str, ...] = ()  # Pins that came from the owner or a parent, and that go when they unpin them.
    model_notes: tuple[str, ...] = ()
    state: Mapping[str, Any] = field(default_factory=dict)
    requests: int = 0  # How often a compaction was asked for.
    requester: str = ""
    focus: str = ""
    profile: tuple[Sequence[str], ...] = ()  # The owner's profile: each line's topic, quotation, reference and day.

    def with_given(self, given: Sequence[str]) -> "Pinned":
        """With the pins from the options that were not applied before."""
        if not (new := [pin for pin in given if pin not in self.seeded]):
            return self
        return replace(self, pins=tuple(dict.fromkeys((*self.pins, *new))), seeded=(*self.seeded, *new))

    def with_shared(self, shared: Sequence[str]) -> "Pinned":
        """With the pins that the owner and the parent have now. One that was unpinned here stays out."""
        new = [pin for pin in dict.fromkeys(shared) if pin not in self.shared and pin not in self.pins]
        if not (gone := {*self.shared} - {*shared}) and not new:
            return self
        pins, known = ((*(pin for pin in each if pin not in gone), *new) for each in (self.pins, self.shared))
        return replace(self, pins=pins, shared=known)


class Summary(NamedTuple):
    """A model's account of a fixed span of one branch."""

    number: int
    first: int
    last: int
    text: str

    @property
    def ref(self) -> str:
        return f"s{self.number}"
