"""Sends a wrapped client's model calls through the engine, whichever SDK they come from."""

import copy
import weakref
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from backscroll import jsonio
from backscroll.engine import (
    Bill,
    Conversation,
    Engine,
    Hints,
    ModelCall,
    abegin,
    arun,
    begin,
    owner_of,
    run,
    warn_unmanaged,
)
from backscroll.errors import InvalidRequestError
from backscroll.jsonio import Json
from backscroll.wire.transport import Route

HEADER, OWNER_HEADER = OUR_HEADERS = ("x-backscroll-conversation", "x-backscroll-owner")


class Origin(NamedTuple):
    """What a response came of."""

    chat: Conversation
    bill: Bill

    def of(self, response: Any) -> Any:
        """Remember this for as long as the response lives, and return the response."""
        if type(response) not in (dict, str):
            origins[id(response)] = self
            weakref.finalize(response, origins.pop, id(response), None)
        return response


origins: dict[int, Origin] = {}


class Calls:
    """The model calls of one wrapped client, which go to one conversation or, with an engine, to many.

    `send` takes a fitted body. It returns the response as JSON, or an iterator over the events of a stream.
    """

    def __init__(self, source: Conversation | Engine, *, recall: bool | None) -> None:
        self._source, self.recall = source, recall

    def make(self, request: Json, hints: Hints, names: Json, send: Callable[[Json], Any]) -> tuple[Origin, Any]:
        """`names` is what `named_in` found."""
        if isinstance(self._source, Engine):
            chat, first = self._source.for_owner(names.get(OWNER_HEADER)).begin(request, hints, names.get(HEADER))
        else:
            chat, first = self._source, begin(_agreeing(self._source, names), request, hints)
        call = ModelCall(first, asks_usage=True)
        return Origin(chat, call.bill), run(call, send)

    async def amake(self, request: Json, hints: Hints, names: Json, send: Callable[[Json], Any]) -> tuple[Origin, Any]:
        if isinstance(self._source, Engine):
            engine = self._source.for_owner(names.get(OWNER_HEADER))
            chat, first = await engine.abegin(request, hints, names.get(HEADER))
        else:
            chat, first = self._source, await abegin(_agreeing(self._source, names), request, hints)
        call = ModelCall(first, asks_usage=True)
        return Origin(chat, call.bill), await arun(call, send)

    def hints(self, route: Route) -> Hints:
        return Hints(wire=route.wire, model=route.model, recall=route.generates and self.recall)

    def passes(self, what: str) -> None:
        """Something such as "a batch" takes a history to the model without being fitted."""
        warn_unmanaged(self._source, what)

    def close(self) -> None:
        if isinstance(self._source, Engine):
            self._source.close()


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


def _agreeing(chat: Conversation, names: Json) -> Conversation:
    for header, own in ((HEADER, chat.id), (OWNER_HEADER, owner_of(chat))):
        if names.get(header, own) != own:
            raise InvalidRequestError(
                f"{header} is {names[header]!r}, but this client was wrapped for the conversation {chat.id!r} alone. "
                "To serve many, give wrap the options in place of a Conversation"
            )
    return chat
