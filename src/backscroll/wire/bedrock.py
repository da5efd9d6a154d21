"""Amazon Bedrock's Converse API. A request is the body of the REST call, or the arguments of boto3's `converse`."""

import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import quote, unquote

from backscroll import jsonio
from backscroll.core.entries import Entry, Part, Path
from backscroll.core.view import View
from backscroll.jsonio import Json
from backscroll.wire import media
from backscroll.wire.base import Answer, Call
from backscroll.wire.blocks import at_path, expect, field_of, opaque, role_of
from backscroll.wire.framing import AWS_EVENTS, EventStream, Framing
from backscroll.wire.identity import Marker
from backscroll.wire.keyed import KeyedWire
from backscroll.wire.sealed import sealed_tokens
from backscroll.wire.streaming import Assembly, CallFilter, grow
from backscroll.wire.transport import Phase, Route
from backscroll.wire.typed import bearer
from backscroll.wire.usage import FULL, Usage, count_in, plain_usage, window_filled

_ROUTE = re.compile(r"/model/(.+)/converse(-stream)?$")
_BASE64 = re.compile(r"[A-Za-z0-9+/]+={0,2}")
_OWN_FIELDS = {"modelId", "inferenceConfig", "toolConfig", "additionalModelRequestFields"}
_MEDIA = {"image": "image", "video": "video", "audio": "audio", "document": "application"}
_TELLING_BLOCKS = ("text", "toolUse", "toolResult", *_MEDIA)
# Other families refuse anything beside the results in a message.
_TAKES_TEXT_BESIDE_RESULTS = re.compile(r"claude|nova", re.IGNORECASE)


