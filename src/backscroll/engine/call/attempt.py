"""One try at a model call. Every door sends its requests through this, so there is one decision about retrying."""

import contextlib
import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

from backscroll.core.layout import Slot, layout
from backscroll.core.tools.specs import READ
from backscroll.engine.call.chains import Link, add_link, link_of, named_by
from backscroll.engine.call.own_tools import Offer, Use
from backscroll.engine.call.retelling import retold
from backscroll.engine.options import Hints
from backscroll.engine.state import held
from backscroll.engine.state.position import Position
from backscroll.engine.step.learning import Measure, Retry, record_usage
from backscroll.engine.step.mending import mend, undo
from backscroll.engine.step.step import Call, take_step
from backscroll.errors import BackscrollError, InvalidRequestError, StoreError
from backscroll.jsonio import Json
from backscroll.log.ingest import Branching, Reading, add_reply
from backscroll.log.log import Batch
from backscroll.log.own_tools import own_tools_in
from backscroll.telemetry.events import warning
from backscroll.wire.refusals import classify, rejection_status, status_of, words_of
from backscroll.wire.request import Request, read_request
from backscroll.wire.usage import Usage

# Beside the usual statuses, servers refuse tools with these: a gateway with 404, and llama.cpp with 500.
_MAY_REFUSE_TOOLS = (403, 404, 405, 500, 501)
_NUMBERED = re.compile(r"\b[^\W\d]*\d\w*")  # Such as the id of a request, which differs each time.


class Said(NamedTuple):
    """A reply, as it is stored."""

    items: Sequence[Json]
    results: Sequence[Json] = ()  # Ours, for its calls to our tools.
    id: str = ""  # The response's, if a later request may name it.
    shown_id: str = ""  # The one that the caller saw, if that is another.


class _Suspicion(NamedTuple):
    """Why a try goes without our tools: to see whether they were to blame for a refusal."""

    refused: "Attempt"
    error: Any
    is_last_resort: bool  # They had been taken before, and a smaller request did not help.
    probe: Measure | None  # Of the first try without them.


