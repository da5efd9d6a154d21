"""Answers the model's calls to our tools within one model call, and keeps those calls from the caller."""

import contextlib
import time
from typing import Any

from backscroll import jsonio
from backscroll.core.entries import Part
from backscroll.engine.call import toolbox
from backscroll.engine.call.attempt import Attempt
from backscroll.engine.call.own_tools import has_client_tools
from backscroll.engine.call.replies import UNREADABLE, Reply
from backscroll.errors import StoreError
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


class Lookups:
    def __init__(self, first: Attempt) -> None:
        self._first, self._wire, self._names = first, first.request.wire, first.our_tools
        # Words before a lookup would spoil a reply that must be one JSON value, so such a stream is held to its end.
        self.is_one_value = self._wire.wants_json(first.request.fields)
        self._hidden: list[Json] = []
        self._spoken: Json | None = None  # The last hidden reply with words, unless those were streamed.
        self._carried: Json = {}  # Fields that earlier replies ask later requests to have.
        self._rounds = self._overruns = 0
        self._deadline: float | None = None
        self._is_spent = self._has_shown_more = False
        self._filter, self._seen = self._wire.call_filter(self._names), self._wire.assembly()
        self._streams, self._end = False, list[Any]()

    # What the caller sees. These do no I/O.

    def shown(self, response: Any) -> Any:
        """A model may answer beside its call, as when it keeps a fact, and then have nothing to add."""
        ours, calls = self._calls_in(response) or ([], None)
        if self._spoken and calls == ours and not self._text_in(response):
            own = {key: response[key] for key in ("id", "usage", "usageMetadata") if key in response}
            return self._wire.without_calls(self._spoken, self._names) | own
        return self._wire.without_calls(response, self._names) if ours else response

    def _text_in(self, response: Json) -> str:
        return self._wire.text_of(self._wire.read_reply(response).items).strip()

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
        calls = self._calls_in(reply.whole)
        return calls is not None and bool(self._rounds or calls[0])

    def _calls_in(self, response: Any) -> tuple[list[Part], list[Part]] | None:
        """A reply's calls to our tools, and all of its calls."""
        try:
            items = self._wire.read_reply(response).items
            calls = [each.part for item in items for each in self._wire.parse(item, "the reply").part_refs("call")]
        except UNREADABLE:  # A blocked prompt has no reply, and some servers give a call no id.
            return None
        return [call for call in calls if call.name in self._names], calls

    # Running the tools.

    def answer(self, reply: Reply) -> Attempt | None:
        """Run our tools. It returns the next attempt, or None if the caller is to have this reply."""
        wire, response, attempt = self._wire, reply.response, reply.attempt
        ours, calls = self._calls_in(response) or ([], [])
        answer, is_mixed = wire.read_reply(response), len(ours) < len(calls)
        runs = bool(ours) and answer.stop != "cut" and (is_mixed or self._overruns < 2)
        results = self._results(attempt, ours, is_mixed=is_mixed) if runs else []
        goes_on = runs and not is_mixed
        seen = {} if goes_on else self._as_seen(response)
        reply.keep(results, is_hidden=goes_on, shown_id=seen.get("id", ""))
        if runs:
            event = {"type": "hidden_round", "tools": [call.name for call in ours], "asked_again": goes_on}
            attempt.position.session.journal.report(attempt.measure.tip if attempt.measure else 0, event)
        if goes_on:
            self._hidden += self._redacted([*answer.items, *results])
            self._spoken = response if not self._streams and self._text_in(response) else self._spoken
            self._carried |= wire.carried_over(response)
            return self._next(attempt)
        hidden = Hidden(self._hidden, None)
        if runs:
            hidden = Hidden(self._hidden, self._redacted([*answer.items, *results]), self._places(calls, results))
        elif self._has_shown_more:
            hidden = Hidden(self._hidden, self._redacted(wire.read_reply(self.shown(response)).items))
        # A history that is stored here has all of it already.
        if any(hidden) and not self._first.request.uses_stored:
            self._keep(wire.read_reply(seen).items, hidden)
        return None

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

    def _next(self, last: Attempt) -> Attempt:
        """A model that is told to stop and goes on is given less choice each time, so that it ends with an answer."""
        tools = last.offer
        if self._overruns == 1:
            tools = None if has_client_tools(last.request) or not tools else tools.forbidden()
        elif self._overruns == 2:  # Some servers take no notice of `tool_choice`, and models imitate earlier calls.
            tools, self._hidden = None, []
        return self._first.continued(self._hidden, self._carried, tools)

    def _results(self, attempt: Attempt, calls: list[Part], *, is_mixed: bool) -> list[Json]:
        wire, position, results = self._wire, attempt.position, list[Json]()
        self._deadline = self._deadline or time.monotonic() + MOST_SECONDS
        self._rounds, self._overruns = self._rounds + 1, self._overruns + self._is_spent
        is_refused = self._is_spent and not is_mixed
        for call in calls:
            text, media = _NO_MORE, tuple[Json, ...]()
            if not (is_refused or (time.monotonic() > self._deadline and results)):
                text, media = toolbox.run_tool(position, self._names[call.name], call.text, wire.name)
            self._is_spent = self._rounds >= MOST_ROUNDS or time.monotonic() > self._deadline
            remark = _LAST if self._is_spent and not is_mixed and text is not _NO_MORE else ""
            results.append(wire.result(call.call_id or "", text + remark, media, name=call.name))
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
