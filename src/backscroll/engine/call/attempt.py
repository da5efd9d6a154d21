"""One try at a model call. Every door sends its requests through this, so there is one decision about retrying."""

import inspect
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from backscroll.core.layout import Slot, layout
from backscroll.engine.call.placeholders import PlaceholderWatch
from backscroll.engine.call.replies import ReplyReader
from backscroll.engine.call.streams import WatchedAsyncStream, WatchedStream, is_stream, raise_if_refused
from backscroll.engine.options import Hints
from backscroll.engine.state import held
from backscroll.engine.state.position import Position
from backscroll.engine.step.learning import Measure, record_usage, retry_after
from backscroll.engine.step.step import Call, take_step
from backscroll.errors import BackscrollError, CannotFitError, StoreError
from backscroll.jsonio import Json
from backscroll.log.ingest import Branching
from backscroll.wire.base import Rendered, Wire
from backscroll.wire.refusals import classify
from backscroll.wire.request import Request, read_request
from backscroll.wire.usage import Usage

UsageOf = Callable[[Any], Usage | None]


def usage_in(wire: Wire, response: Any) -> Usage | None:
    return wire.read_usage(wire.usage_fields(_body_of(response)))


def _body_of(response: Any) -> Any:
    """The SDKs' raw responses, and plain HTTP ones, have the provider's answer in their body."""
    http = getattr(response, "http_response", response)
    if getattr(http, "is_closed", False) is True and hasattr(http, "json"):
        try:
            return http.json()
        except (ValueError, RuntimeError):
            return None
    return response


