"""Anthropic Messages."""

import base64
import hashlib
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from backscroll import jsonio
from backscroll.core.entries import Entry, Part, Path
from backscroll.core.layout import Inserted, MissingResult
from backscroll.core.view import View
from backscroll.jsonio import Json
from backscroll.wire.base import Answer, Call, Rendered
from backscroll.wire.blocks import as_blocks, blocks_at, content_parts, expect, field_of, opaque, role_of, text_in
from backscroll.wire.citations import without_dangling_citations
from backscroll.wire.framing import AWS_EVENTS, EventStream, Framing, parsed
from backscroll.wire.identity import Marker
from backscroll.wire.messages import Media, Message, MessagesWire
from backscroll.wire.sealed import sealed_tokens
from backscroll.wire.streaming import Assembly, CallFilter, grow
from backscroll.wire.transport import Route
from backscroll.wire.turns import OPENER, place_system
from backscroll.wire.typed import THINKING, block_types, claude_marker, tools_have

BINDING_BETA = "thinking-binding-controls-2026-08-01"
_OWN_BLOCKS = (*THINKING, "tool_use", "tool_result", "compaction")
_TELLING_BLOCKS = (*_OWN_BLOCKS, "image", "document", "server_tool_use")
_OPENAI_FIELDS = {"max_completion_tokens", "stream_options", "response_format", "functions", "n", "reasoning_effort"}
_ERROR_TYPES = {401: "authentication_error", 413: "request_too_large"}
_PLAIN_ID = re.compile(r"[A-Za-z0-9_-]+")
_VERSION = re.compile(r"(fable|mythos|opus|sonnet|haiku)-(\d{1,2})(?:[-.](\d{1,2}))?(?!\d)")