class Bedrock(KeyedWire):
    """The format of `/model/{id}/converse` and `/converse-stream`."""

    name, provider = "bedrock", "aws.bedrock"
    key, model_key, tools_key = "messages", "modelId", "toolConfig"
    preamble_keys, system_keys = ("toolConfig", "system"), ("system",)
    allowance_paths = (("inferenceConfig", "maxTokens"),)
    max_bytes = 20_000_000
    structure_keys = frozenset({"role", "toolUseId", "signature", "status", "format", "type", "redactedContent"})
    argument_keys = ("input", "json")
    marker_keys = ("cachePoint",)

    def claims(self, fields: Json, items: Sequence[Any], earlier: str | None) -> bool:
        content = field_of(items[-1], "content") if items else None
        block = content[0] if isinstance(content, list) and content else None
        is_keyed = isinstance(block, dict) and "type" not in block and not block.keys().isdisjoint(_TELLING_BLOCKS)
        return not _OWN_FIELDS.isdisjoint(fields) or (is_keyed and "model" not in fields)

    def held_prompt(self, fields: Json, model: str) -> Any:
        """The id of a managed prompt stands in place of the model's."""
        return model.startswith("arn:") and ":prompt/" in model and [model, fields.get("promptVariables")]

    def takes_added_tools(self, fields: Json, model: str) -> bool:
        return not self.held_prompt(fields, model)  # It has its own tools.

    def has_no_history(self, body: Mapping[str, Any]) -> bool:
        return not body.get("messages")  # Only a managed prompt can do without, and Bedrock says so to anyone else.

    def max_images(self, window: int) -> int:
        return 100

    def thinks_manually(self, fields: Json) -> bool:
        return bool(field_of(field_of(fields.get("additionalModelRequestFields"), "thinking"), "type") == "enabled")

    def parse(self, item: Json, where: str) -> Entry:
        role = role_of(item, where, {"user": "user", "assistant": "model", "system": "system"})
        blocks = self.blocks_in(item, "content", where)
        return self.entry(role, [part for block, path in blocks for part in self._read(block, where, path)], item)

    def _read(self, block: Json, where: str, path: Path) -> list[Part]:
        def text(*keys: str) -> str:
            return str(expect(field_of(block[keys[0]], keys[1]), str, where, (*path, *keys)))

        if isinstance(block.get("text"), str):
            return [Part("text", block["text"], ((*path, "text"),))]
        guarded = field_of(block.get("guardContent"), "text")
        if isinstance(field_of(guarded, "text"), str) and "grounding_source" not in str(guarded.get("qualifiers")):
            # These are the user's words, but must stay in their own block, which is all that the guardrail reads.
            return [Part("text", guarded["text"], (path,), whole=True)]
        if "toolUse" in block:
            name, call_id, given = text("toolUse", "name"), text("toolUse", "toolUseId"), block["toolUse"].get("input")
            shown, malformed = (
                given if isinstance(given, str) else jsonio.to_text(given or {}),
                not isinstance(given, dict),
            )
            call = Part("call", shown, ((*path, "toolUse", "input"),), name, call_id, malformed=malformed)
            # The provider runs these itself, and their results are in the same message.
            is_hosted = block["toolUse"].get("type") == "server_tool_use"
            return self.unknown_block(block, path) if is_hosted else [call]
        if "toolResult" in block:
            call_id, is_hosted = text("toolResult", "toolUseId"), bool(block["toolResult"].get("type"))
            return (
                self.unknown_block(block, path)
                if is_hosted
                else self._result(block["toolResult"], call_id, where, path)
            )
        if "reasoningContent" in block:
            thought = str(field_of(field_of(block["reasoningContent"], "reasoningText"), "text") or "")
            return [Part("thinking", thought, (path,), guess=sealed_tokens(block, thought))]
        source = field_of(block.get("document"), "source")
        if field_of(source, "text") or field_of(source, "content"):
            return [replace(opaque(block, path), name="document", since=2)]
        if found := self.payload(block):
            holder = block.get("document")
            return [media.captioned(media.part_of(*found, path), holder if isinstance(holder, dict) else {})]
        return [] if "cachePoint" in block else self.unknown_block(block, path)

    def _result(self, result: Json, call_id: str, where: str, path: Path) -> list[Part]:
        texts, paths, others = [], [], list[Part]()
        for block, at in self.blocks_in(result, "content", where, (*path, "toolResult")):
            if "json" in block or isinstance(block.get("text"), str):
                texts.append(jsonio.to_text(block["json"]) if "json" in block else block["text"])
                paths.append(at)
            else:
                others += self._read(block, where, at)
        failed = result.get("status") == "error"
        return [Part("result", "\n".join(texts), tuple(paths), call_id=call_id, failed=failed, block=path), *others]

    def payload(self, block: Json) -> tuple[str, str] | None:
        kind = next((kind for kind in _MEDIA if field_of(block.get(kind), "source")), None)
        if kind is None:
            return None
        data = field_of(block[kind]["source"], "bytes")
        return f"{_MEDIA[kind]}/{block[kind].get('format')}", data if isinstance(data, str) else ""

    def write(self, item: Json, part: Part, text: str) -> list[Path]:
        if part.kind != "result" or not part.block:  # Some agents send a result as the user's text.
            return super().write(item, part, text)
        first, *rest = part.paths
        at_path(item, first[:-1])[first[-1]] = self.text_block(text)
        return rest

    def for_caller(self, body: Json) -> Json:
        # boto3 does the base64 encoding itself, so bytes that it was given must reach it as bytes.
        return body | {"messages": jsonio.with_bytes(body["messages"])}

    def from_store(self, item: Json, fields: Json) -> Json:
        # Only boto3's arguments name the model. A body that is sent as JSON needs the text as it is.
        return item | {"content": _as_binary(item["content"])} if self.model_key in fields else item

    def is_result(self, block: Json) -> bool:
        return "toolResult" in block

    def allows_text_beside_results(self, model: str) -> bool:
        return bool(_TAKES_TEXT_BESIDE_RESULTS.search(model))

    def noted_in_result(self, block: Json, text: str) -> Json:
        result = block["toolResult"]
        return block | {"toolResult": result | {"content": [*result["content"], self.text_block(text)]}}

    def finish(self, body: Json, view: View, rendering: int) -> Json:
        if not (self.thinks_manually(body) and (view.thinking_stale or view.folded)):
            return body
        # Claude insists that a turn opens with its thinking. If that had to go, the turn goes on without any.
        turn: list[Json] = []
        for message in reversed(body["messages"]):
            if message["role"] == "user" and not any(map(self.is_result, message["content"])):
                break
            turn.append(message)
        if not turn or "reasoningContent" in turn[-1]["content"][0]:
            return body
        more = body["additionalModelRequestFields"] | {"thinking": {"type": "disabled"}}
        return body | {"additionalModelRequestFields": more}

    def tool(self, name: str, description: str, schema: Json) -> Json:
        return {"toolSpec": {"name": name, "description": description, "inputSchema": {"json": schema}}}

    def read_call(self, call: Json) -> Call | None:
        inner = call.get("toolUse", call)
        if not isinstance(inner, dict) or "toolUseId" not in inner:
            return None
        return Call(str(inner["toolUseId"]), str(inner.get("name")), inner.get("input"))

    def result(self, call_id: str, text: str, media: Sequence[Json] = (), *, name: str = "") -> Json:
        return {"toolResult": {"toolUseId": call_id, "content": [self.text_block(text), *media]}}

    def read_reply(self, response: Json) -> Answer:
        reason = response.get("stopReason")
        is_cut = reason in ("max_tokens", "model_context_window_exceeded")
        return Answer([response["output"]["message"]], "cut" if is_cut else "tool" if reason == "tool_use" else "done")

    def without_calls(self, response: Json, hidden: Container[str]) -> Json:
        message = response["output"]["message"]
        content = [block for block in message["content"] if _tool_of(block) not in hidden]
        shown = {"output": response["output"] | {"message": message | {"content": content}}}
        return (response if any(map(_tool_of, content)) else _finished(response)) | shown

    def with_tools(self, fields: Json, tools: list[Json]) -> Json:
        return fields | {"toolConfig": (fields.get("toolConfig") or {}) | {"tools": tools}}

    def forbidding_calls(self, fields: Json) -> Json:
        return fields  # The API has no such choice, and wants the tools of any call in the history.

    def wants_json(self, fields: Json) -> bool:
        return bool(field_of(fields.get("outputConfig"), "textFormat"))

    def assembly(self) -> Assembly:
        return _Assembly()

    def call_filter(self, hidden: Container[str]) -> CallFilter:
        return _CallFilter(hidden)

    # A cache marker is a block of its own.

    def with_tools_marked(self, tools: list[Json], marker: Json) -> list[Json]:
        return [*tools, marker]

    def unmark(self, item: Json) -> tuple[Json, list[Marker]]:
        blocks = item.get("content") if isinstance(item.get("content"), list) else []
        found = [(at, block) for at, block in enumerate(blocks or []) if field_of(block, "cachePoint")]
        markers = [Marker(("content", at), "cachePoint", block["cachePoint"]) for at, block in found]
        if "cachePoint" in item:  # The item is a block of the system prompt.
            return {}, [Marker((), "cachePoint", item["cachePoint"])]
        kept = [block for block in blocks or [] if not field_of(block, "cachePoint")]
        return (item | {"content": kept} if markers else item), markers

    def mark(self, item: Json, markers: Sequence[Marker]) -> Json:
        marked = super().mark(item, ())
        for path, key, value in markers:
            marked["content"].insert(path[-1], {key: value})
        return marked

    def with_breakpoint(self, item: Json, marker: Marker) -> Json:
        point = {"cachePoint": marker.value}
        return item if "cachePoint" in item["content"][-1] else item | {"content": [*item["content"], point]}

    def route(self, path: str) -> Route | None:
        found = _ROUTE.search(path)
        return found and Route(self.name, model=unquote(found[1]), streams=bool(found[2]))

    def objection(self, headers: Mapping[str, str]) -> str | None:
        if not headers.get("authorization", "").startswith("AWS4-"):
            return None
        return (
            "this request is signed with SigV4, which covers its host and body, so it cannot be fitted on its way. Use "
            "a Bedrock API key (AWS_BEARER_TOKEN_BEDROCK), or backscroll.wrap, which fits before boto3 signs"
        )

    def endpoint(self, url: str, model: str, key: str) -> tuple[str, dict[str, str]]:
        return f"{url}/model/{quote(model, safe='')}/converse", bearer(key)

    def framing(self, content_type: str, *, expected: bool) -> Framing | None:
        return EventStream() if content_type == AWS_EVENTS else None

    def phase(self, event: Any) -> Phase:
        return "opening" if field_of(event, "messageStart") else "closing" if field_of(event, "metadata") else "content"

    def usage_fields(self, event: Any) -> Json:
        usage = field_of(field_of(event, "metadata") or event, "usage")
        return plain_usage(usage) | ({FULL: True} if window_filled(event) else {})

    def read_usage(self, fields: Json) -> Usage | None:
        names = ("inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens", "outputTokens")
        plain, cached, written, output = (count_in(fields, name) for name in names)
        details = listed if isinstance(listed := fields.get("cacheDetails"), list) else []
        for_an_hour = sum(count_in(each, "inputTokens") for each in details if field_of(each, "ttl") == "1h")
        usage = Usage(plain + cached + written, cached, written, output, for_an_hour, full=FULL in fields)
        return usage if usage.input > 0 else None

    def error_in(self, event: Any) -> Any:
        is_error = isinstance(event, dict) and any(key.endswith("Exception") for key in event)
        return event if is_error else super().error_in(event)

    def error_event(self, message: str) -> Json:
        return {"modelStreamErrorException": {"message": message}}

    def error_body(self, status: int, message: str, code: str | None) -> Json:
        return {"__type": "ValidationException" if status < 500 else "InternalServerException", "message": message}


