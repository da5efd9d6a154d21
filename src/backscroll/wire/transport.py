"""The half of a wire format that concerns its journey: paths, headers, streams, usage and errors."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Mapping
from typing import Any, ClassVar, Literal, NamedTuple

from backscroll.jsonio import Json
from backscroll.wire import refusals, usage
from backscroll.wire.framing import Framing, ServerSentEvents
from backscroll.wire.streaming import Assembly, CallFilter
from backscroll.wire.usage import Usage

# An "opening" event says nothing yet, so a refusal may still follow it. After a "closing" one the usage is complete.
Phase = Literal["opening", "content", "closing"]


class Route(NamedTuple):
    """What a path says about a request that holds a history."""

    wire: str
    counts: bool = False  # It only asks how many tokens the request has.
    model: str = ""  # For formats that name the model in the URL.
    streams: bool = False  # For formats that ask for a stream in the URL.
    generates: bool = True  # Otherwise the provider only compacts the history, and no tool can be called.


class WindowSource(NamedTuple):
    """A place where a server may tell the size of a model's window."""

    path: str
    read: Callable[[Any], Any]  # From the JSON that it answers, which may be anything, to the size.
    body: Json | None = None  # With a body it is asked by POST, and otherwise by GET.


class Transport(ABC):
    """The base of `Wire`. The proxy, `wrap` and the summarizer all go by these methods, so they cannot disagree."""

    name: str  # What users call the format. Stores hold it too.
    paths: ClassVar[Mapping[str, bool]] = {}  # The endings of its paths, and whether each only counts tokens.
    own_headers: tuple[str, ...] = ()  # Headers that its clients, and no others, send with every request.

    # Paths and headers.

    def route(self, path: str) -> Route | None:
        """The route of a path that has no query and no spare slashes, if it is one of this format's."""
        # Only the end counts, since clients put deployments and gateways' names before it.
        return next((Route(self.name, counts) for end, counts in self.paths.items() if path.endswith(end)), None)

    def upstream_path(self, base: bytes, path: bytes) -> bytes:
        """Where the proxy sends a client's path. `base` is the path of the upstream's URL."""
        return base + path

    @abstractmethod
    def endpoint(self, url: str, model: str, key: str) -> tuple[str, dict[str, str]]:
        """The URL and headers with which we call a model ourselves, from a base URL and a key that may be empty."""

    def extra_headers(self, body: Json, given: Mapping[str, str]) -> dict[str, str]:
        """Headers that a fitted body needs, to replace the caller's. `given` has its names in lower case."""
        return {}

    def objection(self, headers: Mapping[str, str]) -> str | None:
        """Why a request with these headers cannot go through the proxy, if it cannot."""
        return None

    def has_no_history(self, body: Mapping[str, Any]) -> bool:
        """Whether a request on one of the routes is whole without any history, and so goes out untouched."""
        return False

    def window_sources(self, model: str, stated: int | None = None) -> list[WindowSource]:
        """Where to ask a server for a model's window, in order. `stated` is the one that the request asks for."""
        return []

    # Streams.

    def streams(self, body: Mapping[str, Any], route: Route) -> bool:
        """Whether a request asks for a stream."""
        return route.streams or body.get("stream") is True

    def framing(self, content_type: str, *, expected: bool) -> Framing | None:
        """How a reply of this media type is cut into events, or None if it is not a stream."""
        is_stream = content_type == "text/event-stream" or (expected and content_type == "text/plain")
        return ServerSentEvents() if is_stream else None

    def assembly(self) -> Assembly:
        """What adds a stream's events up to a response. Without one, a streamed reply is not stored."""
        return Assembly()

    def call_filter(self, hidden: Container[str]) -> CallFilter:
        """What takes the calls to some tools out of a stream."""
        raise NotImplementedError(f"streams in the {self.name} format cannot be edited")

    def phase(self, event: Any) -> Phase:
        """Where an event stands in its stream. The end of a stream closes it too."""
        return "content"

    # Usage. An event or a response may be JSON or an SDK's object.

    def usage_option(self, body: Mapping[str, Any]) -> Json:
        """The fields to add so that a stream reports its usage. Empty if it does anyway, or if the caller chose."""
        return {}

    def is_usage_only(self, event: Any) -> bool:
        """Whether an event is there only because of `usage_option`, so that the caller does not expect it."""
        return False

    def usage_fields(self, event: Any) -> Json:
        """The raw usage in a response or in one event. A stream's later fields overwrite its earlier ones."""
        return usage.usage_fields(event)

    def read_usage(self, fields: Json) -> Usage | None:
        """What `usage_fields` found, in our terms. The default reads the names that OpenAI and Anthropic use."""
        return usage.read_usage(fields)

    # Errors. Whether one is an overflow is told from its words, in `refusals`, since gateways pass on any provider's.

    def error_in(self, event: Any) -> Any:
        """The error that a response or an event carries although its status was 200, or None."""
        return refusals.error_in(event)

    def error_event(self, message: str) -> Json:
        """An error of our own, in a stream that has begun."""
        return self.error_body(502, message, None)

    def error_body(self, status: int, message: str, code: str | None) -> Json:
        """An error of our own, in the shape that the format's SDKs expect."""
        kind = "api_error" if status >= 500 else "invalid_request_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}