class Anthropic(MessagesWire):
    """The format of `/v1/messages`."""

    name = provider = "anthropic"
    paths: ClassVar = {"/v1/messages": False, "/v1/messages/count_tokens": True}
    own_headers = ("anthropic-version",)
    clients_add_version = True
    allowance_paths = (("max_tokens",),)
    max_bytes = 32_000_000
    leading_roles = ()
    merges_neighbours = True
    arguments_are_objects = True
    shortest_cached = 512

    def sign_in_fields(self, fields: Json, first: Any) -> int:
        return int("system" in fields or "thread" in fields or tools_have(fields, "input_schema"))

    def sign_in_item(self, item: Any) -> int:
        return 2 * (not block_types(item).isdisjoint(_TELLING_BLOCKS))

    def is_likely(self, fields: Json) -> bool:
        is_claude = str(fields.get("model")).startswith("claude")
        return is_claude and "max_tokens" in fields and not _OPENAI_FIELDS & fields.keys()

    def parse(self, item: Json, where: str) -> Entry:
        role = role_of(item, where, {"user": "user", "assistant": "model", "system": "system"})
        content = item.get("content")
        if content is None and not _sets_options(item):
            expect(None, str, where, ("content",))
        blocks = blocks_at(content, where, ("content",))
        own = [part for block, path in blocks for part in self._read(block, where, path)]
        hosted = (block["type"] for block, _ in blocks if block["type"].endswith(("_tool_use", "_tool_result")))
        rest = content_parts(content, "text", where, ("content",), skip=(*_OWN_BLOCKS, *hosted))
        if role == "user" and any(part.kind == "result" for part in own):
            return Entry(0, "tool", own + rest, item)
        # A system message with `clear_at` is shown for one turn only, so it leaves with its round.
        standing = (role == "system" and not _expires(item)) or any(
            p.kind == "checkpoint" and not p.failed for p in own
        )
        return Entry(0, role, rest + own, item, standing=standing)

    def _read(self, block: Json, where: str, path: Path) -> list[Part]:
        def text(key: str) -> str:
            return str(expect(block.get(key), str, where, (*path, key)))

        kind = block["type"]
        if kind in THINKING:
            return [Part("thinking", text_in(block), (path,), guess=sealed_tokens(block, text_in(block)))]
        if kind == "compaction":
            failed = not (block.get("content") or block.get("encrypted_content"))
            return [Part("checkpoint", text_in(block), failed=failed, guess=sealed_tokens(block, text_in(block)))]
        if kind == "tool_use":
            arguments = block.get("input")
            shown = arguments if isinstance(arguments, str) else "" if arguments is None else jsonio.to_text(arguments)
            malformed = not isinstance(arguments, dict)
            call = Part("call", shown, ((*path, "input"),), text("name"), text("id"), malformed=malformed)
            call.by_program = str(field_of(block.get("caller"), "type")).startswith("code_execution")
            return [call]
        if kind == "tool_result":
            parts = content_parts(block.get("content"), "result", where, (*path, "content"))
            parts[0].call_id, parts[0].failed = text("tool_use_id"), bool(block.get("is_error"))
            parts[0].open, parts[0].block = block.get("status") == "running", path
            return parts
        if kind.endswith(("_tool_use", "_tool_result")):
            part = opaque(block, path)
            part.hosted, part.open = True, kind.endswith("_use")
            part.call_id = str(block.get("id" if part.open else "tool_use_id"))
            return [part]
        return []

    def tool(self, name: str, description: str, schema: Json) -> Json:
        return {"name": name, "description": description, "input_schema": schema}

    def read_call(self, call: Json) -> Call | None:
        if call.get("type") != "tool_use":
            return None
        return Call(str(call.get("id", "")), str(call.get("name")), call.get("input"))

    def read_reply(self, response: Json) -> Answer:
        item, reason = {"content": response["content"], "role": "assistant"}, response.get("stop_reason")
        is_cut = reason in ("max_tokens", "model_context_window_exceeded")
        return Answer([item], "cut" if is_cut else "tool" if reason == "tool_use" else "done")

    def without_calls(self, response: Json, hidden: Container[str]) -> Json:
        content = [block for block in response["content"] if _tool_of(block) not in hidden]
        return (response if any(map(_tool_of, content)) else _finished(response)) | {"content": content}

    def forbidding_calls(self, fields: Json) -> Json:
        return fields | {"tool_choice": {"type": "none"}}

    def carried_over(self, response: Json) -> Json:
        container = field_of(response.get("container"), "id")
        return {"container": container} if container else {}

    def framing(self, content_type: str, *, expected: bool) -> Framing | None:
        return _OnBedrock() if content_type == AWS_EVENTS else super().framing(content_type, expected=expected)

    def assembly(self) -> Assembly:
        return _Assembly()

    def call_filter(self, hidden: Container[str]) -> CallFilter:
        return _CallFilter(hidden)

    def result(self, call_id: str, text: str, media: Sequence[Json] = (), *, name: str = "") -> Json:
        content = [self.text_block(text), *media] if media else text
        return {"type": "tool_result", "tool_use_id": call_id, "content": content}

    def result_items(self, results: list[Json]) -> list[Json]:
        return [{"role": "user", "content": results}]

    def results_in(self, item: Json) -> int:
        return sum(block["type"] == "tool_result" for block in as_blocks(item["content"]))

    def repair(self, call: Part, text: str) -> Json:
        return self.compose(Message("tool", text, call_id=call.call_id or "", failed=True))

    def system_prompt(self, text: str, marker: Any = None) -> tuple[Json, list[Json]]:
        return {"system": self.compose(Message("system", text, marker=marker))["content"]} if text else {}, []

    def _item(self, message: Message, content: Any, blocks: list[Json], thinking: list[Json]) -> Json:
        if message.role == "tool":
            result = {"type": "tool_result", "tool_use_id": message.call_id, "content": content}
            return {"role": "user", "content": [result | ({"is_error": True} if message.failed else {})]}
        blocks = thinking + blocks
        for call in message.calls:
            parsed = jsonio.parse(call.arguments)
            given = parsed if isinstance(parsed, dict) else call.arguments
            blocks.append({"type": "tool_use", "id": call.id, "name": call.name, "input": given})
        return {"role": message.role, "content": blocks if message.calls or thinking else content}

    def _media_block(self, media: Media) -> Json:
        if media.kind not in ("image", "file"):
            return super()._media_block(media)
        inline = {"type": "base64", "media_type": media.media_type, "data": media.data}
        source = inline if media.data else {"type": "url", "url": media.url}
        return {"type": "image" if media.kind == "image" else "document", "source": source}

    def max_images(self, window: int) -> int:
        return 100 if window <= 200_000 else 600

    def held_by_provider(self, fields: Json) -> bool:
        thread = fields.get("thread")
        return isinstance(thread, dict) and thread.get("type") == "continue"

    def thinks_manually(self, fields: Json) -> bool:
        thinking = fields.get("thinking")
        return isinstance(thinking, dict) and thinking.get("type") == "enabled"

    def defers_tools(self, fields: Json, model: str) -> bool:
        # Tools in OpenAI's shape come from an adapter, whose framework writes the request that is really sent.
        return _version_of(model) >= (4, 5) and not tools_have(fields, "function")

    def with_tool_references(self, item: Json, call_id: str, names: Sequence[str]) -> Json:
        loads = {"content": [{"type": "tool_reference", "tool_name": name} for name in names]}
        blocks = as_blocks(item["content"])
        return item | {"content": [each | loads if each.get("tool_use_id") == call_id else each for each in blocks]}

    def checkpoint_of(self, item: Json) -> Json:
        return item | {"content": [block for block in item["content"] if block["type"] == "compaction"]}

    def tidy(self, rendered: list[Rendered], model: str, rendering: int) -> list[Rendered]:
        rendered = _with_unique_ids(_results_first(place_system(self, _without_blanks(rendered, rendering))))
        if rendering >= 2:
            rendered = without_dangling_citations(rendered)
        opening = as_blocks(rendered[0].item["content"]) if rendered else []
        if not rendered or (
            rendered[0].item["role"] != "user" and [block["type"] for block in opening[:1]] != ["compaction"]
        ):
            return [Rendered(self.message(OPENER), Inserted("note", OPENER)), *rendered]
        return rendered

    def finish(self, body: Json, view: View, rendering: int) -> Json:
        if rendering >= 2 and view.alters:
            body = _with_called_tools_loaded(body)
        if not self.thinks_manually(body):
            return body
        if (view.thinking_stale or view.folded) and _turn_lacks_thinking(body["messages"]):
            return body | {"thinking": {"type": "disabled"}}
        if view.thinking_unbound and _binds_thinking(str(body.get("model"))):
            return body | {"thinking": {"block_binding": {"prefix_mismatch_behavior": "drop_block"}} | body["thinking"]}
        return body

    def own_marker(self, model: str, ttl: str) -> Marker | None:
        return claude_marker(ttl)

    def takes_breakpoint(self, item: Json) -> bool:
        return bool(item["content"]) and not _expires(item)

    def route(self, path: str) -> Route | None:
        # Other APIs have messages too, such as /v1/threads/ID/messages. So only a bare path may lack the version.
        return super().route(path) or (super().route("/v1" + path) if "/v1" + path in self.paths else None)

    def endpoint(self, url: str, model: str, key: str) -> tuple[str, dict[str, str]]:
        headers = {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})
        return url.removesuffix("/v1") + "/v1/messages", headers

    def extra_headers(self, body: Json, given: Mapping[str, str]) -> dict[str, str]:
        betas = given.get("anthropic-beta", "")
        return {"anthropic-beta": needed} if (needed := beta_header(body, betas)) != betas else {}

    def error_body(self, status: int, message: str, code: str | None) -> Json:
        kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": message}}


