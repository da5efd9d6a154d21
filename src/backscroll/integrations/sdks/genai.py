"""Wraps `google.genai.Client`. Its private `_api_client` gets each request as JSON, from chats and tool loops too."""

import contextlib
import copy
import inspect
import json
from collections.abc import AsyncIterator, Iterator
from typing import Any

from backscroll.engine import BILL_KEY, Hints
from backscroll.integrations.sdks.calls import Calls, named_in, sending_without_ours, without_ours
from backscroll.integrations.unsupported import unsupported
from backscroll.jsonio import Json
from backscroll.wire import route_of
from backscroll.wire.blocks import field_of

_METHODS = ("request", "request_streamed", "async_request", "async_request_streamed")
_UNMANAGED = {"interactions": "an interaction", "live": "a WebSocket connection"}


def recognises(client: Any) -> bool:
    return any(base.__module__.startswith("google.genai") for base in type(client).__mro__) and hasattr(client, "aio")


def wrapped(client: Any, calls: Calls) -> Any:
    plain = getattr(client, "_backscroll_plain", client)
    if not all(callable(getattr(getattr(plain, "_api_client", None), name, None)) for name in _METHODS):
        raise unsupported("google-genai", "model calls do not go through the client's _api_client")
    if "HttpResponse" not in str(inspect.signature(plain._api_client.request_streamed).return_annotation):
        raise unsupported("google-genai", "streams do not yet hold HTTP responses (they do in 1.30)")

    def close(_: Any) -> None:
        calls.close()
        plain.close()

    fitted, api = copy.copy(plain), _Api(plain._api_client, calls)
    fitted.__class__ = type("Client", (type(plain),), {"close": close, **_members(type(plain), calls)})
    fitted._backscroll_plain, fitted._api_client, fitted._models = plain, api._plain, type(plain.models)(api)
    fitted._aio = type("AsyncClient", (type(plain.aio),), _members(type(plain.aio), calls))(api)
    if not all(getattr(each, "_api_client", None) is api for each in (fitted.models, fitted.aio.models)):
        raise unsupported("google-genai", "the client keeps its models elsewhere")
    return fitted


def _members(base: type, calls: Calls) -> Json:
    """A copy shares the plain client's connections, so it must not close them when it is collected."""

    def warning_of(name: str, what: str) -> property:
        def get(client: Any) -> Any:
            calls.passes(what)
            return getattr(base, name).fget(client)

        return property(get)

    unmanaged = {name: warning_of(name, what) for name, what in _UNMANAGED.items() if hasattr(base, name)}
    return {"__del__": lambda _: None, **unmanaged}


class _Api:
    """Stands in for the SDK's HTTP client, and passes on all but the calls that generate content."""

    def __init__(self, plain: Any, calls: Calls) -> None:
        self._plain, self._calls, options = plain, calls, plain._http_options
        clients = {name: getattr(plain, name) for name in ("_httpx_client", "_async_httpx_client")}
        self._names = named_in(*(each and each.headers for each in clients.values()), options.headers)
        if self._names:
            self._plain = object.__new__(type("ApiClient", (type(plain),), {"__del__": lambda _: None}))
            vars(self._plain).update(
                vars(plain), **{name: sending_without_ours(each) for name, each in clients.items()}
            )
            self._plain._http_options = options.model_copy(update={"headers": without_ours(options.headers)})

    def _call(self, path: str, options: Any) -> "_Call":
        route = route_of(path.partition("?")[0])
        return _Call(self._calls.hints(route) if route and not route.counts else None, self._names, options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._plain, name)

    def request(self, method: str, path: str, request: Json, options: Any = None) -> Any:
        if not (call := self._call(path, options)).hints:
            return self._plain.request(method, path, request, call.options)

        def send(body: Json) -> Json:
            return call.read(self._plain.request(method, path, body, call.options))

        return call.written(self._calls.make(request, call.hints, call.names, send)[1])

    async def async_request(self, method: str, path: str, request: Json, options: Any = None) -> Any:
        if not (call := self._call(path, options)).hints:
            return await self._plain.async_request(method, path, request, call.options)

        async def send(body: Json) -> Json:
            return call.read(await self._plain.async_request(method, path, body, call.options))

        return call.written((await self._calls.amake(request, call.hints, call.names, send))[1])

    def request_streamed(self, method: str, path: str, request: Json, options: Any = None) -> Iterator[Any]:
        if not (call := self._call(path, options)).hints:
            yield from self._plain.request_streamed(method, path, request, call.options)
            return

        def send(body: Json) -> Iterator[Json]:
            with contextlib.closing(self._plain.request_streamed(method, path, body, call.options)) as chunks:
                yield from map(call.read, chunks)

        with contextlib.closing(self._calls.make(request, call.hints, call.names, send)[1]) as events:
            yield from map(call.written, events)

    async def async_request_streamed(self, method: str, path: str, request: Json, options: Any = None) -> Any:
        if not (call := self._call(path, options)).hints:
            return await self._plain.async_request_streamed(method, path, request, call.options)

        async def send(body: Json) -> AsyncIterator[Json]:
            opened = await self._plain.async_request_streamed(method, path, body, call.options)
            async with contextlib.aclosing(opened) as chunks:
                async for chunk in chunks:
                    yield call.read(chunk)

        async def written(events: Any) -> AsyncIterator[Any]:
            async with contextlib.aclosing(events):
                async for event in events:
                    yield call.written(event)

        return written((await self._calls.amake(request, call.hints, call.names, send))[1])


class _Call:
    """One call's options, and the way between the SDK's HTTP responses and their JSON."""

    def __init__(self, hints: Hints | None, names: Json, options: Any) -> None:
        """`hints` is None for a request that is not fitted."""
        headers = field_of(options, "headers")
        self.hints, self.names, self.options = hints, named_in(names, headers), options
        if named_in(headers):
            cleaned = {"headers": without_ours(headers)}
            self.options = options | cleaned if isinstance(options, dict) else options.model_copy(update=cleaned)
        self._last: Any = None

    def read(self, response: Any) -> Json:
        self._last = response
        body: Json = json.loads(response.body or "{}")
        return body

    def written(self, body: Json) -> Any:
        """The SDK drops fields that it does not know, so the bill of hidden rounds goes in a header."""
        bill = {"x-backscroll-usage": json.dumps(body[BILL_KEY])} if BILL_KEY in body else {}
        return self._last.model_copy(update={"body": json.dumps(body), "headers": (self._last.headers or {}) | bill})
