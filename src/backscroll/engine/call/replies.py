"""Reads a reply on its way to the caller: for its usage, for a copied placeholder, and to store it."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from backscroll import jsonio
from backscroll.core.text import PLACEHOLDER
from backscroll.engine.call.attempt import Attempt, Said
from backscroll.engine.call.chains import can_be_named
from backscroll.engine.state import held
from backscroll.errors import InvalidRequestError, StoreError
from backscroll.jsonio import Json
from backscroll.telemetry.events import warning
from backscroll.wire.arguments import arguments_in
from backscroll.wire.base import Wire
from backscroll.wire.blocks import field_of
from backscroll.wire.framing import END
from backscroll.wire.request import Request
from backscroll.wire.usage import Usage

ReadResponse = Callable[[Any], tuple[Usage | None, Said | None]]  # For a framework's own kind of response.
BILL_KEY = "backscroll_usage"
UNREADABLE = (LookupError, TypeError, AttributeError, InvalidRequestError)
_NEWEST = 20  # How many of a request's items are searched for the model's last turn.
_COPIED = "the model copied a placeholder into a call of the reply that is arriving; do not run that call"


@dataclass
class Bill:
    """What the provider reported for all the requests of one call. The input includes the cached and written tokens."""

    requests: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0

    def add(self, usage: Usage) -> None:
        self.input_tokens += usage.input
        self.cached_tokens += usage.cached
        self.cache_write_tokens += usage.written
        self.output_tokens += usage.output

    def added_to(self, response: Any) -> Any:
        """A response or an event with the bill beside its usage, unless that usage is the whole bill."""
        if self.requests < 2 or not isinstance(response, dict):
            return response
        inner = (key for key, value in response.items() if isinstance(value, dict) and "usage" in value)
        key = None if "usage" in response else next(inner, None)
        return response | ({key: self.added_to(response[key])} if key else {BILL_KEY: asdict(self)})

    def added_to_last(self, wire: Wire, events: list[Any]) -> list[Any]:
        """The events that end a stream, with the bill in the one that has the usage, or else in the last."""
        spoken = [each for each in events if each is not END]
        last = next(filter(wire.usage_fields, reversed(spoken)), None) or next(iter(spoken[-1:]), None)
        return [self.added_to(each) if each is last else each for each in events]


class Reply:
    """The answer to one request. `keep` stores what has come of it, and the other methods do no I/O."""

    def __init__(self, attempt: Attempt, bill: Bill | None = None, read: ReadResponse | None = None) -> None:
        self.attempt, self._wire, self._bill, self._read = attempt, attempt.request.wire, bill or Bill(), read
        self._bill.requests += 1
        self.response: Any = None  # The whole response, once there is one. A stream's is put together from its events.
        self._assembly = self._wire.assembly()
        self._fields: Json = {}
        self._has_events = self._has_failed = self._is_stored = self._is_cut = False
        # A request that was sent whole shows no placeholder to copy.
        self._tail: str | None = None if attempt.is_unchanged else ""

    def take(self, response: Any) -> None:
        """A response that came in one piece."""
        body = _body_of(response)
        self._watch(body)
        self._fields = {} if self._read else self._wire.usage_fields(body)
        self._has_failed = bool(self._wire.error_in(body))
        self.response = None if self._has_failed else body

    def hear(self, event: Any) -> None:
        """The next event of a stream."""
        if event is END or event == {}:
            return
        self._fields |= self._wire.usage_fields(event)
        self._watch(event)
        self._has_failed = self._has_failed or bool(self._wire.error_in(event))
        if self._has_failed or (self._is_stored and not self._is_cut):
            return
        if self.attempt.is_held and self.attempt.position.session.journal.closed:
            raise StoreError("the conversation is closed, so this reply cannot be added to it; read the stream first")
        try:
            self._assembly.add(event if isinstance(event, dict) else jsonio.plain(event, "an event of the stream"))
        except UNREADABLE as error:
            self._has_failed = True
            if self.attempt.is_held:
                raise held.unreadable(self._wire) from error
        self._has_events = True
        if self.attempt.is_held:  # The caller may leave its loop with `break`, and then close the conversation.
            self.attempt.position.end_stream = self._end_early
        if self._assembly.is_whole and not self._is_stored:
            self.response = self._assembly.response()

    def is_due(self, event: Any) -> bool:
        """Whether there is something to store, now that this event has been heard."""
        is_closing = event is END or self._wire.phase(event) == "closing"
        return self._has_reply or (is_closing and bool(self._fields))

    @property
    def is_pending(self) -> bool:
        return self._has_reply or bool(self._fields) or not self._is_stored

    @property
    def _has_reply(self) -> bool:
        return self.response is not None and not self._is_stored

    def cut_short(self, *, by_caller: bool) -> None:
        """If the provider broke off, nothing is stored, so that the caller can send the same request again."""
        if by_caller and self._has_events and not self._has_failed and self.response is None:
            self.response, self._is_cut = self._assembly.response(), True

    def end(self) -> None:
        """The stream is over."""
        self.cut_short(by_caller=True)
        # Events in another format add up to nothing, and a turn of a held history would be lost in silence.
        if self._is_cut and self.attempt.is_held and self.response == self._wire.assembly().response():
            raise held.unreadable(self._wire)

    def _end_early(self) -> None:
        self.cut_short(by_caller=True)
        self.keep()

    @property
    def whole(self) -> Json | None:
        """The response, if the model finished it and it is JSON."""
        return self.response if isinstance(self.response, dict) and not (self._is_cut or self._has_failed) else None

    def keep(self, results: Sequence[Json] = (), *, is_hidden: bool = False, shown_id: str = "") -> None:
        """Store the usage and the reply, with our `results`. The next step stores a hidden round.

        The reply is paid for, so it reaches the caller even if the store fails.
        """
        attempt, has_reply = self.attempt, self._has_reply
        usage, said = self._wire.read_usage(self._fields), None
        self._fields, self._is_stored = {}, True
        if has_reply and self._read:
            usage, said = self._read(self.response)
        elif has_reply and not (attempt.is_held or is_hidden or self._is_cut):
            said = self._said(results, shown_id)
        if usage:
            self._bill.add(usage)
        attempt.done(usage, said)
        try:
            if has_reply and attempt.is_held:
                held.add_reply(attempt.position, self._wire, self.response, is_whole=not self._is_cut)
                held.add(attempt.position, results, wire=self._wire.name, ends_step=True)
        except StoreError as error:
            attempt.position.session.journal.emit(warning("store.failed", f"the reply was not stored: {error}"))

    def _said(self, results: Sequence[Json], shown_id: str) -> Said | None:
        """None for anything but a reply: a caller's `send` may return whatever it likes."""
        wire, request = self._wire, self.attempt.request
        try:
            response = (
                jsonio.plain(self.response, "the reply") if hasattr(self.response, "model_dump") else self.response
            )
            items = wire.read_reply(response).items
        except UNREADABLE:
            return None
        if can_be_named(request, response):
            return Said(items, results, response["id"], shown_id)
        return Said(items if results or len(items) != 1 else [_spelled_as_before(items[0], request)], results)

    def _watch(self, event: Any) -> None:
        """A copied placeholder is reported before its call can run. That call has no reference yet."""
        if self._tail is not None:
            text = self._tail + arguments_in(self._wire, event)
            self._tail = None if PLACEHOLDER in text else text[-len(PLACEHOLDER) :]  # A stream may cut it anywhere.
            if self._tail is None:
                self.attempt.position.session.journal.emit(warning("placeholder.copied", _COPIED, ref=None))


def _spelled_as_before(item: Json, request: Request) -> Json:
    """Clients add and drop empty fields. A reply that is stored as it will come back need not be stored again."""
    last = next(
        (each for each in reversed(request.items[-_NEWEST:]) if field_of(each, "role") == item.get("role")), None
    )
    if not isinstance(last, dict):
        return item
    content = request.wire.content_key
    empty = {key: value for key, value in last.items() if not value and key != content}
    return empty | {key: value for key, value in item.items() if value or (key in last and key not in empty)}


def usage_in(wire: Wire, response: Any) -> Usage | None:
    return wire.read_usage(wire.usage_fields(_body_of(response)))


def _body_of(response: Any) -> Any:
    """The SDKs' raw responses, and plain HTTP ones, have the provider's answer in their body."""
    http = getattr(response, "http_response", response)
    if getattr(http, "is_closed", False) is True and hasattr(http, "json"):
        try:
            return http.json()
        except (ValueError, RuntimeError):
            return None
    return response
