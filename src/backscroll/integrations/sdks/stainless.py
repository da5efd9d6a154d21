"""Wraps the official OpenAI and Anthropic clients, which the Stainless generator made alike.

Every method of both SDKs that reaches a model goes through the client's `post`, so that is where we fit.
"""

import functools
import inspect
from collections.abc import Mapping
from typing import Any

from backscroll.engine import Conversation, Hints
from backscroll.integrations.sdks import private_api as sdk_private_api
from backscroll.integrations.sdks.calls import HEADER, OWNER_HEADER, Calls, belonging_to
from backscroll.integrations.sdks.json_relay import JsonRelay
from backscroll.jsonio import Json
from backscroll.wire import WIRES, route_of
from backscroll.wire.transport import Route
from backscroll.wire.unmanaged import unmanaged_at


def recognises(client: Any) -> bool:
    return all(callable(getattr(client, name, None)) for name in ("post", "with_options"))


def wrapped(client: Any, calls: Calls) -> Any:
    base: Any = getattr(type(client), "_backscroll_base", type(client))
    # A subclass, because `with_options` makes a new client of the same class.
    members = {
        "_backscroll_base": base,
        "post": (_apost if inspect.iscoroutinefunction(base.post) else _post)(base, calls),
        "close": _closing(base, calls),
    }
    if hasattr(base, "messages"):
        members["beta"] = _unthreaded(base)
    if hasattr(base, "responses"):
        members["responses"] = _watching_sockets(base, calls)
    fitted = client.with_options()
    fitted.__class__ = type(base.__name__, (base,), members)
    sdk_private_api.check(fitted)
    return fitted


class _Call:
    """One call's arguments, taken apart."""

    def __init__(self, client: Any, route: Route, arguments: Json, *, recalls: bool) -> None:
        self.arguments, self.options = arguments, dict(arguments.get("options") or {})
        given = {**client.default_headers, **(self.options.get("headers") or {})}
        self.headers = {name.lower(): value for name, value in given.items() if isinstance(value, str)}
        self.request = {**arguments["body"], **(self.options.pop(sdk_private_api.EXTRA_BODY, None) or {})}
        self.wire, self.hints = WIRES[route.wire], Hints(wire=route.wire, model=route.model)
        # Usage that we ask for comes in an event that the caller does not expect, and a raw response cannot hide it.
        self.recalls, self.wants_raw = recalls, sdk_private_api.RAW_RESPONSE_HEADER in self.headers
        self.usage_option = {} if self.wants_raw and not recalls else self.wire.usage_option(self.request)

    def drops_usage_option(self, error: Exception) -> bool:
        """Some servers refuse fields that they do not know, and say which. Returns whether to send again."""
        words = f"{error} {getattr(error, 'body', '')}"
        is_refused = getattr(error, "status_code", 0) in (400, 422) and any(name in words for name in self.usage_option)
        if is_refused:
            self.usage_option = {}
        return is_refused

    def fitted(self, body: Json) -> Json:
        given = self.options.get("headers") or {}
        headers = {name: value for name, value in given.items() if name.lower() not in (HEADER, OWNER_HEADER)}
        if self.recalls and not self.wants_raw:
            headers[sdk_private_api.RAW_RESPONSE_HEADER] = sdk_private_api.RAW_RESPONSE
        headers |= self.wire.extra_headers(body, self.headers)
        return self.arguments | {"body": body | self.usage_option, "options": self.options | {"headers": headers}}

    def finish(self, chat: Conversation, response: Any) -> Any:
        if self.usage_option and hasattr(response, "hides"):
            response.hides = self.wire.is_usage_only
        return belonging_to(chat, response)


def _read(client: Any, path: str, arguments: Json, calls: Calls) -> _Call | None:
    if what := unmanaged_at(path.partition("?")[0]):
        calls.passes(what)
    route = route_of(path.partition("?")[0])
    # A request to count tokens is no step of a conversation.
    if not route or route.counts or not isinstance(arguments.get("body"), Mapping):
        return None
    call = _Call(client, route, arguments, recalls=calls.recall and route.generates)
    return None if call.wire.has_no_history(call.request) else call


def _post(base: Any, calls: Calls) -> Any:
    def post(client: Any, path: str, **arguments: Any) -> Any:
        send = functools.partial(base.post, client, path)
        if (call := _read(client, path, arguments, calls)) is None:
            return send(**arguments)

        def send_fitted(body: Json) -> Any:
            try:
                return send(**call.fitted(body))
            except Exception as error:
                if not call.drops_usage_option(error):
                    raise
            return send(**call.fitted(body))

        id, owner = call.headers.get(HEADER), call.headers.get(OWNER_HEADER)
        if not call.recalls:
            return call.finish(*calls.without_recall().make(call.request, call.hints, id, send_fitted, owner))
        relay = JsonRelay(call.wire, streams=bool(arguments.get("stream")), hides_usage=lambda: call.usage_option)
        chat, reply = calls.make(call.request, call.hints, id, lambda body: relay.read(send_fitted(body)), owner)
        raw = relay.written(reply)
        return belonging_to(chat, raw if call.wants_raw else raw.parse())

    return post


def _apost(base: Any, calls: Calls) -> Any:
    async def post(client: Any, path: str, **arguments: Any) -> Any:
        send = functools.partial(base.post, client, path)
        if (call := _read(client, path, arguments, calls)) is None:
            return await send(**arguments)

        async def send_fitted(body: Json) -> Any:
            try:
                return await send(**call.fitted(body))
            except Exception as error:
                if not call.drops_usage_option(error):
                    raise
            return await send(**call.fitted(body))

        id, owner = call.headers.get(HEADER), call.headers.get(OWNER_HEADER)
        if not call.recalls:
            return call.finish(*await calls.without_recall().amake(call.request, call.hints, id, send_fitted, owner))
        relay = JsonRelay(call.wire, streams=bool(arguments.get("stream")), hides_usage=lambda: call.usage_option)

        async def send_for_json(body: Json) -> Any:
            return await relay.aread(await send_fitted(body))

        chat, reply = await calls.amake(call.request, call.hints, id, send_for_json, owner)
        raw = await relay.awritten(reply)
        return belonging_to(chat, raw if call.wants_raw else await raw.parse())

    return post


def _closing(base: Any, calls: Calls) -> Any:
    def close(client: Any) -> Any:
        calls.close()
        return base.close(client)

    return close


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
