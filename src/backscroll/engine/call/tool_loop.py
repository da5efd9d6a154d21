"""Answers the model's calls to our tools and asks it again, until it has a reply for the client.

`ToolLoop` holds the state and does no HTTP. `run` and `arun` drive it with a `send` that takes a fitted body, and that
returns the response as JSON or an iterator over the JSON events of a stream.
"""

import time
from collections.abc import AsyncGenerator, Callable, Generator, Mapping
from typing import Any

from backscroll import jsonio
from backscroll.core.entries import Part
from backscroll.engine.call import toolbox
from backscroll.engine.call.attempt import Attempt
from backscroll.engine.call.own_tools import without_our_tools
from backscroll.engine.call.streams import is_stream
from backscroll.engine.state import held
from backscroll.errors import InvalidRequestError, StoreError
from backscroll.jsonio import Json
from backscroll.log.hidden import Hidden, add_hidden
from backscroll.log.log import Batch
from backscroll.log.redaction import redact_item
from backscroll.telemetry.events import warning

MOST_ROUNDS = 6
# A model often says a few words before it calls a tool. So the start of each reply is held back until it is too long
# to be such a remark, or until the client has waited too long.
_HELD_CHARS, _HELD_SECONDS = 200, 5
_LAST_ROUND = "\n[That was the last lookup for this turn. Go on with what you have.]"

Send = Callable[[Json], Any]


