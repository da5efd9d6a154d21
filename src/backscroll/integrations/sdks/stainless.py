"""Wraps the official OpenAI and Anthropic clients, which the Stainless generator made alike.

Every method of both SDKs that reaches a model goes through the client's `post`, so that is where we fit.
"""

import datetime
import functools
import importlib
import inspect
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any

from backscroll.integrations.sdks import private_api
from backscroll.integrations.sdks.calls import OUR_HEADERS, Call, Calls, named_in
from backscroll.jsonio import Json
from backscroll.wire import WIRES, route_of
from backscroll.wire.relay import STALE_HEADERS, Relay
from backscroll.wire.transport import Route
from backscroll.wire.unmanaged import unmanaged_at


def recognises(client: Any) -> bool:
    return all(callable(getattr(client, name, None)) for name in ("post", "with_options"))


def wrapped(client: Any, calls: Calls) -> Any:
    base: Any = getattr(type(client), "_backscroll_base", type(client))
    # A subclass, because `with_options` makes a new client of the same class.
    ours = _AsyncFitted if inspect.iscoroutinefunction(base.post) else _SyncFitted
    subclass = type(base.__name__, (ours, base), {"_backscroll_base": base, "_backscroll_calls": calls})
    template: Any = object.__new__(subclass)
    vars(template).update(vars(client))
    fitted = template.with_options()  # It is made anew, since resources are bound to the `post` of their first client.
    private_api.check(fitted)
    return fitted


class _Fitted:
    """What a wrapped client does differently from `_backscroll_base`, the SDK's own class."""

    _backscroll_base: Any
    _backscroll_calls: Calls

    def _model_call(self, path: str, arguments: Json) -> "_Call | None":
        if what := unmanaged_at(path := path.partition("?")[0]):
            self._backscroll_calls.passes(what)
        # A request to count tokens is no step of a conversation.
        if not (route := route_of(path)) or route.counts or not isinstance(arguments.get("body"), Mapping):
            return None
        call = _Call(self, route, arguments, self._backscroll_calls)
        return None if call.wire.has_no_history(call.request) else call

    def _prepare_request(self, request: Any) -> Any:
        for name in OUR_HEADERS:
            request.headers.pop(name, None)
        return self._backscroll_base._prepare_request(self, request)

    def close(self) -> Any:
        self._backscroll_calls.close()
        return self._backscroll_base.close(self)

    @functools.cached_property
    def responses(self) -> Any:
        """What is sent over a WebSocket never reaches `post`."""
        resource = self._backscroll_base.responses.__get__(self)
        if connect := getattr(resource, "connect", None):

            @functools.wraps(connect)
            def warned(*arguments: Any, **options: Any) -> Any:
                self._backscroll_calls.passes("a WebSocket connection")
                return connect(*arguments, **options)

            resource.connect = warned
        return resource

    @functools.cached_property
    def beta(self) -> Any:
        """By default, Anthropic's tool runner leaves the history with the provider, where it cannot be fitted."""
        resource = self._backscroll_base.beta.__get__(self)
        runner = getattr(getattr(resource, "messages", None), "tool_runner", None)
        if runner and "thread" in inspect.signature(runner).parameters:
            resource.messages.tool_runner = functools.partial(runner, thread=False)
        return resource


class _SyncFitted(_Fitted):
    def post(self, path: str, **arguments: Any) -> Any:
        if (call := self._model_call(path, arguments)) is None:
            return self._backscroll_base.post(self, path, **arguments)

        def send(body: Json) -> Any:
            call.raw = self._backscroll_base.post(self, path, **call.fitted(body))
            return call.relay.read(call.raw.http_response)

        raw = call.holding(call.run(send))
        return call.own(raw if call.wants_raw else raw.parse())


class _AsyncFitted(_Fitted):
    async def post(self, path: str, **arguments: Any) -> Any:
        if (call := self._model_call(path, arguments)) is None:
            return await self._backscroll_base.post(self, path, **arguments)

        async def send(body: Json) -> Any:
            call.raw = await self._backscroll_base.post(self, path, **call.fitted(body))
            return await call.relay.aread(call.raw.http_response)

        raw = call.holding(await call.arun(send))
        return call.own(raw if call.wants_raw else await raw.parse())


class _Call(Call):
    """One call's arguments, taken apart, and the way back from JSON to the SDK's own objects.

    We ask the SDK for its raw response, and put an HTTP response of our own into that. So the SDK parses the outcome as
    it would any other, whichever of its methods was called.
    """

    def __init__(self, client: Any, route: Route, arguments: Json, calls: Calls) -> None:
        self._arguments, self._options = arguments, dict(arguments.get("options") or {})
        given = (client._client.headers, client.default_headers, self._options.get("headers") or {})
        self._headers = {name.lower(): v for each in given[1:] for name, v in each.items() if isinstance(v, str)}
        self.wire = WIRES[route.wire]
        self.request = {**arguments["body"], **(self._options.pop(private_api.EXTRA_BODY, None) or {})}
        super().__init__(calls, self.request, route, named_in(*given))
        self.wants_raw = private_api.RAW_RESPONSE_HEADER in self._headers
        self.relay, self._began = Relay(self.wire, streams=bool(arguments.get("stream"))), time.monotonic()
        self.raw: Any = None  # The SDK's newest raw response.

    def fitted(self, body: Json) -> Json:
        headers = {**(self._options.get("headers") or {}), **self.wire.extra_headers(body, self._headers)}
        headers |= {} if self.wants_raw else {private_api.RAW_RESPONSE_HEADER: private_api.RAW_RESPONSE}
        return self._arguments | {"body": body, "options": self._options | {"headers": headers}}

    def holding(self, reply: Any) -> Any:
        """The raw response, now with the call's reply or its stream of events."""
        raw, relay, given = self.raw, self.relay, self.raw.http_response
        http = importlib.import_module(type(given).__module__.partition(".")[0])  # The SDK's own HTTP library.

        async def frames(_: Any) -> AsyncIterator[bytes]:
            async for event in reply:
                yield relay.frame(event)

        body: Json
        if isinstance(reply, Iterator):
            members = {"__iter__": lambda _: map(relay.frame, reply), "close": lambda _: reply.close()}  # type: ignore[attr-defined]
            body = {"stream": type("Body", (http.SyncByteStream,), members)()}
        elif isinstance(reply, AsyncIterator):
            members = {"__aiter__": frames, "aclose": lambda _: reply.aclose()}  # type: ignore[attr-defined]
            body = {"stream": type("Body", (http.AsyncByteStream,), members)()}
        elif (body := {"content": relay.body(reply)})["content"] is given.content:
            return raw
        headers = [each for each in given.headers.raw if each[0].lower() not in STALE_HEADERS]
        raw.http_response = http.Response(given.status_code, headers=headers, request=given.request, **body)
        raw.http_response.elapsed = datetime.timedelta(seconds=time.monotonic() - self._began)
        return raw
