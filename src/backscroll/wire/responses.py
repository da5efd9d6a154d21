"""OpenAI Responses."""

from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from backscroll.core.entries import Entry, Part, Path, Role
from backscroll.core.layout import Kept
from backscroll.core.text import leaves
from backscroll.jsonio import Json
from backscroll.wire import media
from backscroll.wire.base import Answer, Call, Rendered
from backscroll.wire.blocks import at_path, call_part, content_parts, expect, field_of, opaque, role_of, text_in
from backscroll.wire.chat import ROLES
from backscroll.wire.openai_caching import OpenAICaching, gpt_version
from backscroll.wire.sealed import sealed_tokens
from backscroll.wire.streaming import Assembly, CallFilter
from backscroll.wire.transport import Route
from backscroll.wire.typed import bearer, block_types

_SHORT = 100
_FIRST_WITH_DEFERRED_TOOLS = (5, 4)


class Responses(OpenAICaching):
    """The format of `/responses`, which spreads one turn of the model over several items."""

    name = "responses"
    key = "input"
    paths: ClassVar = {"/responses": False, "/responses/compact": False, "/responses/input_tokens": True}
    allowance_paths = (("max_output_tokens",),)
    takes_text = True
    has_tools_item = True

    def holds(self, request: Mapping[str, Any]) -> bool:
        return "messages" not in request and ("input" in request or self.held_by_provider(dict(request)))

    def route(self, path: str) -> Route | None:
        found = super().route(path)
        return found and found._replace(generates=not path.endswith("/compact"))

    def sign_in_fields(self, fields: Json, first: Any) -> int:
        return int("instructions" in fields or "max_output_tokens" in fields)

    def sign_in_item(self, item: Any) -> int:
        # Anthropic's whole response is a "message" too, but it is not an item of a history.
        is_typed = field_of(item, "type") is not None and field_of(item, "stop_reason") is None
        return int(is_typed or not block_types(item).isdisjoint(("input_text", "input_image", "output_text")))

    def parse(self, item: Json, where: str) -> Entry:
        kind = item.get("type") or ("item_reference" if "id" in item and "role" not in item else "message")
        role, parts = self._read(item, expect(kind, str, where, ("type",)), where)
        for part in parts:
            part.by_program = part.kind == "call" and _is_for_program(item)
        standing = role == "system" or kind in ("compaction", "additional_tools") or "config" in kind
        standing = standing or (kind == "tool_search_output" and bool(item.get("tools")))
        return Entry(0, role, parts, item, joins=True, standing=standing)

    def _read(self, item: Json, kind: str, where: str) -> tuple[Role, list[Part]]:
        def text(key: str) -> str:
            return str(expect(item.get(key), str, where, (key,)))

        if kind == "message":
            role = role_of(item, where, ROLES)
            if item.get("content") is None:
                text("content")
            return role, content_parts(item["content"], "text", where, ("content",))
        if kind == "reasoning":
            # The Agents SDK carries Anthropic's signed blocks here.
            is_signed = isinstance(data := item.get("provider_data"), dict) and data.get("thinking_blocks")
            thought = text_in([item.get("summary"), item.get("content")])
            # The provider may have kept the reasoning itself, and then only the id stands for it.
            guess = max(1, sealed_tokens(item, thought))
            if is_signed:
                return "model", [Part("thinking", thought, guess=guess)]
            return "model", [Part("reasoning", thought, ((),) if thought else (), whole=True, guess=guess)]
        if kind == "function_call":
            call = call_part(text("name"), text("call_id"), item.get("arguments"), ("arguments",))
            call.open = bool(item.get("async"))
            return "model", [call]
        if kind == "custom_tool_call":
            call = Part("call", text("input"), (("input",),), text("name"), text("call_id"), freeform=True)
            call.open = bool(item.get("async"))
            return "model", [call]
        if kind in ("function_call_output", "custom_tool_call_output"):
            parts = content_parts(item.get("output"), "result", where, ("output",))
            # An output that has a name may stand alone, as a notice from a tool that the model never called.
            parts[0].call_id = None if item.get("call_id") is None and item.get("name") else text("call_id")
            return "tool", parts
        return self._read_other(item, kind)

    def _read_other(self, item: Json, kind: str) -> tuple[Role, list[Part]]:
        """Built-in tools each have their own shape, so we pair them but never invent their results."""
        call_id = item.get("call_id")
        if kind.endswith("_call") and isinstance(call_id, str):
            shown = text_in({key: value for key, value in item.items() if key != "call_id"})
            # Short strings may be the names of keys or buttons, in whose place no other text is valid.
            paths: tuple[Path, ...] = ((),) if any(len(str(leaf)) > _SHORT for _, leaf in leaves(item)) else ()
            call = Part("call", shown, paths, kind[:-5], call_id, open=True, freeform=True, whole=True)
            return "model", [call]
        if kind.endswith("_call_output") and isinstance(call_id := call_id or item.get("id"), str):
            output = item.get("output")
            if isinstance(output, dict) and output.get("type") == "computer_screenshot":
                return "tool", [Part("result", call_id=call_id), media.media_part(output, None)]
            if "output" not in item and (shown := text_in(item | {"call_id": None})):
                return "tool", [Part("result", shown, ((),), call_id=call_id, whole=True)]
            paths = tuple(_output_paths(output))
            if output and not paths:
                return "tool", [Part("result", text_in(output), (("output",),), call_id=call_id, whole=True)]
            return "tool", [Part("result", "\n".join(at_path(item, path) for path in paths), paths, call_id=call_id)]
        if kind == "image_generation_call" and isinstance(item.get("result"), str):
            return "model", [
                media.captioned(media.media_part({"type": "input_image", "data": item["result"]}, None), item)
            ]
        if kind in ("program", "program_output"):
            # A program and the calls that it makes are one round, until its output comes.
            part = opaque(item, None if kind == "program" else ())  # Its code is run again, so it must stay whole.
            part.hosted, part.open, part.call_id = True, kind == "program", str(call_id)
            return "model" if part.open else "tool", [part]
        if kind == "compaction":
            return "other", [Part("checkpoint", name=kind, guess=max(1, sealed_tokens(item)))]
        if kind == "item_reference":
            return "model", [Part("opaque", name=kind, open=True, guess=1)]
        if kind.endswith(("_call", "_request", "_list_tools")):
            return "model", [opaque(item, ())]
        return "tool" if kind.endswith(("_output", "_response")) else "other", [
            opaque(item, None if "config" in kind else ())
        ]

    def tool(self, name: str, description: str, schema: Json) -> Json:
        return {"type": "function", "name": name, "description": description, "parameters": schema, "strict": False}

    def read_call(self, call: Json) -> Call | None:
        if call.get("type") != "function_call":
            return None
        return Call(str(call.get("call_id", "")), str(call.get("name")), call.get("arguments"))

    def read_reply(self, response: Json) -> Answer:
        items = list(response["output"])
        has_call = any(item["type"] in ("function_call", "custom_tool_call") for item in items)
        return Answer(items, "cut" if response.get("status") == "incomplete" else "tool" if has_call else "done")

    def media_url(self, item: Json, part: Part) -> str:
        if part.paths:
            return super().media_url(item, part)
        # A built-in tool has its image in a field of its own: a screenshot's block, or a generated image's data.
        if isinstance(item.get("output"), dict):
            return super().media_url(item, Part("media", paths=(("output",),)))
        return str(item.get("result", ""))

    def asks_for_summary(self, item: Json) -> bool:
        return item.get("type") == "compaction_trigger"

    def without_calls(self, response: Json, hidden: Container[str]) -> Json:
        return response | {"output": [item for item in response["output"] if _tool_of(item) not in hidden]}

    def assembly(self) -> Assembly:
        return _Assembly()

    def call_filter(self, hidden: Container[str]) -> CallFilter:
        return _CallFilter(hidden)

    def result(self, call_id: str, text: str, media: Sequence[Json] = (), *, name: str = "") -> Json:
        output = [self.text_block(text), *media] if media else text
        return {"type": "function_call_output", "call_id": call_id, "output": output}

    def repair(self, call: Part, text: str) -> Json:
        return super().repair(call, text) | ({"type": "custom_tool_call_output"} if call.freeform else {})

    def text_block(self, text: str) -> Json:
        return {"type": "input_text", "text": text}

    def speaker(self, item: Json) -> Role:
        if item.get("type") in ("function_call_output", "custom_tool_call_output"):
            return "other" if _is_for_program(item) else "tool"
        return ROLES.get(str(item.get("role")), "other") if "content" in item else "other"

    def tidy(self, rendered: list[Rendered], model: str, rendering: int) -> list[Rendered]:
        return [self._as_loaded_tools(each) for each in rendered]

    def _as_loaded_tools(self, each: Rendered) -> Rendered:
        """The tools that a search loaded stay when its round folds, in an item that needs no call before it."""
        if each.item.get("type") == "tool_search_output" and isinstance(each.slot, Kept) and each.slot.standing:
            return Rendered(self.tools_item(each.item["tools"]), each.slot)
        return each

    def defers_tools(self, fields: Json, model: str) -> bool:
        return gpt_version(model) >= _FIRST_WITH_DEFERRED_TOOLS

    def tools_item(self, definitions: Sequence[Json]) -> Json:
        return {"type": "additional_tools", "role": "developer", "tools": definitions}

    def held_by_provider(self, fields: Json) -> bool:
        return bool(fields.get("previous_response_id") or fields.get("conversation"))

    def held_prompt(self, fields: Json, model: str) -> Any:
        return fields.get("prompt")

    def has_no_history(self, body: Mapping[str, Any]) -> bool:
        # A prompt that the provider stores can be the whole request.
        return bool(body.get("prompt")) and not body.get("input")

    def endpoint(self, url: str, model: str, key: str) -> tuple[str, dict[str, str]]:
        return url + "/responses", bearer(key)


