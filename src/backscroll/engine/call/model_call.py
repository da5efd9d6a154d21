"""One model call, as a state machine that does no I/O.

`ModelCall.steps` yields what must be done next, and is given the outcome or has the error thrown into it. It decides
when to send again, what the caller gets and what is stored. `drivers.py` does the sending, reading and waiting, for the
library, the adapters, `wrap` and the proxy alike.
"""

import time
from collections import deque
from collections.abc import Callable, Generator
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple

from backscroll.engine.call.attempt import Attempt
from backscroll.engine.call.lookups import Lookups
from backscroll.engine.call.replies import Bill, ReadResponse, Reply
from backscroll.jsonio import Json
from backscroll.wire.framing import END
from backscroll.wire.refusals import StreamRefusedError, rejection_status

# A client must not time out while a stream that only pings is held back.
_HOLD_SECONDS = 15


class Signal(Enum):
    READ = auto()  # Read the open stream. The outcome is its next event, or `OVER`.
    CLOSE = auto()  # Close the open stream, if there is one.
    STREAM = auto()
    OVER = auto()


class Send(NamedTuple):
    """Send a request. The outcome is its response, or `STREAM` if that is a stream, which is then open."""

    body: Json


class Work(NamedTuple):
    """Run a function that uses the store, and so may block. The outcome is its result."""

    run: Callable[[], Any]
    may_lag: bool = False  # It only stores, so a door need not wait long for it.


class Give(NamedTuple):
    """Hand the caller an event of its stream."""

    event: Any


class HungUp(BaseException):
    """Thrown into a call whose caller has closed its stream."""


Steps = Generator[Signal | Send | Work | Give, Any, Any]


class ModelCall:
    """All the requests that it takes to answer one of the caller's: retries, and rounds in which our tools run."""

    def __init__(self, first: Attempt, read: ReadResponse | None = None, *, asks_usage: bool = False) -> None:
        """`read` is for a framework's own responses. With `asks_usage`, a stream is made to report its usage."""
        self.attempt, self.bill = first, Bill()
        self._wire, self._read_response = first.request.wire, read
        self._usage_option = self._wire.usage_option(first.request.fields) if asks_usage else {}
        self._held: list[Any] | None = []  # The events so far, until the caller's stream has begun.
        self._hold_until = 0.0

    def steps(self) -> Steps:
        """It returns the caller's response, or `STREAM` once it has given all of a stream."""
        lookups: Lookups | None = None
        while True:
            response, opening = yield from self._accepted()
            reply = Reply(self.attempt, self.bill, self._read_response)
            lookups = lookups or (Lookups(self.attempt) if self.attempt.our_tools else None)
            if response is Signal.STREAM:
                yield from self._read(opening, reply, lookups)
            else:
                reply.take(response)
            if lookups and lookups.concern(reply):
                if following := (yield Work(partial(lookups.answer, reply))):
                    self.attempt = following
                    if self._held is not None:
                        self._held.clear()
                    lookups.next_reply(has_shown=self._held is None)
                    continue
            elif reply.is_pending:
                yield Work(reply.keep, may_lag=True)
            if response is not Signal.STREAM:
                return self.bill.added_to(lookups.shown(response)) if lookups else response
            ending = self.bill.added_to_last(self._wire, self._wanted(lookups.ending())) if lookups else []
            yield from map(Give, [*(self._held or ()), *ending])
            return response

    def _accepted(self) -> Steps:
        """Send until there is an answer for the caller. It returns that, and the events that a stream opened with."""
        while True:
            try:
                response = yield Send(self.attempt.body | self._usage_option)
                opening = (yield from self._opening()) if response is Signal.STREAM else deque([response])
            except Exception as error:
                yield Signal.CLOSE
                if (yield Work(partial(self._tries_again, error))):
                    continue
                if self.attempt.cause:
                    raise self.attempt.cause from error
                raise
            refusal = self._wire.error_in(opening[-1])
            if not (refusal and (yield Work(partial(self._tries_again, StreamRefusedError(refusal))))):
                return response, opening
            yield Signal.CLOSE

    def _opening(self) -> Steps:
        """Some servers start a stream and only then refuse the request, so it is read until it says something."""
        self._hold_until = self._hold_until or time.monotonic() + _HOLD_SECONDS
        events = deque([(yield Signal.READ)])
        while self._can_wait(events[-1]):
            events.append((yield Signal.READ))
        return events

    def _can_wait(self, event: Any) -> bool:
        return (event == {} or self._wire.phase(event) == "opening") and time.monotonic() < self._hold_until

    def _tries_again(self, error: Exception) -> bool:
        words = f"{error} {getattr(error, 'body', '')}"
        if rejection_status(error) and any(name in words for name in self._usage_option):
            self._usage_option = {}  # Some servers refuse fields that they do not know, and say which.
            return True
        following = self.attempt.failed(error)
        self.attempt = following or self.attempt
        return following is not None

    def _read(self, opening: deque[Any], reply: Reply, lookups: Lookups | None) -> Steps:
        """Pass on one request's stream. With our tools in the request, its end waits in `lookups`."""
        try:
            while (event := opening.popleft() if opening else (yield Signal.READ)) is not Signal.OVER:
                reply.hear(event)
                # Callers often stop reading at the event that ends the reply, so it is stored before they get that.
                if reply.is_due(event) and not lookups:
                    yield Work(reply.keep, may_lag=True)
                events = self._wanted(lookups.edit(event) if lookups else [event])
                if self._held is not None:
                    self._held += events
                    if lookups and (lookups.is_one_value or all(map(self._can_wait, events))):
                        continue
                    events, self._held = self._held, None
                yield from map(Give, events)
        except (Exception, HungUp) as error:
            reply.cut_short(by_caller=isinstance(error, HungUp))
            yield Signal.CLOSE
            if reply.is_pending:
                yield Work(reply.keep, may_lag=True)
            raise
        yield Signal.CLOSE
        reply.end()

    def _wanted(self, events: list[Any]) -> list[Any]:
        """The caller does not expect the event of usage that we asked for."""
        return [each for each in events if each is END or not (self._usage_option and self._wire.is_usage_only(each))]
