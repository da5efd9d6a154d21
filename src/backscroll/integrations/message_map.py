"""Carries one run's messages to the engine as wire items, and its decisions back onto the framework's own objects."""

import itertools
import operator
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

from backscroll.core.entries import Entry
from backscroll.core.layout import Inserted, Kept, MissingResult, Slot
from backscroll.engine import Attempt, Conversation, Hints, Said, begin, stored_wire
from backscroll.integrations.adapter import NO_MESSAGES
from backscroll.integrations.neutral import Call, Edits, NeutralMessage, Role, preamble_of
from backscroll.jsonio import Json
from backscroll.wire import WIRES
from backscroll.wire.anthropic import Anthropic
from backscroll.wire.base import Rendered
from backscroll.wire.chat import Chat
from backscroll.wire.messages import MessagesWire

# How many of the newest messages are checked for content that was replaced in place.
_WATCHED = 256
_ROLES: dict[str, Role] = {"system": "system", "model": "assistant"}


class Codec(Protocol):
    """Converts one framework's messages to neutral ones, and back. Each adapter has a module that does this."""

    def split(self, message: Any) -> list[NeutralMessage]: ...

    def edit(self, source: Any, edits: Edits) -> Any:
        """A changed copy, or None if nothing is left of it."""

    def build(self, neutral: NeutralMessage) -> Any:
        """The framework's object for a neutral message that it never had."""


@dataclass(frozen=True)
class CallSetup:
    """What a model call holds beside its history."""

    model: str
    is_anthropic: bool
    hints: Hints
    system: list[NeutralMessage]
    tools: list[Json]
    options: Json = field(default_factory=dict)  # Named as in a request: max_tokens, thinking, cache_control.


class _Converted(NamedTuple):
    message: Any
    neutrals: list[NeutralMessage]
    items: list[Json]
    contents: list[Any]
    start: int  # Where its neutral messages begin among all.

    @property
    def is_current(self) -> bool:
        return all(map(operator.is_, self.contents, _contents(self.neutrals)))


def _contents(neutrals: list[NeutralMessage]) -> list[Any]:
    return [getattr(neutral.source, "content", None) for neutral in neutrals]


class MessageMap:
    """Maps one run's framework messages to the items that the engine reads.

    Each message is converted once, and the engine gets the same items at every step, so a step's cost stays flat.
    """

    def __init__(self, chat: Conversation, codec: Codec) -> None:
        self.chat, self._codec, self._lock = chat, codec, threading.Lock()
        self._wire: MessagesWire | None = None
        self._messages: list[Any] = []
        self._converted: list[_Converted] = []
        self._neutrals: list[NeutralMessage] = []
        self._items: list[Json] = []

    @property
    def is_new(self) -> bool:
        return not self._wire

    def begin(self, messages: Sequence[Any], setup: CallSetup) -> tuple["MappedCall", Attempt]:
        with self._lock:
            wire = self._wire = self._wire or self._choose_wire(setup)
            self._convert(messages, wire)
            neutrals = list(self._neutrals) or [NeutralMessage("system", NO_MESSAGES)]
            items = self._items or [wire.compose(neutrals[0])]
            first = next((at for at, neutral in enumerate(neutrals) if neutral.role != "system"), len(neutrals) - 1)
            fields, leading = preamble_of([*setup.system, *neutrals[:first]], setup.tools, wire)
            options = {key: value for key, value in setup.options.items() if value is not None}
            body = {wire.model_key: setup.model, **options, **fields, wire.key: leading + items[first:]}
        attempt = begin(self.chat, body, replace(setup.hints, wire=wire.name))
        return MappedCall(wire, self._codec, neutrals, first - len(leading)), attempt

    def _choose_wire(self, setup: CallSetup) -> MessagesWire:
        """A conversation keeps its format when the model changes, or its history would look rewritten."""
        if isinstance(stored := WIRES.get(stored_wire(self.chat) or ""), MessagesWire):
            return stored
        return Anthropic() if setup.is_anthropic else Chat()

    def _convert(self, messages: Sequence[Any], wire: MessagesWire) -> None:
        differing = itertools.compress(itertools.count(), map(operator.is_not, messages, self._messages))
        same = next(differing, min(len(messages), len(self._messages)))
        same = next((at for at in range(max(0, same - _WATCHED), same) if not self._converted[at].is_current), same)
        known = {id(each.message): each for each in self._converted[same:] if each.is_current}
        if same < len(self._converted):
            start = self._converted[same].start
            del self._neutrals[start:], self._items[start:], self._converted[same:], self._messages[same:]
        for message in messages[same:]:
            if (converted := known.get(id(message))) is None:
                neutrals = self._codec.split(message)
                converted = _Converted(message, neutrals, [wire.compose(p) for p in neutrals], _contents(neutrals), 0)
            self._converted.append(converted._replace(start=len(self._neutrals)))
            self._messages.append(message)
            self._neutrals += converted.neutrals
            self._items += converted.items