def beta_header(body: Json, given: str = "") -> str:
    """The `anthropic-beta` header that a fitted body needs, added to the caller's own."""
    thinking = body.get("thinking")
    if isinstance(thinking, dict) and "block_binding" in thinking and BINDING_BETA not in given:
        return f"{given},{BINDING_BETA}".lstrip(",")
    return given


def _version_of(model: str) -> tuple[int, int]:
    found = _VERSION.search(model)
    return (int(found[2]), int(found[3] or 0)) if found else (0, 0)


def _binds_thinking(model: str) -> bool:
    return _version_of(model) >= ((5, 1) if "fable" in model or "mythos" in model else (5, 5))


def _expires(item: Json) -> bool:
    return item.get("clear_at") not in (None, "never")


def _sets_options(item: Json) -> bool:
    """Whether an item is a system message that changes a setting, such as the effort. It needs no content."""
    return item["role"] == "system" and bool(item.get("output_config"))


def _with_called_tools_loaded(body: Json) -> Json:
    """A deferred tool exists only after a reference to it. If that has left while calls remain, it is sent whole."""
    tools = body.get("tools") or []
    deferred = {tool.get("name") for tool in tools if isinstance(tool, dict) and tool.get("defer_loading")}
    if not deferred:
        return body
    lost = set()
    for block in (block for message in body["messages"] for block in as_blocks(message["content"])):
        if block["type"] != "tool_use":
            deferred -= set(_referenced_tools(block))
        elif block["name"] in deferred:
            lost.add(block["name"])
    loaded = [tool | {"defer_loading": False} if field_of(tool, "name") in lost else tool for tool in tools]
    return body | {"tools": loaded}