def _as_binary(value: Any, key: str = "") -> Any:
    """A copy with its base64 text marked, so that `for_caller` makes bytes of it. A tool's own data stays as it is."""
    if isinstance(value, dict) and key not in Bedrock.argument_keys:
        return {name: _as_binary(item, name) for name, item in value.items()}
    if isinstance(value, list) and key not in Bedrock.argument_keys:
        return [_as_binary(item) for item in value]
    is_encoded = key in ("bytes", "redactedContent") and isinstance(value, str) and len(value) % 4 == 0
    return jsonio.Base64(value) if is_encoded and _BASE64.fullmatch(value) else value


def _tool_of(block: Any) -> str | None:
    name: str | None = field_of(field_of(block, "toolUse"), "name")
    return name


def _finished(holder: Json) -> Json:
    return holder | {"stopReason": "end_turn"} if holder.get("stopReason") == "tool_use" else holder


class _Assembly(Assembly):
    def __init__(self) -> None:
        self._blocks: dict[int, Json] = {}

    def add(self, event: Json) -> None:
        if piece := event.get("contentBlockStart") or event.get("contentBlockDelta"):
            delta = dict(piece.get("start") or piece.get("delta") or {})
            if "citation" in delta:
                delta["citations"] = [delta.pop("citation")]
            if isinstance(delta.get("toolResult"), list):
                delta["toolResult"] = {"content": delta["toolResult"]}
            grow(self._blocks.setdefault(piece["contentBlockIndex"], {}), delta)
        elif "messageStop" in event:
            self.reason, self.is_whole = event["messageStop"].get("stopReason"), True

    def response(self) -> Json:
        content = [_whole(block) for block in self._blocks.values() if block]
        return {"output": {"message": {"role": "assistant", "content": content}}, "stopReason": self.reason}


def _whole(block: Json) -> Json:
    """The block that some deltas add up to, in the shape that a request must give it."""
    if call := block.get("toolUse"):
        return {"toolUse": call | {"input": jsonio.parse(call.get("input", "")) or {}}}
    if result := block.get("toolResult"):
        return {"toolResult": {"content": []} | result}
    if "citations" in block:
        return {"citationsContent": {"content": [{"text": block.get("text", "")}], "citations": block["citations"]}}
    if (thought := block.get("reasoningContent")) is not None and "redactedContent" not in thought:
        return {"reasoningContent": {"reasoningText": {"text": ""} | thought}}  # It may be a signature alone.
    return block


class _CallFilter(CallFilter):
    def edit(self, event: Json) -> list[Json]:
        ((name, body),) = event.items()
        if name in ("messageStop", "metadata"):
            self.closing.append(event)
            return []
        if "contentBlockIndex" in body:
            index = self.place(body["contentBlockIndex"], _tool_of(body.get("start")))
            return [] if index is None else [{name: body | {"contentBlockIndex": index}}]
        return [event] if self.is_first or name != "messageStart" else []

    def as_done(self, event: Json) -> Json:
        return {name: _finished(body) for name, body in event.items()}
