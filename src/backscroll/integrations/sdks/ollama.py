"""Wraps Ollama's clients. Their private `_request(cls, method, path, ...)` gets each request as JSON."""

import contextlib
import copy
import inspect
from collections.abc import Callable
from typing import Any

from cachetools import TTLCache

from backscroll.engine import Codec
from backscroll.integrations.sdks.calls import Call, Calls, named_in, sending_without_ours
from backscroll.integrations.unsupported import unsupported
from backscroll.jsonio import Json
from backscroll.wire import route_of
from backscroll.wire.ollama import Ollama
from backscroll.wire.transport import Route, WindowSource

_WIRE = Ollama()
_MODELS, _FRESH_SECONDS = 64, 300


def recognises(client: Any) -> bool:
    return any(base.__module__.startswith("ollama.") for base in type(client).__mro__)


def wrapped(client: Any, calls: Calls) -> Any:
    plain = getattr(client, "_backscroll_plain", client)
    if "_request" not in type(plain).chat.__code__.co_names or not hasattr(plain, "_client"):
        raise unsupported("ollama", "chat calls do not go through the client's _request method")
    hook, fitted = _Hook(plain, calls), object.__new__(type(plain))
    request = hook.arequest if inspect.iscoroutinefunction(plain._request) else hook.request
    vars(fitted).update(vars(hook.sender), _backscroll_plain=plain, _request=request, close=hook.close)
    return fitted


class _Hook:
    def __init__(self, plain: Any, calls: Calls) -> None:
        self._calls, self._names = calls, named_in(plain._client.headers)  # The SDK takes headers only for a client.
        self.sender = copy.copy(plain)
        self.sender._client = sending_without_ours(plain._client)
        self._windows: TTLCache[tuple[str, int | None], int | None] = TTLCache(_MODELS, _FRESH_SECONDS)

    def request(self, cls: Any, method: str, path: str, **arguments: Any) -> Any:
        if not (request := _chat_request(path, arguments)):
            return self.sender._request(cls, method, path, **arguments)
        key = (request["model"], _WIRE.stated_window(request))
        for source in [] if (window := self._windows.get(key)) else _WIRE.window_sources(*key):
            with contextlib.suppress(Exception):  # If the server is down, the chat call itself will say so.
                self._windows[key] = window = window or source.read(self._ask(source))
        return self._chat(Call.run, cls, path, arguments, window)

    async def arequest(self, cls: Any, method: str, path: str, **arguments: Any) -> Any:
        if not (request := _chat_request(path, arguments)):
            return await self.sender._request(cls, method, path, **arguments)
        key = (request["model"], _WIRE.stated_window(request))
        for source in [] if (window := self._windows.get(key)) else _WIRE.window_sources(*key):
            with contextlib.suppress(Exception):
                self._windows[key] = window = window or source.read(await self._ask(source))
        return await self._chat(Call.arun, cls, path, arguments, window)

    def _ask(self, source: WindowSource) -> Any:
        return self.sender._request(dict, "POST" if source.body else "GET", source.path, json=source.body)

    def _chat(self, run: Callable[..., Any], cls: Any, path: str, arguments: Json, window: int | None) -> Any:
        def send(body: Json) -> Any:
            return self.sender._request(dict, "POST", path, **arguments | {"json": body})

        call = Call(self._calls, arguments["json"], Route(_WIRE.name), self._names, window)
        return run(call, send, Codec(write=lambda reply: call.own(cls(**reply))))

    def close(self) -> Any:
        self._calls.close()
        return self.sender.close()


def _chat_request(path: str, arguments: Json) -> Json | None:
    request = arguments.get("json") or {}
    return request if route_of(path) and not _WIRE.has_no_history(request) else None