@dataclass(frozen=True)
class MappedCall:
    """One model call's neutral messages, which each of its attempts draws from."""

    wire: MessagesWire
    codec: Codec
    neutrals: list[NeutralMessage]
    shift: int  # From an item's index in the request to its neutral message's.

    def said(self, messages: Sequence[Any]) -> Said:
        """The model's reply, as the next request will have it."""
        neutrals = (neutral for message in messages for neutral in self.codec.split(message))
        return Said([self.wire.compose(neutral) for neutral in neutrals if neutral.role == "assistant"])

    def fitted(self, attempt: Attempt) -> list[NeutralMessage]:
        """What to send. The `source` of an untouched neutral message is the very object that the framework gave."""
        sent = self.neutrals[: attempt.leading + self.shift]
        for each in _slots(self.wire, attempt):
            slot, joined = each.slot, _text_in(self.wire, each.item) if each.pieces else None
            if isinstance(slot, Kept):
                neutral = self._shown(attempt, slot, joined)
            elif isinstance(slot, Inserted):
                neutral = self._built(_said(attempt, each.item, slot))
            else:
                neutral = self._built(_answer(slot._replace(text=joined or slot.text)))
            if neutral.source is not None:
                sent.append(neutral)
        return sent

    def _shown(self, attempt: Attempt, slot: Kept, joined: str | None) -> NeutralMessage:
        """`joined` is the whole text of the message, if some of ours was joined to it."""
        index = attempt.index_of(slot.entry.number)
        neutral = self._built(_recalled(slot.entry)) if index is None else self.neutrals[index + self.shift]
        if not slot.changes and not slot.opens_with and joined is None:
            return neutral
        edits = _edits(slot)
        if joined is not None:
            edits.text = joined
        if slot.opens_with and (opener := attempt.index_of(slot.opens_with.number)) is not None:
            edits.opener = self.neutrals[opener + self.shift].source
        return replace(neutral, source=self.codec.edit(neutral.source, edits))

    def _built(self, neutral: NeutralMessage) -> NeutralMessage:
        return replace(neutral, source=self.codec.build(neutral))


def _slots(wire: MessagesWire, attempt: Attempt) -> Iterator[Rendered]:
    """A format may merge a turn's results into one item, where a framework keeps them apart."""
    results = (slot for slot in attempt.slots() if _is_result(slot))
    sent = attempt.body[wire.key][attempt.leading :]
    for item, rendered in zip(sent, attempt.rendered, strict=True):
        if merged := wire.results_in(item):
            yield from (Rendered(item, slot) for slot in itertools.islice(results, merged))
        elif rendered.pieces and isinstance(rendered.slot, Kept) and not _has_text(rendered.slot.entry):
            yield from rendered.pieces  # A codec can replace a message's text, but cannot give it some.
        else:
            yield Rendered(item, rendered.slot, rendered.pieces)


def _has_text(entry: Entry) -> bool:
    return entry.has("text") or entry.has("result")


def _text_in(wire: MessagesWire, item: Json) -> str:
    return "\n".join(block["text"] for block in wire.blocks(item["content"]) if block["type"] == "text")


def _is_result(slot: Slot) -> bool:
    if not isinstance(slot, Kept):
        return isinstance(slot, MissingResult)
    entry = slot.entry
    return entry.role == "tool" and entry.parts[0].call_id is not None and slot.changes.get(0, "") is not None


def _edits(slot: Kept) -> Edits:
    edits, parts = Edits(), slot.entry.parts
    for at, text in slot.changes.items():
        kind = parts[at].kind
        place = sum(part.kind == kind for part in parts[:at])
        if kind == "thinking":
            edits.strips_thinking = True
        elif text is not None and kind in ("media", "call"):
            (edits.media if kind == "media" else edits.calls)[place] = text
        elif text is not None:
            edits.text = text
    return edits


def _said(attempt: Attempt, item: Json, slot: Inserted) -> NeutralMessage:
    """It carries a breakpoint of the caller's that was folded away, but none that the engine placed."""
    (block,) = attempt.request.wire.blocks(item["content"])
    marker = None if attempt.placed_breakpoints else block.get("cache_control")
    return NeutralMessage(item["role"], block["text"], marker=marker)


def _answer(slot: MissingResult) -> NeutralMessage:
    return NeutralMessage("tool", slot.text, call_id=slot.call.call_id or "", tool_name=slot.call.name, failed=True)


def _recalled(entry: Entry) -> NeutralMessage:
    """An entry that the log holds and the framework no longer does."""
    said = [part for part in entry.parts if part.kind in ("text", "result")]
    call_id = next((part.call_id for part in said if part.call_id), "")
    calls = [Call(part.call_id or "", part.name, part.text) for part in entry.parts if part.kind == "call"]
    role: Role = "tool" if call_id else _ROLES.get(entry.role, "user")
    return NeutralMessage(role, "\n".join(part.text for part in said), calls=calls, call_id=call_id)


def changed_thinking(attempt: Attempt) -> Json | None:
    """The thinking option, if the fitted history needs another than the caller's."""
    thinking: Json | None = attempt.body.get("thinking")
    return thinking if thinking != attempt.request.fields.get("thinking") else None
