"""Wraps `google.genai.Client`. Its private `_api_client` gets each request as JSON, from chats and tool loops too."""

import copy
import functools
import inspect
import json
from typing import Any

from backscroll.engine import BILL_KEY, Codec
from backscroll.integrations.sdks.calls import Call, Calls, named_in, sending_without_ours, without_ours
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

    def __getattr__(self, name: str) -> Any:
        return functools.partial(self._request, name) if name in _METHODS else getattr(self._plain, name)

    def _request(self, name: str, method: str, path: str, request: Json, options: Any = None) -> Any:
        """Any of the four methods. For an async one, the result is to be awaited."""
        headers, route, last = field_of(options, "headers"), route_of(path.partition("?")[0]), None
        if named_in(headers):
            cleaned = {"headers": without_ours(headers)}
            options = options | cleaned if isinstance(options, dict) else options.model_copy(update=cleaned)

        def send(body: Json) -> Any:
            return getattr(self._plain, name)(method, path, body, options)

        def read(response: Any) -> Any:
            nonlocal last
            last = response
            return json.loads(response.body or "{}")

        def write(body: Json) -> Any:
            # The SDK drops fields that it does not know, so the bill of hidden rounds goes in a header.
            bill = {"x-backscroll-usage": json.dumps(body[BILL_KEY])} if BILL_KEY in body else {}
            return last and last.model_copy(update={"body": json.dumps(body), "headers": (last.headers or {}) | bill})

        if not route or route.counts:
            return send(request)
        call = Call(self._calls, request, route, named_in(self._names, headers))
        return (call.arun if name.startswith("async") else call.run)(send, Codec(read, write))
