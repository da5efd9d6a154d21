"""Answers the model's calls to our tools within one model call, and keeps those calls from the caller."""

import contextlib
import time
from typing import Any, NamedTuple

from backscroll import jsonio
from backscroll.core.entries import Part
from backscroll.core.text import leaves
from backscroll.engine.call import toolbox
from backscroll.engine.call.attempt import Attempt
from backscroll.engine.call.own_tools import Use, has_client_tools
from backscroll.engine.call.replies import UNREADABLE, Reply
from backscroll.errors import NoAnswerError, StoreError
from backscroll.jsonio import Json
from backscroll.log.hidden import Hidden, add_hidden
from backscroll.log.log import Batch
from backscroll.log.redaction import redact_item
from backscroll.telemetry.events import warning
from backscroll.wire.framing import END

# One call's lookups end after this many rounds, or this long after the first.
MOST_ROUNDS, MOST_SECONDS = 6, 120
_LAST = "\n[That was the last lookup for this turn. Go on with what you have.]"
_NO_MORE = "Error: there are no more lookups in this turn. Answer with what you have."
# How the formats say that the model chose to stop. Any other reason, such as a filter, is for the caller to see.
_CHOSE_TO_STOP = ("stop", "STOP", "end_turn", "completed")


class _Turn(NamedTuple):
    """What a whole response says."""

    items: list[Json]
    calls: list[Part]
    ours: list[Part]  # Those of the calls that are to our tools.
    is_cut: bool
    has_content: bool  # Words or anything else for the caller, calls aside.


