"""Sends a wrapped client's model calls through the engine, whichever SDK they come from."""

import contextlib
import copy
import functools
import weakref
from collections.abc import Callable, Mapping
from typing import Any

from backscroll import jsonio
from backscroll.engine import (
    AS_IT_IS,
    Attempt,
    Bill,
    Codec,
    Conversation,
    Engine,
    Hints,
    ModelCall,
    arun,
    begin,
    begin_on_thread,
    owner_of,
    run,
    warn_unmanaged,
)
from backscroll.errors import InvalidRequestError
from backscroll.jsonio import Json
from backscroll.wire.transport import Route

HEADER, OWNER_HEADER = OUR_HEADERS = ("x-backscroll-conversation", "x-backscroll-owner")
# The conversation and the bill of each response that is still in use, by the response's `id`.
origins: dict[int, tuple[Conversation, Bill]] = {}


class Calls:
    """The model calls of one wrapped client, which go to one conversation or, with an engine, to many."""

    def __init__(self, source: Conversation | Engine, *, recall: bool | None) -> None:
        self._source, self.recall = source, recall

    def fit(self, request: Json, hints: Hints, names: Json) -> tuple[Conversation, Attempt]:
        if isinstance(chat := self._source, Engine):
            return chat.for_owner(names.get(OWNER_HEADER)).begin(request, hints, names.get(HEADER))
        for header, own in ((HEADER, chat.id), (OWNER_HEADER, owner_of(chat))):
            if names.get(header, own) != own:
                raise InvalidRequestError(
                    f"{header} is {names[header]!r}, but this client was wrapped for the conversation {chat.id!r} "
                    "alone. To serve many, give wrap the options in place of a Conversation"
                )
        return chat, begin(chat, request, hints)

    def passes(self, what: str) -> None:
        """Something such as "a batch" takes a history to the model without being fitted."""
        warn_unmanaged(self._source, what)

    def close(self) -> None:
        if isinstance(self._source, Engine):
            self._source.close()


class Call:
    """One model call of a wrapped client. `engine/call/drivers.py` says what `send` and `codec` do."""

    def __init__(self, calls: Calls, request: Json, route: Route, names: Json, window: int | None = None) -> None:
        """`names` is what `named_in` found."""
        self._fit, self._request = functools.partial(calls.fit, names=names), request
        self._hints = Hints(wire=route.wire, model=route.model, window=window, recall=route.generates and calls.recall)

    def run(self, send: Callable[[Json], Any], codec: Codec = AS_IT_IS) -> Any:
        return self.own(run(self._start(*self._fit(self._request, self._hints)), send, codec))

    async def arun(self, send: Callable[[Json], Any], codec: Codec = AS_IT_IS) -> Any:
        begun = await begin_on_thread(self._fit, self._request, self._hints)
        return self.own(await arun(self._start(*begun), send, codec))

    def _start(self, chat: Conversation, first: Attempt) -> ModelCall:
        call = ModelCall(first, asks_usage=True)
        self._origin = (chat, call.bill)
        return call

    def own(self, response: Any) -> Any:
        """Note that a response came of this call for as long as it lives, and return it."""
        with contextlib.suppress(TypeError):  # Plain JSON cannot be referred to weakly.
            weakref.finalize(response, origins.pop, id(response), None)
            origins[id(response)] = self._origin
        return response


def named_in(*headers: Mapping[str, Any] | None) -> Json:
    """The conversation and the owner that some headers name, by our header. Later ones win, as in the SDKs."""
    ours = {name.lower(): value for each in headers for name, value in (each or {}).items()}
    names = {name: ours[name] for name in OUR_HEADERS if name in ours and not jsonio.is_omitted(ours[name])}
    for name, value in names.items():
        if not (value and isinstance(value, str)):  # It may be a user's id that is missing.
            raise InvalidRequestError(f"{name} must be a text that is not empty, but is {value!r}")
    return names


def without_ours(headers: Mapping[str, Any] | None) -> Json:
    return {name: value for name, value in (headers or {}).items() if name.lower() not in OUR_HEADERS}


def sending_without_ours(http: Any) -> Any:
    """An httpx client on the same connections, which does not have our headers among its own."""
    if http is None or not named_in(http.headers):
        return http
    cleaned = copy.copy(http)
    cleaned.headers = without_ours(http.headers)
    return cleaned