class ToolLoop:
    """One call of the client's, with the hidden rounds that it takes."""

    def __init__(self, first: Attempt, names: Mapping[str, str]) -> None:
        """`names` is what `offer_tools` returned."""
        self._first = self._attempt = first
        self._wire, self._names = first.request.wire, names
        self._hidden: list[Json] = []
        self._rounds = 0
        self._filter = self._wire.call_filter(names)
        self._reply, self._shown = self._wire.assembly(), self._wire.assembly()  # What the model and the client see.
        self._held: list[Json] | None = []  # None once the stream has begun for the client.
        self._has_shown_more = False  # The client has seen part of a hidden round.
        self._deadline = time.monotonic() + _HELD_SECONDS

    def run(self, send: Send) -> Json | Generator[Json, None, None]:
        while not is_stream(response := self._attempt.run(self._sending(send))):
            if (shown := self._after_response(response)) is not None:
                return shown
        return self._events(response, send)

    async def arun(self, send: Send) -> Json | AsyncGenerator[Json, None]:
        import asyncio

        while not is_stream(response := await self._attempt.arun(self._sending(send))):
            if (shown := await asyncio.to_thread(self._after_response, response)) is not None:
                return shown
        return self._aevents(response, send)

    def _events(self, stream: Any, send: Send) -> Generator[Json, None, None]:
        while True:
            with stream:
                for event in stream:
                    yield from self._take(event)
            if (last := self._after_stream()) is not None:
                yield from last
                return
            stream = self._attempt.run(self._sending(send))

    async def _aevents(self, stream: Any, send: Send) -> AsyncGenerator[Json, None]:
        import asyncio

        while True:
            async with stream:
                async for event in stream:
                    for shown in self._take(event):
                        yield shown
            if (last := await asyncio.to_thread(self._after_stream)) is not None:
                for shown in last:
                    yield shown
                return
            stream = await self._attempt.arun(self._sending(send))

    def _sending(self, send: Send) -> Callable[[Attempt], Any]:
        is_last = self._rounds == MOST_ROUNDS
        return lambda attempt: send(
            without_our_tools(self._wire, attempt.body, self._names) if is_last else attempt.body
        )

    def _after_response(self, response: Json) -> Json | None:
        """The response for the client, or None if the model is to be asked again."""
        if not self._is_readable(response):
            return response
        shown = self._wire.without_calls(response, self._names) if self._calls_in(response)[0] else response
        return None if self._goes_on(response, lambda: shown) else shown

    def _take(self, event: Json) -> list[Json]:
        self._reply.add(event)
        events = self._filter.edit(event)
        for each in events:
            self._shown.add(each)
        if self._held is None:
            return events
        self._held += events
        if self._filter.has_calls or time.monotonic() > self._deadline or len(self._shown_text()) > _HELD_CHARS:
            events, self._held = self._held, None
            return events
        return []

    def _shown_text(self) -> str:
        return self._wire.text_of(self._wire.read_reply(self._shown.response()).items)

    def _after_stream(self) -> list[Json] | None:
        """The stream's last events, or None if the model is to be asked again."""
        # A stream that is not whole broke off or ended in an error, which the client must see.
        response = self._reply.response()
        if not (self._reply.is_whole and self._is_readable(response) and self._goes_on(response, self._shown_whole)):
            return [*(self._held or ()), *self._filter.end()]
        self._reply = self._wire.assembly()
        if self._held is None:
            self._has_shown_more = True
            self._filter.next_reply()
        else:
            self._held, self._filter, self._shown = [], self._wire.call_filter(self._names), self._wire.assembly()
        return None

    def _shown_whole(self) -> Json:
        """What the client's stream adds up to, now that it is to end."""
        for each in self._filter.end():
            self._shown.add(each)
        return self._shown.response()

    def _is_readable(self, response: Json) -> bool:
        """A blocked prompt has no reply, and some servers give a call no id. The client gets those as they came."""
        try:
            self._calls_in(response)
        except (LookupError, TypeError, InvalidRequestError):
            return False
        return True

    def _calls_in(self, response: Json) -> tuple[list[Part], bool]:
        """A response's calls to our tools, and whether it has others too."""
        items = self._wire.read_reply(response).items
        calls = [each.part for item in items for each in self._wire.parse(item, "the reply").part_refs("call")]
        ours = [call for call in calls if call.name in self._names]
        return ours, len(ours) < len(calls)

    def _goes_on(self, response: Json, shown: Callable[[], Json]) -> bool:
        """Run our tools, and then either prepare the next attempt or record what the client will lack."""
        wire, first = self._wire, self._first
        answer, (calls, has_others) = wire.read_reply(response), self._calls_in(response)
        whole: list[Json] | None = None
        if calls and answer.stop != "cut" and (has_others or self._rounds < MOST_ROUNDS):
            self._rounds += 1
            remark = _LAST_ROUND if self._rounds == MOST_ROUNDS and not has_others else ""
            results = self._results(calls, remark)
            self._report(calls, asked_again=not has_others)
            whole = self._redacted([*answer.items, *results])
            if first.request.uses_stored:  # The reply is in the history already, and nothing need be hidden there.
                held.add(first.position, results, wire=wire.name, ends_step=True)
                whole = []
            if not has_others:
                self._hidden += whole
                self._attempt = first.continued(self._hidden)
                return True
        elif self._has_shown_more:
            whole = self._redacted(wire.read_reply(wire.without_calls(response, self._names)).items)
        seen = wire.read_reply(shown()).items
        if (self._hidden or whole) and not first.request.uses_stored:
            self._keep(seen, Hidden(self._hidden, whole))
        return False

    def _results(self, calls: list[Part], remark: str) -> list[Json]:
        wire, position, results = self._wire, self._attempt.position, []
        for call in calls:
            text, media = toolbox.run_tool(position, self._names[call.name], call.text, wire.name)
            results.append(wire.result(call.call_id or "", text + remark, media, name=call.name))
        return wire.result_items(results)

    def _report(self, calls: list[Part], *, asked_again: bool) -> None:
        position, tools = self._attempt.position, [call.name for call in calls]
        with position.session.journal.lock:
            tip = position.tip(position.session.log)
        position.session.journal.report(tip, {"type": "hidden_round", "tools": tools, "asked_again": asked_again})

    def _redacted(self, items: list[Json]) -> list[Json]:
        """Later requests get these items from the store, so the next one must have them as they are stored."""
        redact, copies = self._first.position.session.config.redact, jsonio.plain(items, "the reply")
        return [redact_item(item, redact, self._wire) if redact else item for item in copies]

    def _keep(self, shown: list[Json], hidden: Hidden) -> None:
        first = self._first
        journal, tip = first.position.session.journal, first.measure.tip if first.measure else 0

        def add(batch: Batch) -> None:
            if 0 < tip <= len(journal.log.tree):  # Otherwise the step was not recorded, or has been deleted since.
                add_hidden(batch, tip, first.request, shown, hidden)

        try:
            journal.write(add)
        except StoreError as error:
            journal.emit(warning("store.failed", f"later requests will lack this turn's lookups: {error}"))