def _is_for_program(item: Json) -> bool:
    return isinstance(caller := item.get("caller"), dict) and caller.get("type") == "program"


def _output_paths(output: Any) -> Iterator[Path]:
    if isinstance(output, str):
        yield ("output",)
    elif isinstance(output, list):
        for at, each in enumerate(output):
            streams = ("stdout", "stderr") if isinstance(each, dict) else ()
            yield from (("output", at, key) for key in streams if isinstance(each.get(key), str))


_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


def _tool_of(item: Json) -> str | None:
    return item["name"] if item.get("type") in ("function_call", "custom_tool_call") else None


class _Assembly(Assembly):
    def __init__(self) -> None:
        self._items: list[Json] = []
        self._text: list[str] = []  # Of a message that is not done yet.
        self._final: Json = {}

    def add(self, event: Json) -> None:
        if (kind := event.get("type")) == "response.output_text.delta":
            self._text.append(event["delta"])
        elif kind == "response.output_item.done":
            self._items.append(event["item"])
            self._text = []
        elif kind in _ENDINGS:
            self._final, self.is_whole = event["response"], kind != "response.failed"

    def response(self) -> Json:
        begun = [{"type": "message", "role": "assistant", "content": "".join(self._text)}] if self._text else []
        return {"object": "response"} | self._final | {"output": self._final.get("output") or self._items + begun}


