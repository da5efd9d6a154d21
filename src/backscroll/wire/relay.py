"""Turns HTTP responses into JSON or events, and back. Whatever was not changed goes on as the bytes that came."""

import contextlib
from collections.abc import AsyncIterator, Iterator
from typing import Any

from backscroll import jsonio
from backscroll.jsonio import Json
from backscroll.wire.base import Wire
from backscroll.wire.framing import END, Framing, parsed

# A body that is passed on has been decoded, and may have been changed.
STALE_HEADERS = (b"content-length", b"content-encoding")


class _Frame(dict[str, Any]):
    """An event with its bytes. A frame that holds no event, such as a comment, is empty."""

    data = b""


class Relay:
    """Serves one model call. A response is one of httpx's, or of a library with the same methods."""

    def __init__(self, wire: Wire, *, streams: bool) -> None:
        self._wire, self._streams = wire, streams
        self.response: Any = None  # The newest one.
        self.framing: Framing | None = None
        self._buffer, self._end = bytearray(), b""
        self._value: Any = None

    def read(self, response: Any) -> Any:
        """The JSON in a response, or an iterator over its events."""

        def events() -> Iterator[Any]:
            with contextlib.closing(response):
                for chunk in response.iter_bytes():
                    yield from self._events(chunk)
                yield from self._rest()

        return events() if self._is_stream(response) else self._whole(response.read())

    async def aread(self, response: Any) -> Any:
        async def events() -> AsyncIterator[Any]:
            async with contextlib.aclosing(response):
                async for chunk in response.aiter_bytes():
                    for event in self._events(chunk):
                        yield event
                for event in self._rest():
                    yield event

        return events() if self._is_stream(response) else self._whole(await response.aread())

    def body(self, reply: Any) -> bytes:
        """The bytes of a whole reply."""
        unchanged: bytes = self.response.content
        return unchanged if reply == self._value else jsonio.dumps(jsonio.encodable(reply)).lstrip()

    def frame(self, event: Any) -> bytes:
        """The bytes of an event."""
        assert self.framing
        return self._end if event is END else event.data if type(event) is _Frame else self.framing.frame(event)

    def _is_stream(self, response: Any) -> bool:
        kind = response.headers.get("content-type", "text/plain").partition(";")[0].strip().lower()
        self.response, self._buffer = response, bytearray()
        self.framing = self._wire.framing(kind, expected=self._streams)
        if self._streams and not self.framing and kind != "application/json":  # Some servers label a stream wrongly.
            self.framing = self._wire.framing("text/plain", expected=True)
        return self.framing is not None

    def _whole(self, data: bytes) -> Json | None:
        self._value = parsed(data)
        return self._value  # type: ignore[no-any-return]

    def _events(self, chunk: bytes) -> Iterator[Any]:
        assert self.framing
        searched = len(self._buffer)
        self._buffer += chunk
        while size := self.framing.frame_size(self._buffer, searched):
            data, searched = bytes(self._buffer[:size]), 0
            del self._buffer[:size]
            yield self._event(data)

    def _rest(self) -> list[Any]:
        """A server may leave out the last frame's end."""
        return [self._event(bytes(self._buffer))] if self._buffer else []

    def _event(self, data: bytes) -> Any:
        assert self.framing
        if (event := self.framing.event(data)) is END:
            self._end = data
            return END
        frame = _Frame(event if isinstance(event, dict) else {})
        frame.data = data
        return frame
