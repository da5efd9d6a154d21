"""The proxy as an ASGI application."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Collection, Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import anyio
import httpx2
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Message, Receive, Scope, Send

from backscroll.engine import Engine, Options, configure, warn_unmanaged
from backscroll.errors import StoreError
from backscroll.proxy.callers import Tenancy
from backscroll.proxy.errors import RefusedError, too_large
from backscroll.proxy.exchange import Exchange, Services
from backscroll.proxy.fitting import Fitter
from backscroll.proxy.replies import relay
from backscroll.proxy.upstream import Upstream, end_to_end
from backscroll.proxy.windows import Windows
from backscroll.reports.account import Accounts
from backscroll.reports.alerts.watch import alert_names
from backscroll.serving import foreign, is_authorised
from backscroll.telemetry.events import deliver, warning
from backscroll.telemetry.metrics import Metrics
from backscroll.wire import WIRES, route_of, spoken_by
from backscroll.wire.base import Wire
from backscroll.wire.transport import Route
from backscroll.wire.unmanaged import unmanaged_at

MAX_BODY = 256 * 2**20
# Most wait for the store or for one conversation's lock, and must leave threads for the rest.
_THREADS = 64


class Proxy:
    def __init__(
        self,
        upstream: str | Mapping[int | None, Upstream],
        options: Options,
        *,
        tenancy: Tenancy | None = None,
        shadow: bool = False,
        recall: bool | None = None,
        max_body: int = MAX_BODY,
        token: str | None = None,
        hosts: Collection[str] | None = (),
    ) -> None:
        """`upstream` is a base URL, or else the upstream for each port that the proxy listens on.

        `token` guards /metrics. `hosts` are the names that the proxy goes by, as `serving.foreign` takes them.
        """
        self._max_body, self._token, self._hosts = max_body, token, hosts
        upstreams = {None: Upstream(upstream)} if isinstance(upstream, str) else upstream
        config = configure(options)
        self.engine = Engine(config.without_effects() if shadow else config)
        self._metrics = Metrics(alert_names(), Accounts(self.engine.store).total)
        config.listeners.append(self._metrics)
        self._threads = ThreadPoolExecutor(_THREADS, "backscroll-proxy")
        fitter = Fitter(self.engine, max_body, recall=recall)
        self._by_port = {
            port: Services(self.engine, fitter, each, Windows(each), tenancy or Tenancy(), self._threads, shadow)
            for port, each in upstreams.items()
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._live(receive, send) if scope["type"] == "lifespan" else self._serve(scope, receive, send))

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, has_begun = Request(scope, receive), False
        route = route_of(scope["path"]) if request.method == "POST" else None
        wire = WIRES[route.wire] if route else spoken_by(request.headers)

        async def sending(message: Message) -> None:
            nonlocal has_begun
            has_begun = True
            await send(message)

        try:
            with contextlib.suppress(ClientDisconnect):
                await self._answer(request, route, sending, wire)
        except RefusedError as error:
            await error.response(wire)(scope, receive, send)
        except httpx2.HTTPError as error:
            # Once it is connected, an error's words may quote a header.
            cause = type(error).__name__ + (f": {error}" if isinstance(error, httpx2.ConnectError) else "")
            message = f"the upstream {'broke off' if has_begun else 'did not answer'}: {cause}"
            deliver(self.engine.config.listeners, warning("proxy.upstream_failed", message))
            # A reply that has begun is left unfinished, so that the client cannot take it for whole.
            if not has_begun:
                await RefusedError(502, message).response(wire)(scope, receive, send)

    async def _answer(self, request: Request, route: Route | None, send: Send, wire: Wire) -> None:
        path = request.scope["path"]
        if refusal := foreign(request.headers, self._hosts):
            raise RefusedError(*refusal)
        if request.method in ("GET", "HEAD") and path in ("/healthz", "/metrics"):
            response = await asyncio.to_thread(self._health if path == "/healthz" else self._measures, request)
            await response(request.scope, request.receive, send)
            return
        if request.headers.get("upgrade", "").lower() == "websocket":
            raise RefusedError(426, "WebSockets are not served; use HTTP")
        services = self._by_port.get(None) or self._by_port[request.scope["server"][1]]
        services.tenancy.caller(request)  # Its refusals hold on every route, and in shadow mode too.
        is_read = asyncio.Event()
        if route:
            work = Exchange(services, request, route, await self._body(request)).run(send)
            is_read.set()
        else:
            if request.method == "POST" and (what := unmanaged_at(path)):
                warn_unmanaged(self.engine, what)
            work = self._pass_through(services.upstream, request, is_read, send, wire)
        await _until_hang_up(work, request.receive, is_read)

    async def _body(self, request: Request) -> bytes:
        if int(request.headers.get("content-length", 0)) > self._max_body:
            raise too_large(self._max_body)
        chunks, size = [], 0
        async for chunk in request.stream():
            if (size := size + len(chunk)) > self._max_body:
                raise too_large(self._max_body)
            chunks.append(chunk)
        return b"".join(chunks)

    async def _pass_through(
        self, upstream: Upstream, request: Request, is_read: asyncio.Event, send: Send, wire: Wire
    ) -> None:
        async def upload() -> AsyncIterator[bytes]:
            async for chunk in request.stream():
                yield chunk
            is_read.set()

        has_body = "content-length" in request.headers or "transfer-encoding" in request.headers
        if not has_body:
            is_read.set()
        headers, content = end_to_end(request.headers.raw), upload() if has_body else None
        async with contextlib.aclosing(await upstream.send(request, headers, content, wire)) as got:
            await relay(send, got.status_code, end_to_end(got.headers.raw), got.aiter_raw())

    def _health(self, _: Request) -> Response:
        try:
            self.engine.store.find("healthz")
        except StoreError:
            return JSONResponse({"status": "the store cannot be read"}, 503)
        return JSONResponse({"status": "ok"})

    def _measures(self, request: Request) -> Response:
        if not is_authorised(request.headers, self._token):
            raise RefusedError(401, "/metrics needs the bearer token in BACKSCROLL_TOKEN")
        body, content_type = self._metrics.render()
        return Response(body, headers={"content-type": content_type})

    async def _live(self, receive: Receive, send: Send) -> None:
        await receive()
        await send({"type": "lifespan.startup.complete"})
        await receive()
        for services in self._by_port.values():
            await services.upstream.close()
        await asyncio.to_thread(self._threads.shutdown, cancel_futures=True)
        self.engine.close()
        await send({"type": "lifespan.shutdown.complete"})


async def _until_hang_up(work: Coroutine[Any, Any, None], receive: Receive, is_read: asyncio.Event) -> None:
    """Cancelling the work closes its upstream connection, which is how a provider learns to stop generating."""
    # A cancel scope, because the HTTP client shields its own clean-up from that and not from a task's cancellation.
    with anyio.CancelScope() as scope:

        async def watch() -> None:
            await is_read.wait()
            while (await receive())["type"] != "http.disconnect":
                pass
            scope.cancel()

        watching = asyncio.create_task(watch())
        try:
            await work
        finally:
            watching.cancel()