class Attempt:
    """A fitted request. Send its `body`, and then say how that went with `done` or `failed`.

    `run` and `arun` do all of that in a loop. Making an attempt, `done` and `failed` use the store, so async code calls
    them on a thread.
    """

    def __init__(self, position: Position, call: Call) -> None:
        self.position, self._call = position, call
        self._fitted = take_step(position.session, call)
        if self._fitted.step:
            position.move_to(self._fitted.step.tip)

    @classmethod
    def begin(cls, position: Position, request: Any, hints: Hints) -> "Attempt":
        """Read a request and fit it. One that brings no history uses the stored one."""
        session = position.session
        if session.journal.closed:
            raise StoreError(f"conversation {session.name!r} is closed")
        if not isinstance(request, Request):
            forced = hints.wire or session.config.settings.wire
            if on_stored := held.request_on_stored(position, request, forced):
                with session.journal.reading() as log:
                    return cls(position, Call(on_stored, hints, position.branching, end=position.end_to_answer(log)))
            request = read_request(request, forced, session.log.wire, hints.model)
        return cls(position, Call(request, hints, position.branching))

    @property
    def body(self) -> Json:
        """The request to send. Items that needed no change are the caller's own objects."""
        return self._call.request.wire.for_caller(self._fitted.body)

    def done(self, usage: Usage | None) -> None:
        """The provider answered. Its usage, if it gave any, corrects the count for later steps."""
        session = self.position.session
        if measure := self.measure:
            usage = usage if usage and usage.input else None  # Frameworks report zeros for a provider that gave none.
            session.monitor.spans.answered(measure.step, usage[:4] if usage else ())
            if usage:
                record_usage(session.journal, measure, usage)

    def failed(self, error: Any) -> "Attempt | None":
        """A smaller attempt if `error` is a refusal that leaving something out can cure, and otherwise None."""
        session, measure, cause = self.position.session, self.measure, _exception(error)
        if measure is None:
            return None
        session.monitor.spans.answered(measure.step, error=type(cause).__name__ if cause else "_OTHER")
        if isinstance(error, BackscrollError) or (refusal := classify(error, measure.used)) is None:
            return None
        try:
            retry = retry_after(refusal, measure, self._call.retry, session.log)
            if retry is None:
                return None
            kind = "thinking.stripped" if refusal.cause == "thinking" else "overflow"
            event = {"type": kind, "cause": refusal.cause, "attempt": retry.number, "limit": refusal.limit}
            session.monitor.trouble(measure.tip, event)
            return Attempt(self.position, self._call._replace(retry=retry))
        except CannotFitError as failure:
            raise failure from cause

    def run(self, send: Callable[["Attempt"], Any], usage_of: UsageOf | None = None) -> Any:
        """Call `send` with this attempt, and with smaller ones after an overflow, and return its response."""
        attempt, wire = self, self.request.wire
        while True:
            try:
                response = send(attempt)
                if is_stream(response):
                    return WatchedStream(wire, response, attempt.done, attempt.reader()).open()
                raise_if_refused(wire, response)
            except Exception as error:
                if (smaller := attempt.failed(error)) is None:
                    raise
                attempt = smaller
            else:
                attempt._answered(response, usage_of)
                return response

    async def arun(self, send: Callable[["Attempt"], Any], usage_of: UsageOf | None = None) -> Any:
        """As `run`, for a `send` that may be async. The store is never used on the event loop."""
        import asyncio  # It is slow to import, and loaded already wherever this runs.

        attempt, wire = self, self.request.wire
        while True:
            try:
                response = send(attempt)
                response = await response if inspect.isawaitable(response) else response
                if isinstance(response, AsyncIterator):
                    return await WatchedAsyncStream(wire, response, attempt.done, attempt.reader()).open()
                raise_if_refused(wire, response)
            except Exception as error:
                if (smaller := await asyncio.to_thread(attempt.failed, error)) is None:
                    raise
                attempt = smaller
            else:
                await asyncio.to_thread(attempt._answered, response, usage_of)
                return response

    def continued(self, items: Sequence[Json]) -> "Attempt":
        """The attempt for the same request with more items at its end, or with what the stored history has gained."""
        request, position = self.request, self.position
        call = self._call._replace(
            request=replace(request, items=[*request.items, *items], as_string=False), retry=None
        )
        if request.uses_stored:
            call = call._replace(end=position.added)
        if call.branching is Branching.NEVER:  # Another try at this very request may have gone a different way.
            call = call._replace(branching=Branching.STARTS_AFRESH)
        return Attempt(position, call)

    def placeholders(self) -> PlaceholderWatch:
        """For a door that reads the reply itself: it warns of a placeholder that the model copied into a call."""
        return PlaceholderWatch(self.request.wire, self.position.session.journal, is_needed=not self.is_unchanged)

    def reader(self) -> ReplyReader:
        """What must see this attempt's reply before the caller does."""
        return ReplyReader(self.position, self.request.wire, self.placeholders(), keeps=self.request.uses_stored)

    def _answered(self, response: Any, usage_of: UsageOf | None) -> None:
        body = _body_of(response)
        self.done(usage_of(response) if usage_of else usage_in(self.request.wire, body))
        self.reader().whole(body)

    # The rest describes the attempt, for doors that carry it over to a framework's own objects.

    @property
    def conversation_id(self) -> str:
        return self.position.session.name

    @property
    def owner(self) -> str | None:
        return self.position.session.log.owner

    @property
    def request(self) -> Request:
        """The request as the caller gave it."""
        return self._call.request

    @property
    def measure(self) -> Measure | None:
        """What was counted, or None if the provider holds the history."""
        return self._fitted.measure

    @property
    def is_unchanged(self) -> bool:
        """Whether the step was recorded and sends the caller's history whole."""
        return self._fitted.step is not None and not self._fitted.step.altered

    @property
    def cache_ttl(self) -> str:
        """The lifetime that our cache breakpoints ask for."""
        return self._fitted.outgoing.draft.limits.policy.cache_ttl if self._fitted.outgoing else "5m"

    @property
    def placed_breakpoints(self) -> bool:
        """Whether the request had no cache breakpoints of its own, so that the body has ours."""
        return self._fitted.outgoing is not None and self._fitted.outgoing.places_breakpoints

    @property
    def leading(self) -> int:
        """How many of the caller's items open the body as they are. `rendered` describes the rest."""
        return len(self._fitted.outgoing.request.leading) if self._fitted.outgoing else 0

    @property
    def rendered(self) -> list[Rendered]:
        """One for each item of the body after the leading ones."""
        return self._fitted.rendered

    def slots(self) -> list[Slot]:
        """What is sent, before the format merges neighbouring items."""
        outgoing = self._fitted.outgoing
        return layout(outgoing.draft, outgoing.rendering) if outgoing else []

    def index_of(self, entry_number: int) -> int | None:
        """Where a sent entry stands in the caller's request, or None if only the log still has it."""
        return self._fitted.outgoing.indexes.get(entry_number) if self._fitted.outgoing else None


async def begin_on_thread(begin: Callable[[Any, Hints], Any], request: Any, hints: Hints) -> Any:
    """Begin an attempt without stalling the event loop.

    The thread outlives a cancelled task, whose caller then goes on to change its history. So it gets its own lists.
    """
    import asyncio

    if isinstance(request, Mapping):
        request = {key: value[:] if isinstance(value, list) else value for key, value in request.items()}
    return await asyncio.to_thread(begin, request, replace(hints, loop=asyncio.get_running_loop()))


def _exception(error: Any) -> BaseException | None:
    return error if isinstance(error, BaseException) else None
