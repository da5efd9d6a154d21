"""The upstream's response on its way to the client."""

import contextlib
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

import httpx2
from starlette.types import Send

from backscroll.proxy import codings
from backscroll.proxy.upstream import Headers, end_to_end
from backscroll.wire.relay import STALE_HEADERS

T = TypeVar("T")


class Answer:
    """A response, decoded as it is read. One that is read whole can still be passed on as the bytes that came."""

    def __init__(self, response: httpx2.Response) -> None:
        self._response, self.headers, self.aclose = response, response.headers, response.aclose
        self.status_code, self.is_success = response.status_code, response.is_success
        self._coding = codings.coding_of(response.headers.get("content-encoding"))
        self.is_readable = self._coding in codings.KNOWN
        self._raw: list[bytes] | None = None
        self.content = b""

    async def aiter_bytes(self) -> AsyncIterator[bytes]:
        decode = codings.decoder(self._coding)
        async for chunk in self._response.aiter_raw():
            try:
                yield decode(chunk)
            except codings.DECODE_ERRORS as error:
                raise httpx2.DecodingError(str(error)) from None

    async def aread(self) -> bytes:
        self._raw = [chunk async for chunk in self._response.aiter_raw()]
        with contextlib.suppress(*codings.DECODE_ERRORS):
            self.content = codings.decoder(self._coding)(b"".join(self._raw)) if self.is_readable else b""
        return self.content

    async def pass_on(self, send: Send, ours: Headers, chunks: AsyncIterator[bytes] | None = None) -> None:
        """`chunks` take the place of the body."""
        headers = end_to_end(self.headers.raw, STALE_HEADERS if chunks else ()) + ours
        own = self._response.aiter_raw() if self._raw is None else each(self._raw)
        await relay(send, self.status_code, headers, chunks or own)


class UpstreamError(Exception):
    """An answer that is no reply, which has been read. It tells its status as an SDK's error does."""

    def __init__(self, answer: Answer) -> None:
        super().__init__(answer.content[:20_000].decode(errors="replace"))
        self.answer, self.status_code = answer, answer.status_code


async def relay(send: Send, status: int, headers: Headers, chunks: AsyncIterator[bytes]) -> None:
    await send({"type": "http.response.start", "status": status, "headers": headers})
    async for chunk in chunks:
        await send({"type": "http.response.body", "body": chunk, "more_body": True})
    await send({"type": "http.response.body"})


async def each(values: Iterable[T]) -> AsyncIterator[T]:
    for value in values:
        yield value