class Lookups:
    def __init__(self, first: Attempt) -> None:
        self._first, self._wire, self._names = first, first.request.wire, first.our_tools
        # Words before a lookup would spoil a reply that must be one JSON value, so such a stream is held to its end.
        self.is_one_value = first.offers_tools and self._wire.wants_json(first.request.fields)
        self._hidden: list[Json] = []
        self._spoken: Json | None = None  # The last hidden reply with words.
        self._carried: Json = {}  # Fields that earlier replies ask later requests to have.
        self._rounds = 0
        self._deadline: float | None = None
        self._is_spent = self._has_shown_more = False
        self._filter, self._seen = self._wire.call_filter(self._names), self._wire.assembly()
        self._streams, self._end = False, list[Any]()

    def _turn_in(self, response: Any) -> _Turn | None:
        try:
            items, stop = self._wire.read_reply(response)
            parts = [part for item in items for part in self._wire.parse(item, "the reply").parts]
        except UNREADABLE:  # A blocked prompt has no reply, and some servers give a call no id.
            return None
        calls = [part for part in parts if part.kind == "call" and not part.hosted]
        others = [part for part in parts if part.kind not in ("call", "thinking", "reasoning")]
        has_content = any(part.kind != "text" or part.text.strip() for part in others)
        return _Turn(items, calls, [call for call in calls if call.name in self._names], stop == "cut", has_content)

    # What the caller sees. These do no I/O.

    def shown(self, response: Any) -> Any:
        """A model may answer beside its call, as when it keeps a fact, and then have nothing to add."""
        turn = self._turn_in(response)
        if turn and self._spoken and not (self._streams or turn.has_content) and turn.calls == turn.ours:
            own = {key: response[key] for key in ("id", "usage", "usageMetadata") if key in response}
            return self._wire.without_calls(self._spoken, self._names) | own
        return self._wire.without_calls(response, self._names) if turn and turn.ours else response

    def edit(self, event: Any) -> list[Any]:
        self._streams = True
        if event is END:
            self._end = [END]
            return []
        events = [event]
        with contextlib.suppress(*UNREADABLE):  # The caller gets an event that we cannot read as it came.
            events = self._filter.edit(event) if event else events
            for each in filter(None, events):
                self._seen.add(each)
        return events

    def ending(self) -> list[Any]:
        return [*self._filter.end(), *self._end]

    def next_reply(self, *, has_shown: bool) -> None:
        """With `has_shown`, the caller has part of a hidden round, which the next reply follows in the same stream."""
        self._has_shown_more, self._end = has_shown, []
        if has_shown:
            self._filter.next_reply()
        else:
            self._filter, self._seen = self._wire.call_filter(self._names), self._wire.assembly()

    def concern(self, reply: Reply) -> bool:
        """Whether a reply calls our tools, or follows one that did. The caller must see one that broke off."""
        turn = self._turn_in(reply.whole)
        return turn is not None and bool(self._rounds or turn.ours)

    # Running the tools.

    def answer(self, reply: Reply) -> Attempt | None:
        """Run our tools. It returns the next attempt, or None if the caller is to have this reply."""
        wire, response, attempt, turn = self._wire, reply.response, reply.attempt, self._turn_in(reply.response)
        assert turn
        if turn.ours and turn.ours == turn.calls and not (turn.is_cut or (attempt.is_retold and turn.has_content)):
            use = self._use_after(attempt)
            reply.keep(results := self._results(attempt, turn.ours, asks_again=True), is_hidden=True)
            self._hidden += self._redacted([*turn.items, *results])
            self._spoken = response if turn.has_content and not self.is_one_value else self._spoken
            self._carried |= wire.carried_over(response)
            return self._ask_again(attempt, use)
        is_empty = not (turn.calls or turn.has_content or turn.is_cut or self._spoken)
        if is_empty and any(value in _CHOSE_TO_STOP for _, value in leaves(response)):
            reply.keep(is_hidden=True)
            return self._ask_again(attempt, Use.RETOLD)

        is_mixed = turn.ours and turn.ours != turn.calls and not turn.is_cut
        results = self._results(attempt, turn.ours, asks_again=False) if is_mixed else []
        seen = self._as_seen(response)
        reply.keep(results, shown_id=seen.get("id", ""))
        hidden = Hidden(self._hidden, None)
        if is_mixed:
            hidden = Hidden(self._hidden, self._redacted([*turn.items, *results]), self._places(turn.calls, results))
        elif self._has_shown_more:
            hidden = Hidden(self._hidden, self._redacted(wire.read_reply(self.shown(response)).items))
        # A history that is stored here has all of it already.
        if any(hidden) and not self._first.request.uses_stored:
            self._keep(wire.read_reply(seen).items, hidden)
        return None

    def _use_after(self, last: Attempt) -> Use:
        """A model that is told to stop and goes on is given less choice each time, so that it ends with an answer."""
        if not last.offers_tools or (last.offer and last.offer.use is Use.FORBIDDEN):
            return Use.RETOLD
        if self._is_spent:
            return Use.WITHHELD if has_client_tools(last.request) else Use.FORBIDDEN
        return Use.FREE

    def _ask_again(self, last: Attempt, use: Use) -> Attempt:
        if last.is_retold:
            raise NoAnswerError(
                f"{last.request.model} gave no answer after its lookups, even when asked without our tools. Ask again,"
                " use another model, or turn lookups off with recall=False or --no-recall"
            )
        return self._first.continued(self._hidden, self._carried, use)

    def _places(self, calls: list[Part], results: list[Json]) -> list[int]:
        """Where each result is an item of its own, some models can tell them apart only by their order."""
        are_items = len(self._wire.result_items(results * 2)) > 1
        ours = [at for at, call in enumerate(calls) if call.name in self._names]
        return [at - number for number, at in enumerate(ours)] if are_items else []

    def _as_seen(self, response: Json) -> Json:
        """The response that the caller has, now that it is to get no more."""
        if not self._streams:
            return dict(self.shown(response))
        for event in self._filter.end():
            self._seen.add(event)
        return self._seen.response()

    def _results(self, attempt: Attempt, calls: list[Part], *, asks_again: bool) -> list[Json]:
        wire, position, results = self._wire, attempt.position, list[Json]()
        self._deadline = self._deadline or time.monotonic() + MOST_SECONDS
        self._rounds += 1
        is_refused = self._is_spent and asks_again
        for call in calls:
            text, media = _NO_MORE, tuple[Json, ...]()
            if not (is_refused or (time.monotonic() > self._deadline and results)):
                text, media = toolbox.run_tool(position, self._names[call.name], call.text, wire.name)
            self._is_spent = self._rounds >= MOST_ROUNDS or time.monotonic() > self._deadline
            remark = _LAST if self._is_spent and asks_again and text is not _NO_MORE else ""
            results.append(wire.result(call.call_id or "", text + remark, media, name=call.name))
        event = {"type": "hidden_round", "tools": [call.name for call in calls], "asked_again": asks_again}
        position.session.journal.report(attempt.measure.tip if attempt.measure else 0, event)
        return wire.result_items(results)

    def _redacted(self, items: list[Json]) -> list[Json]:
        """Later requests get these items from the store, so the next one must have them as they are stored."""
        redact, copies = self._first.position.session.config.redact, jsonio.plain(items, "the reply")
        return [redact_item(item, redact, self._wire) if redact else item for item in copies]

    def _keep(self, seen: list[Json], hidden: Hidden) -> None:
        """Record what the caller's history will lack, by the reply that it got."""
        first = self._first
        journal, tip = first.position.session.journal, first.measure.tip if first.measure else 0

        def add(batch: Batch) -> None:
            if 0 < tip <= len(journal.log.tree):  # Otherwise the step was not recorded, or has been deleted since.
                # Something that a lookup quoted may have been erased while the model was answering.
                rounds, whole = (journal.log.without_erased(each or (), self._wire) for each in hidden[:2])
                add_hidden(batch, tip, first.request, seen, Hidden(rounds, whole or None, hidden.places))

        try:
            journal.write(add)
        except StoreError as error:
            journal.emit(warning("store.failed", f"later requests will lack this turn's lookups: {error}"))