class _CallFilter(CallFilter):
    def __init__(self, hidden: Container[str]) -> None:
        super().__init__(hidden)
        self._earlier: list[Json] = []  # The items of earlier replies that were passed on.
        self._done: list[Json] = []
        self._sequence = 0
        self._identity: Json = {}  # The SDKs refuse a stream whose response changes its id.

    def edit(self, event: Json) -> list[Json]:
        if event.get("type") in _ENDINGS:
            self.closing.append(event)
            return []
        if "output_index" not in event:
            if self.is_first and "id" in (event.get("response") or {}):
                self._identity = {"id": event["response"]["id"]}
            return self._numbered([event] if self.is_first or "response" not in event else [])
        if (index := self.place(event["output_index"], _tool_of(event.get("item") or {}))) is None:
            return []
        self._done += [event["item"]] if event["type"] == "response.output_item.done" else []
        return self._numbered([event | {"output_index": index}])

    def next_reply(self) -> None:
        super().next_reply()
        self._earlier = list(self._done)

    def end(self) -> list[Json]:
        def shown(response: Json) -> Json:
            own = [item for item in response.get("output") or [] if _tool_of(item) not in self.hidden]
            return response | self._identity | {"output": self._earlier + own if own else self._done}

        closing = enumerate(self.closing, self._sequence)
        return [event | {"response": shown(event["response"]), "sequence_number": at} for at, event in closing]

    def _numbered(self, events: list[Json]) -> list[Json]:
        first, self._sequence = self._sequence, self._sequence + len(events)
        return [event | {"sequence_number": number} for number, event in enumerate(events, first)]