def _referenced_tools(value: Any) -> Iterator[str]:
    for block in value if isinstance(value, list) else [value]:
        if isinstance(block, dict):
            if block.get("type") == "tool_reference":
                yield str(block.get("tool_name") or block.get("name"))
            yield from (
                name for key in ("content", "tool_references", "tool") for name in _referenced_tools(block.get(key))
            )


def _has_results(item: Json) -> bool:
    return not isinstance(item["content"], str) and any(block["type"] == "tool_result" for block in item["content"])


def _turn_lacks_thinking(messages: list[Json]) -> bool:
    opener = None
    for index in range(len(messages) - 1, -1, -1):
        message = messages[index]
        if message["role"] == "assistant":
            opener = message
        # The provider merges a message into the results just before it, and the turn goes on.
        elif message["role"] == "user" and not _has_results(message) and messages[index - 1]["role"] != "user":
            break
    return opener is not None and as_blocks(opener["content"])[0]["type"] not in THINKING


def _without_blanks(rendered: list[Rendered], rendering: int) -> list[Rendered]:
    kept = []
    for each in rendered:
        blocks = as_blocks(each.item.get("content"))
        filled = [
            block for block in blocks if block["type"] != "text" or (block["text"] and not block["text"].isspace())
        ]
        if filled and len(filled) == len(blocks):
            kept.append(each)
        elif rendering >= 2 and _sets_options(each.item):
            kept.append(Rendered(each.item | {"content": filled}, each.slot))
        elif filled or each.item["role"] == "user":
            kept.append(Rendered(each.item | {"content": filled or "(empty)"}, each.slot))
    return kept


def _results_first(rendered: list[Rendered]) -> list[Rendered]:
    """All of a turn's results go in the next message, before anything else."""
    merged: list[Rendered] = []
    for each in rendered:
        if each.item["role"] == "user" and _has_results(each.item):
            content = each.item["content"]
            if merged and merged[-1].item["role"] == "user" and _has_results(merged[-1].item):
                first = merged.pop()
                content = first.item["content"] + content
                each = Rendered(first.item, first.slot if isinstance(each.slot, MissingResult) else each.slot)
            ordered = sorted(content, key=lambda block: block["type"] != "tool_result")
            if ordered != each.item["content"]:
                each = Rendered(each.item | {"content": ordered}, each.slot)
        merged.append(each)
    return merged


