"""Runs a `ModelCall` with a function that sends, in sync or async code. Nothing is decided here."""

import contextlib
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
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
    stream = _Stream(call, send, codec)
    try:
        return stream._outcome(stream._advance())
    except BaseException:
        stream.close()
        raise


async def arun(
    call: ModelCall, send: Sender, codec: Codec = AS_IT_IS, work: Callable[[Work], Awaitable[Any]] | None = None
) -> Any:
    """As `run`, for a `send` that may be async. The store is used through `work`, or else on asyncio's threads."""
    import asyncio  # It is slow to import, and loaded already wherever this runs.

    stream = _AsyncStream(call, send, codec)
    stream._work = work or (lambda each: asyncio.to_thread(each.run))
    try:
        return stream._outcome(await stream._advance())
    except BaseException:
        await stream.close()
        raise


class _Driver:
    """It also stands in for the SDK's own stream, whose attributes and type show through."""

    def __init__(self, call: ModelCall, send: Sender, codec: Codec) -> None:
        self._steps, self._send, self._codec = call.steps(), send, codec
        self._source: Any = None
        self._first: Give | None = None
        self._result: Any = None

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._source)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)

    def _step(self, outcome: Any, error: BaseException | None) -> Signal | Send | Work | Give | None:
        try:
            return self._steps.send(outcome) if error is None else self._steps.throw(error)
        except StopIteration as end:
            self._result = end.value
            return None

    def _outcome(self, first: Give | None) -> Any:
        self._first = first
        return self if first or self._result is Signal.STREAM else self._codec.write(self._result)

    def _opened(self, response: Any, kind: type) -> Any:
        self._source = response if isinstance(response, kind) else None
        return self._codec.read(response) if self._source is None else Signal.STREAM

    def _heard(self, event: Any) -> Any:
        return event if event is Signal.OVER else self._codec.read(event)

    def _close_source(self) -> Any:
        close = getattr(self._source, "aclose", None) or getattr(self._source, "close", None)
        return close and close()


class _Stream(_Driver):
    def _advance(self, error: BaseException | None = None) -> Give | None:
        """Do what the call asks until it has an event for the caller, or is over."""
        outcome = None
        while (action := self._step(outcome, error)) is not None and not isinstance(action, Give):
            outcome = error = None
            try:
                if isinstance(action, Send):
                    outcome = self._opened(self._send(action.body), Iterator)
                elif isinstance(action, Work):
                    outcome = action.run()
                elif action is Signal.READ:
                    outcome = self._heard(next(self._source, Signal.OVER))
                else:
                    self._close_source()
            except Exception as failure:
                error = failure
        return action

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        given, self._first = self._first or self._advance(), None
        if given is None:
            raise StopIteration
        return self._codec.write(given.event)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with contextlib.suppress(HungUp):
            self._advance(HungUp())
        self._close_source()


class _AsyncStream(_Driver):
    _work: Callable[[Work], Awaitable[Any]]

    async def _advance(self, error: BaseException | None = None) -> Give | None:
        outcome = None
        while (action := self._step(outcome, error)) is not None and not isinstance(action, Give):
            outcome = error = None
            try:
                if isinstance(action, Send):
                    outcome = self._opened(await _awaited(self._send(action.body)), AsyncIterator)
                elif isinstance(action, Work):
                    outcome = await self._work(action)
                elif action is Signal.READ:
                    outcome = self._heard(await anext(self._source, Signal.OVER))
                else:
                    await _awaited(self._close_source())
            except Exception as failure:
                error = failure
        return action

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

    async def close(self) -> None:
        with contextlib.suppress(HungUp):
            await self._advance(HungUp())
        await _awaited(self._close_source())

    aclose = close


async def _awaited(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value
