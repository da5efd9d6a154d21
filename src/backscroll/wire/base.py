"""The interface of a wire format: the JSON in which one provider's API takes requests and gives replies.

To add a format, subclass `Wire` in a file of its own and list it in `wire/__init__.py`. The abstract methods are
enough to fit a history. Every other member has a default that suits a format without that feature.

Items and bodies that are passed in may be the caller's own objects. A method returns a changed copy and leaves its
arguments alone, unless its docstring says otherwise. An argument named `rendering` is explained in `wire/render.py`.
"""

import functools
from abc import abstractmethod
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from backscroll import jsonio
from backscroll.core.entries import Entry, Part, Path, Role
from backscroll.core.layout import Slot
from backscroll.core.view import View
from backscroll.errors import InvalidRequestError
from backscroll.jsonio import Json
from backscroll.wire.blocks import at_path, field_of, opaque, place_of
from backscroll.wire.identity import Marker, digest_of, quick_digest
from backscroll.wire.transport import Transport

# The keys under which a tool's definition may have its name and description.
TOOL_WRAPPERS = ("function", "custom", "toolSpec", "functionDeclarations", "function_declarations")


class Call(NamedTuple):
    """A tool call. Its arguments are an object or JSON text, whichever the format has."""

    id: str
    name: str
    arguments: Any


class Answer(NamedTuple):
    """What a model replied: the items to add to the history, and why it stopped."""

    items: list[Json]
    stop: Literal["done", "cut", "tool"]


@dataclass(slots=True)
class Rendered:
    """An item to send, with the slot of the layout that it came from."""

    item: Json
    slot: Slot
    pieces: tuple["Rendered", ...] = ()  # What the item was made of, in order, if text of ours was joined to it.

    @property
    def apart(self) -> tuple["Rendered", ...]:
        """The item as it was before anything was joined: one piece for each slot."""
        return self.pieces or (self,)