def _with_unique_ids(rendered: list[Rendered]) -> list[Rendered]:
    used: set[str] = set()
    waiting: dict[str, list[str]] = {}
    renamed = []
    for each in rendered:
        content = each.item["content"]
        changed = list(content) if isinstance(content, list) else []
        for at, block in enumerate(changed):
            if block["type"] == "tool_use":
                name = block["id"]
                while name in used or not _PLAIN_ID.fullmatch(name):
                    name = "toolu_" + hashlib.sha256(jsonio.dumps([name, len(used)])).hexdigest()[:24]
                used.add(name)
                waiting.setdefault(block["id"], []).append(name)
                changed[at] = block if name == block["id"] else block | {"id": name}
            elif block["type"] == "tool_result" and (names := waiting.get(block["tool_use_id"])):
                name = names[0] if block.get("status") == "running" else names.pop(0)
                changed[at] = block if name == block["tool_use_id"] else block | {"tool_use_id": name}
        renamed.append(
            Rendered(each.item | {"content": changed}, each.slot) if changed and changed != content else each
        )
    return renamed


def _tool_of(block: Json) -> str | None:
    return block["name"] if block.get("type") == "tool_use" else None


def _finished(message: Json) -> Json:
    return message | {"stop_reason": "end_turn"} if message.get("stop_reason") == "tool_use" else message


class _OnBedrock(EventStream):
    """Bedrock streams this format's events in base64, inside frames of its own."""

    def event(self, frame: bytes) -> Any:
        if (event := super().event(frame)) is None:
            return None
        ((name, payload),) = event.items()
        if name == "chunk":
            return parsed(base64.b64decode(payload.get("bytes", "")))
        return {"type": "error", "error": {"type": name, "message": payload.get("message", "")}}

    def frame(self, event: Any) -> bytes:
        if (kind := str(field_of(event.get("error"), "type"))).endswith("Exception"):
            return super().frame({kind: {"message": event["error"]["message"]}})
        return super().frame({"chunk": {"bytes": base64.b64encode(jsonio.dumps(event).lstrip()).decode()}})


class _Assembly(Assembly):
    def __init__(self) -> None:
        self._blocks: dict[int, Json] = {}
        self._container: Json = {}

    def add(self, event: Json) -> None:
        kind, delta = event.get("type"), dict(event.get("delta") or {})
        if container := field_of(event.get("message") or delta, "container"):
            self._container = {"container": container}
        if kind == "content_block_start":
            self._blocks[event["index"]] = jsonio.plain(event["content_block"], "a block")
        elif kind == "content_block_delta":
            delta |= {"type": None} | (
                {"citations": [delta.pop("citation")], "citation": None} if "citation" in delta else {}
            )
            grow(self._blocks[event["index"]], delta)
        elif kind == "message_delta":
            self.reason, self.is_whole = delta.get("stop_reason"), True

    def response(self) -> Json:
        content = [dict(block) for block in self._blocks.values()]
        for block in content:
            if text := block.pop("partial_json", ""):
                block["input"] = jsonio.parse(text) or {}
        return {"role": "assistant", "content": content, "stop_reason": self.reason, **self._container}


class _CallFilter(CallFilter):
    def edit(self, event: Json) -> list[Json]:
        if event.get("type") in ("message_delta", "message_stop"):
            self.closing.append(event)
            return []
        if "index" in event:
            index = self.place(event["index"], _tool_of(event.get("content_block") or {}))
            return [] if index is None else [event | {"index": index}]
        return [event] if self.is_first or event.get("type") != "message_start" else []

    def as_done(self, event: Json) -> Json:
        return event | {"delta": _finished(event["delta"])} if "delta" in event else event
