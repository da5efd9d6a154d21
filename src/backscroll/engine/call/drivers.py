"""Runs a `ModelCall` with a function that sends, in sync or async code. Nothing is decided here.

There is one loop, written as a coroutine. In sync code nothing that it awaits ever waits, so it needs no event loop.
"""

import contextlib
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from typing import Any, NamedTuple, Self

from backscroll.engine.call.model_call import Give, HungUp, ModelCall, Send, Signal, Work
from backscroll.jsonio import Json

# It takes a fitted body, and returns the response or an iterator over the events of a stream.
Sender = Callable[[Json], Any]


class Codec(NamedTuple):
    """For a door whose SDK has objects of its own. Each function takes a whole response, or one event of a stream."""

    read: Callable[[Any], Any] = lambda value: value  # From what `send` gives, to JSON.
    write: Callable[[Any], Any] = lambda value: value  # From JSON, to what the caller gets.


AS_IT_IS = Codec()


def run(call: ModelCall, send: Sender, codec: Codec = AS_IT_IS) -> Any:
    """The caller's response, or its stream, which has been read up to its first event."""
    return _now(_Stream(call, send, codec, lambda work: work.run())._start())


async def arun(
    call: ModelCall, send: Sender, codec: Codec = AS_IT_IS, work: Callable[[Work], Awaitable[Any]] | None = None
) -> Any:
    """As `run`, for a `send` that may be async. The store is used through `work`, or else on asyncio's threads."""
    import asyncio  # It is slow to import, and loaded already wherever this runs.

    return await _AsyncStream(call, send, codec, work or (lambda each: asyncio.to_thread(each.run)))._start()


def _now(coroutine: Coroutine[Any, Any, Any]) -> Any:
    try:
        coroutine.send(None)
    except StopIteration as end:
        return end.value


class _Driver:
    """It also stands in for the SDK's own stream, whose attributes and type show through."""

    _is_async = False

    def __init__(self, call: ModelCall, send: Sender, codec: Codec, work: Callable[[Work], Any]) -> None:
        self._steps, self._send, self._codec, self._work = call.steps(), send, codec, work
        self._source: Any = None  # The SDK's open stream.
        self._first: Give | None = None
        self._result: Any = None

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._source)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)

    async def _start(self) -> Any:
        try:
            self._first = await self._advance()
            return self if self._first or self._result is Signal.STREAM else self._codec.write(self._result)
        except BaseException:
            await self._hang_up()
            raise

    async def _advance(self, error: BaseException | None = None) -> Give | None:
        """Do what the call asks until it has an event for the caller, or is over."""
        outcome = None
        while True:
            try:
                action = self._steps.send(outcome) if error is None else self._steps.throw(error)
            except StopIteration as end:
                self._result = end.value
                return None
            if isinstance(action, Give):
                return action
            try:
                outcome, error = await self._perform(action), None
            except Exception as failure:
                error = failure

    async def _perform(self, action: Signal | Send | Work) -> Any:
        if isinstance(action, Work):
            return await self._ready(self._work(action))
        if isinstance(action, Send):
            response = await self._ready(self._send(action.body))
            self._source = response if isinstance(response, AsyncIterator if self._is_async else Iterator) else None
            return self._codec.read(response) if self._source is None else Signal.STREAM
        if action is Signal.READ:
            event = await anext(self._source, Signal.OVER) if self._is_async else next(self._source, Signal.OVER)
            return event if event is Signal.OVER else self._codec.read(event)
        close = getattr(self._source, "aclose", None) or getattr(self._source, "close", None)
        return await self._ready(close and close())

    async def _ready(self, value: Any) -> Any:
        return await value if self._is_async and inspect.isawaitable(value) else value

    async def _hang_up(self) -> None:
        with contextlib.suppress(HungUp):
            await self._advance(HungUp())
        await self._perform(Signal.CLOSE)


class _Stream(_Driver):
    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        given, self._first = self._first or _now(self._advance()), None
        if given is None:
            raise StopIteration
        return self._codec.write(given.event)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        _now(self._hang_up())


class _AsyncStream(_Driver):
    _is_async = True
    close = aclose = _Driver._hang_up

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        given, self._first = self._first or await self._advance(), None
        if given is None:
            raise StopAsyncIteration
        return self._codec.write(given.event)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