class Wire(Transport):
    """All that is known of one format. What concerns HTTP and streams is inherited from `Transport`."""

    provider: str  # Who defined the format, by the name that OpenTelemetry uses.
    key: str  # The field of a request that holds the history.
    content_key = "content"  # The field of an item that holds its blocks.
    model_key = "model"  # The field that names the model. Where the URL names it instead, see `Route`.
    model_role = "assistant"
    leading_roles: tuple[str, ...] = ()  # The roles of system messages that may open the history.
    tools_key = ""  # A field that may hold `tools`, in place of the request itself.
    takes_text = False  # Whether a bare string may stand for a history of one message.
    # The preamble is what the model reads before the history. A change to it breaks the cache and signed thinking.
    preamble_keys: tuple[str, ...] = ("tools",)
    system_keys: tuple[str, ...] = ()  # Those of the preamble that hold prose. The others are counted as JSON.
    allowance_paths: tuple[Path, ...] = ()  # Where a request may limit its output. The first that is set counts.
    assumed_window: int | None = None  # For servers whose window cannot be told from the model's name.
    max_bytes = 512_000_000
    results_hold_media = True
    merges_neighbours = False  # The provider joins two messages in one role, so nothing need stand between them.
    arguments_are_objects = True  # Otherwise a call's arguments are JSON in a string.
    structure_keys = frozenset({"role", "id"})  # Strings that redaction must keep for an item to stay valid.
    argument_keys: tuple[str, ...] = ()  # Fields that hold a tool's own JSON, in which no key is structure.
    marker_keys: tuple[str, ...] = ()  # The names of cache markers, with which a caller asks for caching.
    shortest_cached: int | None = None  # If the provider caches only at markers, the fewest tokens worth one.
    has_tools_item = False  # An item of the history can define tools. Otherwise it can at most refer to them.

    # Detection. Formats that `holds` a request are compared by their signs: 0 is none, and the highest wins.

    def holds(self, request: Mapping[str, Any]) -> bool:
        """Whether the request has its history where this format keeps it."""
        return self.key in request

    def claims(self, fields: Json, items: Sequence[Any], earlier: str | None) -> bool:
        """Whether the request is surely in this format, whatever its other signs. `items` are its newest few."""
        return False

    def sign_in_fields(self, fields: Json, first: Any) -> int:
        """How clearly a request's fields, or its first item, show this format. Neither has been checked yet."""
        return 0

    def sign_in_item(self, item: Any) -> int:
        """How clearly an item shows this format. It is unchecked, and may be an SDK's object."""
        return 0

    def is_likely(self, fields: Json) -> bool:
        """The last resort, for a new conversation whose request shows no sign of any format."""
        return False

    # A request's fields, which are all of it but the history.

    def check(self, fields: Json) -> None:
        """Raise `InvalidRequestError` for a field that the other methods could not read."""
        for holder in (fields, fields.get(self.tools_key)):
            if not isinstance(field_of(holder, "tools") or [], list):
                raise InvalidRequestError("tools must be a list")
        if not isinstance(fields.get(self.tools_key) or {}, dict):
            raise InvalidRequestError(f"{self.tools_key} must be an object")

    def allowance(self, fields: Json) -> int | None:
        """The most tokens that the request lets the model write, if it says."""
        for path in self.allowance_paths:
            value: Any = fields
            for name in path:
                value = field_of(value, str(name))
            if value is not None and (isinstance(value, bool) or not isinstance(value, int | float)):
                place = place_of("", path).lstrip(".")
                raise InvalidRequestError(f"{place} must be a number, but is {type(value).__name__}")
            if value and value > 0:
                return int(value)
        return None

    def room_for_reply(self, allowance: int, window: int) -> int:
        """How much of the window a request must leave free, if the model may write `allowance` tokens."""
        return allowance

    def held_prompt(self, fields: Json, model: str) -> Any:
        """What names a prompt that the provider keeps and puts before the request, where we cannot count it."""
        return None

    def stated_window(self, fields: Json) -> int | None:
        """The window that the request itself asks the server for."""
        return None

    def without_allowance(self, fields: Json) -> Json:
        """The fields with no limit on the output."""

        def without(holder: Json, path: Path) -> Json:
            name = str(path[0])
            if not path[1:]:
                return {key: value for key, value in holder.items() if key != name}
            return holder | {name: without(inner, path[1:])} if isinstance(inner := holder.get(name), dict) else holder

        return functools.reduce(without, self.allowance_paths, fields)

    def with_allowance(self, fields: Json, tokens: int) -> Json:
        """The fields with this output allowance, in the last of its places and in no other."""

        def placed(holder: Json, path: Path) -> Json:
            name = str(path[0])
            return holder | {name: placed(holder.get(name) or {}, path[1:]) if path[1:] else tokens}

        others = self.without_allowance(fields)
        return placed(others, self.allowance_paths[-1]) if self.allowance_paths else fields

    def schemas(self, fields: Json) -> list[Any]:
        """The tools and output schemas that take room in the window."""
        return [fields[key] for key in self.preamble_keys if key not in self.system_keys and fields.get(key)]

    def has_tools(self, fields: Json) -> bool:
        """Whether the request offers the model any tool."""
        return bool(self.tool_list(fields))

    def tool_names(self, fields: Json) -> list[str]:
        """The names of the tools that the request offers, last first."""
        names, pending = [], self.tool_list(fields)
        while pending:
            if isinstance(tool := pending.pop(), list):
                pending += tool
            elif isinstance(tool, dict):
                names.append(tool.get("name"))
                pending += [tool[key] for key in ("tools", *TOOL_WRAPPERS) if key in tool]
        return [name for name in names if isinstance(name, str)]

    def tool_list(self, fields: Json) -> list[Json]:
        """The request's tools, each as `tool` would write it."""
        return list(fields.get("tools") or field_of(fields.get(self.tools_key), "tools") or [])

    def with_tools(self, fields: Json, tools: list[Json]) -> Json:
        """The fields with these tools in place of their own."""
        return fields | {"tools": tools}

    def forbidding_calls(self, fields: Json) -> Json:
        """The fields, changed so that the model must answer in words."""
        return fields | {"tool_choice": "none"}

    def takes_added_tools(self, fields: Json, model: str) -> bool:
        """Whether the request stays valid with tools added, and has one reply that can be continued."""
        return (fields.get("n") or 1) == 1 and not (fields.get("functions") or fields.get("background"))

    def wants_json(self, fields: Json) -> bool:
        """Whether the text of the reply must be one JSON value."""
        return False

    def carried_over(self, response: Json) -> Json:
        """The fields that a request needs in order to go on from a response that the caller has not seen."""
        return {}

    def resumes(self, fields: Json) -> bool:
        """Whether the request is the last one again, sent to get more of its reply."""
        return False

    def defers_tools(self, fields: Json, model: str) -> bool:
        """Whether a tool can be loaded in the middle of the history, by `with_tool_references` or by `tools_item`."""
        return False

    def max_images(self, window: int) -> int:
        """The most images that the provider takes in one request."""
        return 1_500

    def held_by_provider(self, fields: Json) -> bool:
        """Whether the request continues a history that the provider keeps, which we therefore cannot fit."""
        return False

    def thinks_manually(self, fields: Json) -> bool:
        """Whether the provider will insist that the current turn opens with its signed thinking."""
        return False

    # Reading items.

    @abstractmethod
    def parse(self, item: Json, where: str) -> Entry:
        """The neutral form of an item, not yet numbered or counted. `where` names the item in an error."""

    def unknown_block(self, block: Json, path: Path) -> list[Part]:
        """The parts of a block that the format has no rule for."""
        return [opaque(block, path)]

    @abstractmethod
    def read_call(self, call: Json) -> Call | None:
        """The tool call, if it is in this format."""

    @abstractmethod
    def read_reply(self, response: Json) -> Answer:
        """The model's answer in a whole response. Any other JSON raises `LookupError` or `TypeError`."""

    def without_calls(self, response: Json, hidden: Container[str]) -> Json:
        """A whole response without its calls to some tools. If no call is left, it says that the model is done."""
        raise NotImplementedError(f"responses in the {self.name} format cannot be edited")

    def text_of(self, items: Sequence[Json]) -> str:
        """The prose in a reply's items. Blocks are run together, since one may end in mid-sentence."""
        texts = ((item, ref.part) for item in items for ref in self.parse(item, "the reply").part_refs("text"))
        return "".join(at_path(item, path) for item, part in texts for path in part.paths)

    def payload(self, block: Json) -> tuple[str, str] | None:
        """The media type and base64 text of a media block, empty if it is only linked. None for any other object."""
        return None

    def media_url(self, item: Json, part: Part) -> str:
        """A media part as a data URL or, if its data is not in the item, its block as text."""
        block = at_path(item, part.paths[0])
        media_type, data = self.payload(block) or ("", "")
        return f"data:{media_type};base64,{data}" if data else str(block)

    def is_sealed(self, block: Json) -> bool:
        """Whether a block is encrypted throughout, so that it has nothing to redact."""
        return False

    def asks_for_summary(self, item: Json) -> bool:
        """Whether an item is the format's own way of asking the provider to compact the history."""
        return False

    # Writing items.

    def message(self, text: str) -> Json:
        """An item in the user's role."""
        return {"role": "user", self.content_key: text}

    def model_message(self, text: str) -> Json:
        """An item in the model's role."""
        return self.message(text) | {"role": self.model_role}

    @abstractmethod
    def text_block(self, text: str) -> Json:
        """A block of text, such as takes the place of an image that has left."""

    @abstractmethod
    def tool(self, name: str, description: str, schema: Json) -> Json:
        """A tool's definition."""

    @abstractmethod
    def result(self, call_id: str, text: str, media: Sequence[Json] = (), *, name: str = "") -> Json:
        """What a caller adds to its history to answer a call to the tool `name`: an item, or one block of it."""

    def result_items(self, results: list[Json]) -> list[Json]:
        """The items that carry one turn's results."""
        return results

    def repair(self, call: Part, text: str) -> Json:
        """A whole item that answers a call which the caller left unanswered."""
        return self.result_items([self.result(call.call_id or "", text, name=call.name)])[0]

    def question(self, model: str, text: str, allowance: int) -> Json:
        """A whole request that asks a model one thing, as the summarizer does."""
        return self.with_allowance({self.model_key: model, self.key: [self.message(text)]}, allowance)

    # Rendering.

    def blocks(self, content: Any) -> list[Json]:
        """An item's content, or a field of the preamble, as a new list of blocks."""
        return [self.text_block(content)] if isinstance(content, str) else list(content or [])

    def is_respelled(self, item: Json, stored: Json) -> bool:
        """Whether the caller's cache markers may have moved an item's parts from where the stored item has them."""
        return item != stored

    def write(self, item: Json, part: Part, text: str) -> list[Path]:
        """Put new text in a part, changing the item in place. Returns the paths of what must then be removed."""
        first, *rest = part.paths
        holder = at_path(item, first[:-1])
        if part.kind == "media":
            holder[first[-1]] = self.text_block(text) | self._markers_on(holder[first[-1]])
        elif part.kind == "call" and self.arguments_are_objects and not part.freeform:
            holder[first[-1]] = jsonio.encodable(jsonio.parse(text))
        else:
            holder[first[-1]] = text
        # A part may span several blocks. The first now holds all of its text, and takes over their markers.
        for path in rest:
            if path[-1] == "text":
                holder.update(self._markers_on(at_path(item, path[:-1])))
            else:
                at_path(item, path[:-1])[path[-1]] = ""
        return [path[:-1] for path in rest if path[-1] == "text"]

    def _markers_on(self, block: Json) -> Json:
        return {key: block[key] for key in self.marker_keys if key in block}

    def checkpoint_of(self, item: Json) -> Json:
        """An item that holds the provider's own summary of what came before, without anything else it holds."""
        return item

    def with_tool_references(self, item: Json, call_id: str, names: Sequence[str]) -> Json:
        """An item in which a call's result is replaced by what loads these deferred tools."""
        raise NotImplementedError

    def tools_item(self, definitions: Sequence[Json]) -> Json:
        """An item from which on the model can call these tools."""
        raise NotImplementedError

    def tidy(self, rendered: list[Rendered], model: str, rendering: int) -> list[Rendered]:
        """Apply the format's own rules about what may follow what."""
        return rendered

    def speaker(self, item: Json) -> Role:
        """Whose turn an item is, for `wire/turns.py`. Our text joins only a "user" or a "tool" item."""
        return "other"

    def with_text(self, item: Json, message: Json, *, first: bool) -> Json:
        """A user's message or a result, with the text of one of our messages at its start or its end."""
        raise NotImplementedError

    def finish(self, body: Json, view: View, rendering: int) -> Json:
        """Adjust a request's options to what is left of its history."""
        return body

    def for_caller(self, body: Json) -> Json:
        """A rendered body, with any values that the caller's SDK does not take as JSON put back as they came."""
        return body

    def from_store(self, item: Json, fields: Json) -> Json:
        """A stored item, for a request with these fields. The store does not know which values came as bytes."""
        return item

    # Identity and cache markers. Callers move their markers at every step, so items are stored without them.

    def identity(self, unmarked: Json) -> bytes:
        """A digest of what an item says. Stores hold these, so the result for an item may never change."""
        return digest_of(jsonio.dumps(unmarked, sort=True))

    def quick_identity(self, item: Any) -> bytes | None:
        """The identity of a plain dict without markers, found without copying it. None for anything else."""
        return quick_digest(item, self.marker_keys)

    def unmark(self, item: Json) -> tuple[Json, list[Marker]]:
        """An item without its cache markers, and the markers."""
        return item, []

    def mark(self, item: Json, markers: Sequence[Marker]) -> Json:
        """A deep copy of an item, with the markers that `unmark` took from it."""
        copy: Json = jsonio.plain(item, "item")
        return copy

    def has_markers(self, fields: Json) -> bool:
        """Whether the caller asks for caching anywhere outside the history."""
        return False

    def own_marker(self, model: str, ttl: str) -> Marker | None:
        """The cache marker that we place, or None if the model needs none. `ttl` is the policy's `cache_ttl`."""
        return None

    def is_gateway_to(self, model: str) -> bool:
        """Whether the model's maker has another format, so that a server in between must pass our markers on."""
        return False

    def marks_its_end(self, marker: Marker) -> bool:
        """Whether the provider that takes this marker caches each request up to its end without being asked."""
        return False

    def takes_breakpoint(self, item: Json) -> bool:
        """Whether the provider allows a cache marker on an item."""
        return True

    def with_breakpoint(self, item: Json, marker: Marker) -> Json:
        """An item with a cache marker at its end."""
        return item

    def with_tools_marked(self, tools: list[Json], marker: Json) -> list[Json]:
        """Tools with a caller's cache marker at their end. A deferred tool cannot hold one."""
        last = max(at for at, tool in enumerate(tools) if isinstance(tool, dict) and not tool.get("defer_loading"))
        return [*tools[:last], tools[last] | marker, *tools[last + 1 :]]

    def with_preamble_breakpoint(self, body: Json, marker: Marker) -> Json:
        """A body with a cache marker at the end of its preamble."""
        return body
