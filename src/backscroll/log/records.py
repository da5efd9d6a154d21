"""The stored form of each kind of record.

    entry    An item of the history.
    step     A request that was sent.
    view     A step's decisions; see log/views.py.
    usage    What the provider reported for a step.
    limit    What a refusal taught.
    board    The pins and the state.
    head     Where the history now ends.
    summary  A model's summary of some entries.
    hidden   Rounds that the client never saw.
    alias    A fitted request that came back as a history.
    mirror   A folder that holds step files.
    event    An event, for reports.
    undo     Retries that failed, so that the next step goes on from the step that it names.
    response The id that a provider gave a reply. Its digest is a hash of that id, and names no blob.
    erasure  Text was erased from earlier records, which is the only way in which they ever change.

Stored keys and positions are spelled out here, so that renaming a field elsewhere cannot change the format. A reader
ignores keys and trailing values that it does not know. So a new field
needs a default, and in a record that is stored as a list it goes last.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from backscroll import jsonio
from backscroll.core.view import Pinned
from backscroll.jsonio import Json
from backscroll.store.base import Record
from backscroll.tokens.calibration import Calibration
from backscroll.wire.identity import Marker
from backscroll.wire.usage import Usage

T = TypeVar("T")


class Header(NamedTuple):
    """What an entry's record says about it. The entry's text is in a blob."""

    role: str
    wire: str
    from_user: bool
    step: int  # See `Entry.step`.
    inherits: int = 0  # The tip of a history that this entry's history replaced.
    pinned: int = 0  # The record of pins and state to start from, instead of the parent's.
    added: bool = False  # It came from `Conversation.add`, and the history goes on from it.
    erased: str = ""  # If text was erased from it, the identity of what is left. Its digest stays the original's.
    reply: bool = False  # It was stored as it came from the model, before any request held it; see log/tree.py.
    gist: str = ""  # If it was forgotten, what it is known by when it comes again; see log/stand_ins.py.


class Step(NamedTuple):
    """One request that was sent. With the log, it is enough to render that request again.

    `window`, `budget`, `used` and `trigger` are in the provider's tokens, and the other counts in the counter's.
    """

    seq: int
    tip: int
    time: float
    preamble_blob: bytes
    wire: str
    model: str
    options_blob: str
    preamble: str  # The identity of the system prompt and tools.
    view: int  # The record of the view, or 0 while nothing is decided.
    markers: Sequence[Any]
    placed_breakpoints: bool
    altered: bool
    window: int
    budget: int
    used: int
    counted: int
    system: int
    tools: int
    charter: int
    record: int
    history: int  # The whole branch, as it would have been sent without management.
    trigger: int = 0
    thresholds: Sequence[float] = (0.7, 0.9, 0.95)  # The policy's warning, error and critical shares.
    rendering: int = 1  # The version of the rendering rules that made the request; see wire.render.
    cache_ttl: str = "5m"  # Of the breakpoints that we placed.
    tools_left_out: int = 0  # The tokens of the caller's tools that were not sent.
    own_tools: int = 0  # The tokens of our own tools' definitions, which `tools` includes.

    @property
    def marked(self) -> dict[int, list[Marker]]:
        """The caller's cache markers, by entry number."""
        found: dict[int, list[Marker]] = {}
        for number, path, key, value, *_ in self.markers:
            found.setdefault(number, []).append(Marker(tuple(path), key, value))
        return found


class Report(NamedTuple):
    """The provider's usage for a step, and the calibration that followed."""

    step: int
    model: str
    usage: Usage | None  # None if only an overflow was seen.
    calibration: Calibration
    charges: Mapping[tuple[int, int], int] = {}  # By `PartRef.key`; see `tokens/hidden.py`.


class SummaryNote(NamedTuple):
    """What a summary's record says about it. The record's anchor is the last entry that it covers."""

    first: int
    model: str
    input_tokens: int
    output_tokens: int


# The attribute that each position of a stored list holds.
_POSITIONS: dict[Any, list[str]] = {
    kind: names.split()
    for kind, names in {
        Header: "role wire from_user step inherits pinned added erased reply gist",
        Step: "wire model options_blob preamble view markers placed_breakpoints altered window budget used counted "
        "system tools charter record history trigger thresholds rendering cache_ttl tools_left_out "
        "own_tools",
        SummaryNote: "first model input_tokens output_tokens",
        Usage: "input cached written output written_long request full shadow",
        Calibration: "scale counted reported epoch media counted_growth reported_growth doubted",
    }.items()
}
# The attribute that each stored key holds.
_PINNED_KEYS = {
    "pins": "pins",
    "seeded": "seeded",
    "shared": "shared",
    "model_notes": "model_notes",
    "state": "state",
    "requests": "requests",
    "requester": "requester",
    "focus": "focus",
    "profile": "profile",
}


def to_list(value: Any) -> list[Any]:
    return [getattr(value, name) for name in _POSITIONS[type(value)]]


def from_list(kind: Callable[..., T], stored: Iterable[Any], **others: Any) -> T:
    return kind(**dict(zip(_POSITIONS[kind], stored, strict=False)), **others)


def encode_header(header: Header) -> list[Any]:
    """Every entry has one, so the flags at its end are left out unless they are set."""
    stored = to_list(header)
    while len(stored) > _POSITIONS[Header].index("added") and not stored[-1]:
        stored.pop()
    return stored


def header_of(record: Record) -> Header:
    return from_list(Header, jsonio.loads(record.body))


def step_of(record: Record) -> Step:
    columns = {"seq": record.seq, "tip": record.anchor, "time": record.time, "preamble_blob": record.digest}
    return from_list(Step, jsonio.loads(record.body), **columns)


def summary_note_of(record: Record) -> SummaryNote:
    return from_list(SummaryNote, jsonio.loads(record.body))


def encode_report(report: Report) -> list[Any]:
    usage, charges = to_list(report.usage) if report.usage else [], [[*key, n] for key, n in report.charges.items()]
    return [report.step, report.model, usage, to_list(report.calibration), charges]


def report_of(record: Record) -> Report:
    step, model, usage, calibration, *rest = jsonio.loads(record.body)
    listed = rest[0] if rest and isinstance(rest[0], list) else []
    charges = {(number, at): tokens for number, at, tokens, *_ in listed}
    return Report(step, model, from_list(Usage, usage) if usage else None, from_list(Calibration, calibration), charges)


def encode_pinned(pinned: Pinned) -> Json:
    return {key: getattr(pinned, name) for key, name in _PINNED_KEYS.items()}


def decode_pinned(stored: Json) -> Pinned:
    return Pinned(**_known(stored, _PINNED_KEYS))


def _known(stored: Json, keys: dict[str, str]) -> Json:
    """The stored values that this version knows, by attribute name. Lists become tuples."""
    found = {name: stored[key] for key, name in keys.items() if key in stored}
    return {name: tuple(value) if isinstance(value, list) else value for name, value in found.items()}
