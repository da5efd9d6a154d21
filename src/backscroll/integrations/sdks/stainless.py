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

from backscroll.integrations.sdks import private_api as sdk_private_api
from backscroll.integrations.sdks.calls import OUR_HEADERS, Calls, named_in
from backscroll.jsonio import Json
from backscroll.wire import WIRES, route_of
from backscroll.wire.relay import STALE_HEADERS, Relay
from backscroll.wire.transport import Route
from backscroll.wire.unmanaged import unmanaged_at


def recognises(client: Any) -> bool:
    return all(callable(getattr(client, name, None)) for name in ("post", "with_options"))


def wrapped(client: Any, calls: Calls) -> Any:
    base: Any = getattr(type(client), "_backscroll_base", type(client))

    def close(client: Any) -> Any:
        calls.close()
        return base.close(client)

    def prepare_request(client: Any, request: Any) -> Any:
        for name in OUR_HEADERS:
            request.headers.pop(name, None)
        return base._prepare_request(client, request)

    # A subclass, because `with_options` makes a new client of the same class.
    members = {
        "_prepare_request": prepare_request,
        "_backscroll_base": base,
        "post": (_apost if inspect.iscoroutinefunction(base.post) else _post)(base, calls),
        "close": close,
    }
    if hasattr(base, "messages"):
        members["beta"] = _unthreaded(base)
    if hasattr(base, "responses"):
        members["responses"] = _watching_sockets(base, calls)
    fitted = client.with_options()
    fitted.__class__ = type(base.__name__, (base,), members)
    fitted = fitted.with_options()  # Some clients bind their resources to `post` as they are made.
    sdk_private_api.check(fitted)
    return fitted


class _Call:
    """One call's arguments, taken apart, and the way back from JSON to the SDK's own objects.

    We ask the SDK for its raw response, and put an HTTP response of our own into that. So the SDK parses the outcome as
    it would any other, whichever of its methods was called.
    """

    def __init__(self, client: Any, route: Route, arguments: Json, calls: Calls) -> None:
        self._arguments, self._options = arguments, dict(arguments.get("options") or {})
        given = (client._client.headers, client.default_headers, self._options.get("headers") or {})
        self._headers = {name.lower(): v for each in given[1:] for name, v in each.items() if isinstance(v, str)}
        self.wire = WIRES[route.wire]
        self.request = {**arguments["body"], **(self._options.pop(sdk_private_api.EXTRA_BODY, None) or {})}
        self.made = calls.begin(self.request, route, named_in(*given))
        self.wants_raw = sdk_private_api.RAW_RESPONSE_HEADER in self._headers
        self.relay, self._began = Relay(self.wire, streams=bool(arguments.get("stream"))), time.monotonic()
        self.raw: Any = None  # The SDK's newest raw response.

    def fitted(self, body: Json) -> Json:
        headers = {**(self._options.get("headers") or {}), **self.wire.extra_headers(body, self._headers)}
        headers |= {} if self.wants_raw else {sdk_private_api.RAW_RESPONSE_HEADER: sdk_private_api.RAW_RESPONSE}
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


def _read(client: Any, path: str, arguments: Json, calls: Calls) -> _Call | None:
    if what := unmanaged_at(path.partition("?")[0]):
        calls.passes(what)
    route = route_of(path.partition("?")[0])
    # A request to count tokens is no step of a conversation.
    if not route or route.counts or not isinstance(arguments.get("body"), Mapping):
        return None
    call = _Call(client, route, arguments, calls)
    return None if call.wire.has_no_history(call.request) else call


def _post(base: Any, calls: Calls) -> Any:
    def post(client: Any, path: str, **arguments: Any) -> Any:
        if (call := _read(client, path, arguments, calls)) is None:
            return base.post(client, path, **arguments)

        def send(body: Json) -> Any:
            call.raw = base.post(client, path, **call.fitted(body))
            return call.relay.read(call.raw.http_response)

        raw = call.holding(call.made.run(send))
        return call.made.own(raw if call.wants_raw else raw.parse())

    return post


def _apost(base: Any, calls: Calls) -> Any:
    async def post(client: Any, path: str, **arguments: Any) -> Any:
        if (call := _read(client, path, arguments, calls)) is None:
            return await base.post(client, path, **arguments)

        async def send(body: Json) -> Any:
            call.raw = await base.post(client, path, **call.fitted(body))
            return await call.relay.aread(call.raw.http_response)

        raw = call.holding(await call.made.arun(send))
        return call.made.own(raw if call.wants_raw else await raw.parse())

    return post


def _watching_sockets(base: Any, calls: Calls) -> Any:
    """What is sent over a WebSocket never reaches `post`."""

    def responses(client: Any) -> Any:
        resource = base.responses.__get__(client)
        if connect := getattr(resource, "connect", None):

            @functools.wraps(connect)
            def warned(*arguments: Any, **options: Any) -> Any:
                calls.passes("a WebSocket connection")
                return connect(*arguments, **options)

            resource.connect = warned
        return resource

    return functools.cached_property(responses)


def _unthreaded(base: Any) -> Any:
    """Unless told not to, Anthropic's tool runner leaves the history with the provider, where it cannot be fitted."""

    def beta(client: Any) -> Any:
        resource = base.beta.__get__(client)
        runner = getattr(resource.messages, "tool_runner", None)
        if runner and "thread" in inspect.signature(runner).parameters:
            resource.messages.tool_runner = functools.partial(runner, thread=False)
        return resource

    return functools.cached_property(beta)
