"""One model call through the proxy: fit it, run it, and move the bytes."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import quote

import httpx2
from starlette.requests import Request
from starlette.types import Send

from backscroll.engine import Attempt, Engine, Hints, ModelCall, Work, arun
from backscroll.errors import BackscrollError, CannotFitError, InvalidRequestError, NoAnswerError, StoreError
from backscroll.jsonio import Json
from backscroll.proxy import codings
from backscroll.proxy.callers import CONVERSATION_HEADER, Tenancy, credentials
from backscroll.proxy.errors import RefusedError
from backscroll.proxy.fitting import Arrived, Fitter
from backscroll.proxy.replies import Answer, UpstreamError, each
from backscroll.proxy.upstream import Upstream, end_to_end
from backscroll.proxy.windows import Windows
from backscroll.telemetry.events import deliver, logger, warning
from backscroll.tokens.models import window_set_for
from backscroll.wire import WIRES
from backscroll.wire.refusals import classify
from backscroll.wire.relay import Relay
from backscroll.wire.transport import Route

T = TypeVar("T")
# A busy store may hold up the end of a reply for this long. The reply is still stored after that.
_STORE_SECONDS = 1
_SMALL_BYTES = 300_000


@dataclass(frozen=True)
class Services:
    """What all exchanges share."""

    engine: Engine
    fitter: Fitter
    upstream: Upstream
    windows: Windows
    tenancy: Tenancy
    threads: Executor
    shadow: bool


class Exchange:
    def __init__(self, services: Services, request: Request, route: Route, data: bytes) -> None:
        self._services, self._request, self._route, self._data = services, request, route, data
        self._wire, self._open = WIRES[route.wire], contextlib.AsyncExitStack()
        self._arrived: Arrived | None = None
        self._attempt: Attempt | None = None
        self._hints = Hints()

    async def run(self, send: Send) -> None:
        if objection := self._wire.objection(self._request.headers):
            raise RefusedError(400, objection)
        body = None
        try:
            body = await self._fit()
        except Exception as error:
            if isinstance(error, RefusedError | InvalidRequestError | CannotFitError) and not self._services.shadow:
                raise _refusal(error) from None
            self._fault(error, "the request was forwarded as it came")
        async with self._open:
            answer = None if self._attempt else await self._ask(body)
            if answer and (answer.is_success or not await self._rescued(answer)):
                await answer.pass_on(send, [])
            elif self._attempt and self._arrived:
                await self._call(send, self._attempt, self._wire.streams(self._arrived.body, self._route))

    async def _fit(self) -> Json | None:
        """Begin an attempt, or return the body for a request that only counts tokens."""
        services, request, wire = self._services, self._request, self._wire
        caller, coding = services.tenancy.caller(request), codings.coding_of(request.headers.get("content-encoding"))
        if coding not in codings.KNOWN:
            raise NotImplementedError(f"the content encoding {coding[:40]!r} cannot be read")
        arrived = self._arrived = await self._coding(services.fitter.read, self._route, caller, self._data, coding)
        if wire.has_no_history(arrived.body) or (self._route.counts and services.shadow):
            return None
        settings, window = services.engine.config.settings, None
        model = self._route.model or str(arrived.body.get(wire.model_key) or "")
        if not settings.window and not window_set_for(model, settings.windows):
            stated = wire.stated_window(arrived.body)
            window = await services.windows.of(model, caller.tenant, credentials(request), wire, stated)
        self._hints = Hints(window=window, loop=asyncio.get_running_loop(), shadow=services.shadow)
        if self._route.counts:
            return await self._on_thread(services.fitter.dry_run, arrived, self._hints)
        self._attempt = await self._on_thread(services.fitter.fit, arrived, self._hints)
        return None

    async def _rescued(self, refusal: Answer) -> bool:
        """Fitting failed, and the client's own request will not do. Whether it can be fitted without the store."""
        await refusal.aread()
        if self._arrived and not (self._route.counts or self._services.shadow) and classify(UpstreamError(refusal)):
            try:
                self._attempt = await self._on_thread(self._services.fitter.rescue, self._arrived, self._hints)
            except Exception as error:
                self._fault(error, "the upstream's refusal was passed on")
        return self._attempt is not None

    async def _call(self, send: Send, first: Attempt, streams: bool) -> None:
        shadow, http = self._services.shadow, Relay(self._wire, streams=streams)

        async def ask(body: Json) -> Any:
            answer = http.response = await self._ask(None if shadow else body)
            if not answer.is_success:
                await answer.aread()
                raise UpstreamError(answer)
            reply = await http.aread(answer) if answer.is_readable else None
            # Without alt=sse, Gemini's stream is one JSON array.
            return each(reply) if streams and isinstance(reply, list) else reply

        reply, chunks = None, None
        try:
            reply = await arun(ModelCall(first, asks_usage=not shadow), ask, work=self._work)
            if isinstance(reply, AsyncIterator):
                self._open.push_async_callback(reply.aclose)  # type: ignore[attr-defined]
                chunks = self._frames(http, reply) if http.framing else None
                reply = None if chunks else [event async for event in reply]
        except httpx2.HTTPError:
            raise
        except Exception as error:
            if not http.response or http.response.is_success:  # Otherwise the client gets the upstream's own words.
                raise _refusal(error) if isinstance(error, BackscrollError) else error from None
            if isinstance(error, UpstreamError):
                http.response = error.answer
            elif not isinstance(error, CannotFitError):
                self._fault(error, "the upstream's refusal was passed on")
            reply = None
        if reply is not None and (data := http.body(reply)) is not http.response.content:
            chunks = each([data])
        naming = (CONVERSATION_HEADER.encode(), quote(first.conversation_id).encode())
        await http.response.pass_on(send, [naming], chunks)

    async def _frames(self, http: Relay, events: AsyncIterator[Any]) -> AsyncIterator[bytes]:
        framing = http.framing
        assert framing
        try:
            async for event in events:
                yield http.frame(event)
        except (UpstreamError, BackscrollError) as error:
            yield framing.frame(self._wire.error_event(f"backscroll: the call failed after a lookup: {error}"))

    async def _ask(self, body: Json | None) -> Answer:
        """Send a body, or else the client's own bytes."""
        given, data = self._request.headers, self._data
        changed = {"accept-encoding": codings.readable(given.get("accept-encoding", ""))}
        if body and self._arrived:
            changed |= self._wire.extra_headers(body, {name: ",".join(given.getlist(name)) for name in given})
            data = await self._coding(self._arrived.encoded, body)
        headers = end_to_end(given.raw, [b"content-length", *map(str.encode, changed)])
        headers += [(name.encode(), value.encode("latin-1")) for name, value in changed.items()]
        response = await self._services.upstream.send(self._request, headers, data, self._wire)
        self._open.push_async_callback(response.aclose)
        return Answer(response)

    async def _work(self, work: Work) -> Any:
        def guarded() -> None:
            try:
                work.run()
            except Exception as error:
                self._fault(error, "the reply or its usage was not recorded")

        if work.may_lag:
            return await asyncio.wait([self._on_thread(guarded)], timeout=_STORE_SECONDS)
        return await self._on_thread(work.run)

    def _fault(self, error: Exception, outcome: str) -> None:
        message = f"{outcome}: {type(error).__name__}: {error}"
        deliver(self._services.engine.config.listeners, warning("proxy.fault", message, wire=self._route.wire))
        if not isinstance(error, BackscrollError | NotImplementedError):
            logger.error("please report this fault", exc_info=error)

    async def _coding(self, work: Callable[..., T], *arguments: Any) -> T:
        """Decode or encode a body. For a small one, going to a thread and back would take longer than that."""
        is_small = len(self._data) < _SMALL_BYTES and "content-encoding" not in self._request.headers
        return work(*arguments) if is_small else await self._on_thread(work, *arguments)

    def _on_thread(self, work: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._services.threads, work, *arguments)


def _refusal(error: Exception) -> RefusedError:
    if isinstance(error, CannotFitError):
        # Clients know an overflow by these words and this code, and many then compact by themselves.
        return RefusedError(400, f"prompt is too long: {error}", "context_length_exceeded")
    if isinstance(error, RefusedError):
        return error
    if isinstance(error, NoAnswerError):
        return RefusedError(424, str(error), "no_answer")  # SDKs would repeat a 502, and pay for every round again.
    return RefusedError(503 if isinstance(error, StoreError) else 400, str(error))