class Attempt:
    """A fitted request. Send its `body`, and then say how that went with `done` or `failed`.

    `ModelCall` does that in a loop. Making an attempt, `done` and `failed` use the store, so async code calls them on a
    thread.
    """

    def __init__(self, position: Position, call: Call, offer: Offer | None = None, link: Link | None = None) -> None:
        self.position, self._call, self.offer, self._link = position, call, offer, link
        self._fitted = fitted = take_step(position.session, call._replace(tools=offer))
        self.conversation_id, self.owner = position.session.name, position.session.log.owner
        self.request = call.request  # As the caller gave it.
        self.measure = fitted.measure  # What was counted, or None if the provider holds the history.
        self.is_held = call.request.uses_stored and not link  # The reply is to be added to a history held here.
        self.is_unchanged = fitted.step is not None and not fitted.step.altered  # It is recorded, and sent whole.
        # The tools whose calls we answer, as in `Offer.names`. A model may call them in a request that lacks them.
        self.our_tools = offer.names if offer and not call.hints.shadow else {}
        self.offers_tools = offer is not None and offer.are_sent
        self.is_retold = offer is not None and offer.use is Use.RETOLD

        # These are for doors that carry the body over to a framework's own objects.
        outgoing = fitted.outgoing
        self.leading = len(outgoing.request.leading) if outgoing else 0  # The caller's items that open the body.
        self.rendered = fitted.rendered  # One for each item after those.
        self.placed_breakpoints = outgoing is not None and outgoing.places_breakpoints  # The caller had none.
        self.cache_ttl = outgoing.draft.limits.policy.cache_ttl if outgoing else "5m"  # Of those breakpoints.

        self.cause: Any = None  # If `failed` gave up on an error of our making, the earlier one that the caller needs.
        self._suspicion: _Suspicion | None = None
        self._complaint: str | None = None  # About the larger request that this one takes the place of.
        if self._fitted.step:
            position.move_to(self._fitted.step.tip)

    @classmethod
    def begin(cls, position: Position, request: Any, hints: Hints) -> "Attempt":
        """Read a request and fit it. One that brings no history uses the stored one."""
        session = position.session
        if session.journal.closed:
            raise StoreError(f"conversation {session.name!r} is closed")

        def first(request: Request, end: int = 0, link: Link | None = None) -> "Attempt":
            offer = Offer.for_request(request, hints, has_owner=session.log.owner is not None)
            # Stubs name a handle only for history tools that run elsewhere.
            handle = hints.handle and bool(own_tools_in(request).offered_as(READ))
            return cls(position, Call(request, replace(hints, handle=handle), position.branching, end=end), offer, link)

        if not isinstance(request, Request):
            forced = hints.wire or session.config.settings.wire
            if on_stored := held.request_on_stored(position, request, forced):
                with session.journal.reading() as log:
                    return first(on_stored, position.end_to_answer(log))
            request = read_request(request, forced, session.log.wire, hints.model)
        if (link := link_of(named_by(request), hints.tenant, session.log.store)) and link.conversation == session.name:
            with session.journal.reading() as log:
                if link.end <= len(log.tree):  # Otherwise it has just been deleted.
                    return first(link.request(request, log), link.end, link)
        return first(request)

    @property
    def body(self) -> Json:
        """The request to send. Items that needed no change are the caller's own objects."""
        wire, fitted = self.request.wire, self._fitted
        if self.is_retold:
            return wire.for_caller(retold(fitted, self.request, self.our_tools))
        return wire.for_caller(self._link.body(fitted, self.request) if self._link else fitted.body)

    def done(self, usage: Usage | None, reply: Said | None = None) -> None:
        """The provider answered. Its usage, if it gave any, corrects the count for later steps."""
        session, measure = self.position.session, self.measure
        if measure is None:
            return
        usage = usage if usage and usage.input else None  # Frameworks report zeros for a provider that gave none.
        session.monitor.spans.answered(measure.step, usage[:4] if usage else ())
        if usage and self._call.hints.shadow:  # It measures the caller's request, and ours only while they are alike.
            is_alike = self.is_unchanged and not self.offers_tools
            usage = usage._replace(shadow=True, request=usage.request if is_alike else 0)
        elif usage and self.is_retold:  # It does not measure the request that we counted.
            usage = usage._replace(request=0)
        stored: list[int] = []
        has_reply = reply and reply.items and measure.step
        storing = functools.partial(self._add_reply, reply, measure, stored) if reply and has_reply else None
        try:
            if usage:
                record_usage(session.journal, measure, usage, storing)
            elif storing:
                session.journal.write(storing, likely_current=True)
            if storing:
                with session.journal.lock:
                    session.memory.index_new_entries()
                    # The next request will hold the reply, and must go out even if the store is down by then.
                    with contextlib.suppress(StoreError):
                        session.drafts.read(stored, session.config.count)
        except StoreError as error:  # The reply is paid for, and must reach the caller.
            session.journal.emit(warning("store.failed", f"the reply was not stored: {error}"))
        suspicion, self._suspicion = self._suspicion, None
        # A server's own failure may have passed by itself.
        if suspicion and ((status_of(suspicion.error) or 0) < 500 or "tool" in words_of(suspicion.error).lower()):
            with contextlib.suppress(StoreError):
                cast(Offer, suspicion.refused.offer).remember_refusal(session.journal, measure.tip)
            message = f"{measure.model} refuses our tools in requests like this one, so it cannot look anything up"
            session.journal.report(measure.tip, warning("tools.refused", message))

    def _add_reply(self, reply: Said, measure: Measure, numbers: list[int], batch: Batch) -> None:
        """`numbers` is set to the reply's entries."""
        numbers.clear()
        config, log = self.position.session.config, self.position.session.log
        if self.position.was_deleted(log) or not (outgoing := self._fitted.outgoing):
            return
        items = Request(self.request.wire, {}, [], [*reply.items, *reply.results])
        with contextlib.suppress(InvalidRequestError):  # The caller hears of that if it sends the reply back.
            if not any(items.wire.parse(items.item(at), "the reply").parts for at in range(len(items.items))):
                return
            numbers += add_reply(items, measure.tip, log, batch, Reading(config.policy, config.count, config.redact))
            if reply.id:
                known, compactions = numbers[len(reply.items) - 1], outgoing.draft.view.compactions
                link = Link(log.name, numbers[-1], reply.id, known, compactions)
                add_link(batch, self._call.hints.tenant, reply.shown_id or reply.id, link)

    def failed(self, error: Any) -> "Attempt | None":
        """Another attempt if `error` is a refusal that leaving something out may cure, and otherwise None."""
        session, measure, call = self.position.session, self.measure, self._call
        if measure is None:
            return None
        kind = type(error).__name__ if isinstance(error, BaseException) else "_OTHER"
        session.monitor.spans.answered(measure.step, error=kind)
        if call.hints.shadow:
            return None
        is_overflow = classify(error, measure.used) is not None
        if self._suspicion:
            return self._failed_without_tools(self._suspicion, error, is_overflow=is_overflow)
        is_refusal = rejection_status(error) or status_of(error) in _MAY_REFUSE_TOOLS
        suspected = self.offer if self.offers_tools and is_refusal and not is_overflow else None
        # Tools that were taken before are blamed last, since leaving them out could also cure a slight overflow.
        if suspected and not (suspected.were_sent and (measure.answered or call.retry)):
            return self._without_tools(call, error, is_last_resort=False) or self._mended(error)
        smaller = self._mended(error)
        # A smaller request that gets another complaint shows that the first was about size, and not about our tools.
        if smaller or not suspected or self._complaint not in (None, _complaint_in(error)):
            return smaller
        return self._without_tools(call._replace(retry=None), error, is_last_resort=True)

    def _mended(self, error: Any) -> "Attempt | None":
        def fit(retry: Retry) -> Attempt:
            smaller = Attempt(self.position, self._call._replace(retry=retry), self.offer, self._link)
            smaller._complaint, smaller._suspicion = _complaint_in(error), self._suspicion
            return smaller

        return mend(self.position.session, error, self._fitted, self._call.retry, fit)

    def _without_tools(self, call: Call, error: Any, *, is_last_resort: bool) -> "Attempt | None":
        with contextlib.suppress(BackscrollError):
            attempt = Attempt(self.position, call, self.offer and self.offer.with_use(Use.WITHHELD), self._link)
            attempt._suspicion = _Suspicion(self, error, is_last_resort, attempt.measure)
            return attempt
        return None

    def _failed_without_tools(self, suspicion: _Suspicion, error: Any, *, is_overflow: bool) -> "Attempt | None":
        """Such a request is worded anew, and may overflow for that. If it fails otherwise, the tools go back in."""
        refused, first_error, is_last_resort, probe = suspicion
        is_mendable = not is_last_resort and (is_overflow or self.measure is not probe)
        if is_mendable and (smaller := self._mended(error)):
            return smaller
        retry = refused._call.retry if is_last_resort else None  # That retry has been undone already.
        if probe and refused.measure and (step := retry.first_step if retry else refused.measure.step):
            undo(self.position.session.journal, probe, step, "tools")
        self.cause = first_error if is_last_resort else None
        return None if is_last_resort else refused._mended(error)

    def continued(self, items: Sequence[Json], fields: Json, use: Use) -> "Attempt":
        """The attempt for the same request with more items at its end, or with what a held history has gained."""
        request, call = replace(self.request, fields=self.request.fields | fields), self._call._replace(retry=None)
        if self.is_held:
            call = call._replace(request=request, end=self.position.added)
        else:
            call = call._replace(request=replace(request, items=[*request.items, *items], as_string=False))
        if call.branching is Branching.NEVER:  # Another try at this very request may have gone a different way.
            call = call._replace(branching=Branching.STARTS_AFRESH)
        return Attempt(self.position, call, self.offer and self.offer.with_use(use), self._link)

    def slots(self) -> list[Slot]:
        """What is sent, before the format merges neighbouring items."""
        outgoing = self._fitted.outgoing
        return layout(outgoing.draft, outgoing.rendering) if outgoing else []

    def index_of(self, entry_number: int) -> int | None:
        """Where a sent entry stands in the caller's request, or None if only the log still has it."""
        return self._fitted.outgoing.indexes.get(entry_number) if self._fitted.outgoing else None


def _complaint_in(error: Any) -> str:
    return _NUMBERED.sub("", words_of(error))


async def begin_on_thread(begin: Callable[[Any, Hints], Any], request: Any, hints: Hints) -> Any:
    """Begin an attempt without stalling the event loop.

    The thread outlives a cancelled task, whose caller then goes on to change its history. So it gets its own lists.
    """
    import asyncio

    if isinstance(request, Mapping):
        request = {key: value[:] if isinstance(value, list) else value for key, value in request.items()}
    return await asyncio.to_thread(begin, request, replace(hints, loop=asyncio.get_running_loop()))
