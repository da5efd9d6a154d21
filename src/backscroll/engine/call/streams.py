"""Watches a response: an overflow that opens a stream is raised before the caller sees it, and usage is read."""

import contextlib
import inspect
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, Self

from backscroll.engine.call.replies import ReplyReader
from backscroll.jsonio import Json
from backscroll.wire.base import Wire
from backscroll.wire.refusals import StreamRefusedError, classify
from backscroll.wire.usage import Usage


def is_stream(response: Any) -> bool:
    return isinstance(response, Iterator | AsyncIterator)


def raise_if_refused(wire: Wire, event: Any) -> None:
    if (error := wire.error_in(event)) is not None and classify(error):
        raise StreamRefusedError(error)


class _Watched:
    """Stands in for the SDK's own stream, so its attributes and its type show through."""

    def __init__(self, wire: Wire, stream: Any, done: Callable[[Usage | None], None], reader: ReplyReader) -> None:
        self._wire, self._stream, self._done, self._reader = wire, stream, done, reader
        self._opening: deque[Any] = deque()
        self._usage: Json = {}
        self.hides: Callable[[Any], bool] | None = None

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._stream)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def _hold(self, event: Any) -> bool:
        """Whether the stream is still only opening."""
        raise_if_refused(self._wire, event)
        self._opening.append(event)
        return self._wire.phase(event) == "opening"

    def _is_closing(self, event: Any) -> bool:
        """Callers often stop reading at such an event, so the usage is recorded before they get it."""
        return self._wire.phase(event) == "closing" or self._reader.has_whole_reply

    def _passes(self, event: Any) -> bool:
        self._usage |= self._wire.usage_fields(event)
        self._reader.hear(event)
        return not (self.hides and self.hides(event))

    def _finish(self, *, is_exhausted: bool = False) -> None:
        usage, self._usage = self._usage, {}
        if usage:
            self._done(self._wire.read_usage(usage))
        self._reader.end(is_exhausted=is_exhausted)


class WatchedStream(_Watched):
    def open(self) -> Self:
        try:
            for event in iter(lambda: next(self._stream, self), self):
                if not self._hold(event):
                    break
        except BaseException:
            self.close()
            raise
        return self

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        while True:
            try:
                event = self._opening.popleft() if self._opening else next(self._stream)
            except StopIteration:
                self._finish(is_exhausted=True)
                raise
            except Exception:
                self._reader.fail()
                raise
            passes = self._passes(event)
            if self._is_closing(event):
                self._finish()
            if passes:
                return event

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._finish()
        if close := getattr(self._stream, "close", None):
            close()


class WatchedAsyncStream(_Watched):
    async def open(self) -> Self:
        try:
            with contextlib.suppress(StopAsyncIteration):
                while self._hold(await anext(self._stream)):
                    pass
        except BaseException:
            await self.close()
            raise
        return self

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        while True:
            try:
                event = self._opening.popleft() if self._opening else await anext(self._stream)
            except StopAsyncIteration:
                await self._finish_on_thread(is_exhausted=True)
                raise
            except Exception:
                self._reader.fail()
                raise
            passes = self._passes(event)
            if self._is_closing(event):
                await self._finish_on_thread()
            if passes:
                return event

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        close = getattr(self._stream, "close", None) or getattr(self._stream, "aclose", None)
        if close and inspect.isawaitable(closing := close()):
            await closing
        await self._finish_on_thread()

    aclose = close

    async def _finish_on_thread(self, *, is_exhausted: bool = False) -> None:
        """Recording usage may have to wait for the store, which must not stall the event loop."""
        import asyncio

        if self._usage or self._reader.has_reply:
            await asyncio.to_thread(self._finish, is_exhausted=is_exhausted)
