"""OpenAI Chat Completions, and the many servers that speak it."""

import re
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from backscroll.core.entries import Entry, Part, Role
from backscroll.core.layout import Inserted
from backscroll.jsonio import Json
from backscroll.wire.base import Answer, Call, Rendered
from backscroll.wire.blocks import call_part, content_parts, expect, field_of, role_of, text_in
from backscroll.wire.identity import Marker
from backscroll.wire.messages import Message, MessagesWire
from backscroll.wire.openai_caching import OpenAICaching
from backscroll.wire.sealed import sealed_tokens
from backscroll.wire.streaming import Assembly, CallFilter, grow
from backscroll.wire.transport import Phase
from backscroll.wire.turns import BRIDGE
from backscroll.wire.typed import bearer, block_types, claude_marker, tools_have

ROLES: dict[str, Role] = {"system": "system", "developer": "system", "user": "user", "assistant": "model"}
# The first rendering rules went by these names. Later ones are in `wire/turns.py`.
_NO_USER_AFTER_TOOL = re.compile(r"mistral|mixtral|ministral|magistral|codestral|devstral", re.IGNORECASE)


class Chat(OpenAICaching, MessagesWire):
    """The format of `/chat/completions`."""

    name = "chat"
    paths: ClassVar = {"/chat/completions": False}
    allowance_paths = (("max_completion_tokens",), ("max_tokens",))
    results_hold_media = False

    def sign_in_fields(self, fields: Json, first: Any) -> int:
        return 2 * (tools_have(fields, "function") or field_of(first, "role") in self.leading_roles)

    def sign_in_item(self, item: Any) -> int:
        # Gateways let Anthropic's blocks into this format, so a role says more than they do, and a block less.
        if field_of(item, "role") in ("tool", "developer", "function") or field_of(item, "tool_calls"):
            return 3
        # Mistral's thinking is a list of chunks, where Anthropic's is a string.
        if "thinking" in block_types(item) and any(
            isinstance(field_of(block, "thinking"), list) for block in field_of(item, "content")
        ):
            return 3
        return int(not block_types(item).isdisjoint(("image_url", "input_audio", "file")))

    def parse(self, item: Json, where: str) -> Entry:
        role = role_of(item, where, ROLES | {"tool": "tool", "function": "tool"})
        parts = content_parts(item.get("content"), "result" if role == "tool" else "text", where, ("content",))
        if item["role"] == "tool":
            parts[0].call_id = expect(item.get("tool_call_id"), str, where, ("tool_call_id",))
        if role == "model":
            parts += self._reasoning(item) + self._calls(item, where) + self._signed_details(item)
            # Gateways carry other providers' encrypted reasoning in fields of their own.
            if parts and not item.get("thinking_blocks"):
                carriers = [item.get("reasoning_details"), item.get("extra_content"), item.get("tool_calls")]
                parts[-1].guess += sealed_tokens(carriers, str(item.get("reasoning") or ""))
            if isinstance(item.get("refusal"), str):
                parts.append(Part("opaque", item["refusal"], (("refusal",),), name="refusal"))
            if not any(part.kind in ("reasoning", "thinking") for part in parts):
                parts += self._plain_details(item)
        elif role != "tool" and item.get("content") is None:
            expect(None, str, where, ("content",))
        return Entry(0, role, parts, item, standing=role == "system")

    def _reasoning(self, item: Json) -> list[Part]:
        keys = (key for key in ("reasoning_content", "reasoning") if item.get(key) and isinstance(item[key], str))
        parts = [Part("reasoning", item[key], ((key,),)) for key in keys]
        if item.get("thinking_blocks"):  # Gateways carry Anthropic's signed blocks here.
            text = text_in(blocks := item["thinking_blocks"])
            parts.append(Part("thinking", text, (("thinking_blocks",),), guess=sealed_tokens(blocks, text)))
        return parts

    def _signed_details(self, item: Json) -> list[Part]:
        """OpenRouter carries every provider's reasoning here. Only Claude's is signed over the history before it."""
        details = item.get("reasoning_details")
        if not isinstance(details, list) or not any(
            str(field_of(each, "format")).startswith("anthropic") for each in details
        ):
            return []
        # The same words are usually in `reasoning` too, and then are counted there.
        text = "" if item.get("reasoning") else "\n".join(str(field_of(each, "text") or "") for each in details)
        return [Part("thinking", text, (("reasoning_details",),), since=2)]

    def _plain_details(self, item: Json) -> list[Part]:
        """Other models' reasoning, where no other field repeats it. Only what has no signature can be shortened."""
        details = item.get("reasoning_details")
        found = {
            ("reasoning_details", at, key): each
            for at, each in enumerate(details if isinstance(details, list) else ())
            for key in ("text", "summary")
            if isinstance(field_of(each, key), str) and each[key]
        }
        text = "\n".join(each[path[-1]] for path, each in found.items())
        paths = () if any(each.get("signature") for each in found.values()) else tuple(found)
        return [Part("reasoning", text, paths, since=3)] if found else []

    def _calls(self, item: Json, where: str) -> list[Part]:
        parts = []
        if isinstance(legacy := item.get("function_call"), dict):
            # It has no id, so its result is simply the next message, and neither is ever repaired.
            part = call_part(str(legacy.get("name")), "", legacy.get("arguments"), ("function_call", "arguments"))
            parts.append(replace(part, call_id=None, open=True, freeform=part.malformed, malformed=False))
        for at, call in enumerate(expect(item.get("tool_calls") or [], list, where, ("tool_calls",))):
            path = ("tool_calls", at)
            call_id = expect(expect(call, dict, where, path).get("id"), str, where, (*path, "id"))
            if call.get("type") not in (None, "function", "custom") and not ("function" in call or "custom" in call):
                name, shown = str(call["type"]), text_in(call)
                parts.append(Part("call", shown, (path,), name, call_id, open=True, freeform=True, whole=True))
                continue
            kind = "custom" if "custom" in call and not call.get("function") else "function"
            inner = expect(call.get(kind), dict, where, (*path, kind))
            name = expect(inner.get("name"), str, where, (*path, kind, "name"))
            if kind == "function":
                parts.append(call_part(name, call_id, inner.get("arguments"), (*path, kind, "arguments")))
            else:
                text = expect(inner.get("input"), str, where, (*path, kind, "input"))
                parts.append(Part("call", text, ((*path, kind, "input"),), name, call_id, freeform=True))
        return parts

    def tool(self, name: str, description: str, schema: Json) -> Json:
        return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}

    def read_call(self, call: Json) -> Call | None:
        inner = call.get("function")
        if not isinstance(inner, dict):
            return None
        return Call(str(call.get("id", "")), str(inner.get("name")), inner.get("arguments"))

    def read_reply(self, response: Json) -> Answer:
        choice = response["choices"][0]
        item, reason = choice["message"] | {"role": "assistant"}, choice.get("finish_reason")
        is_cut = reason in ("length", "max_tokens", "model_context_window_exceeded")
        return Answer([item], "cut" if is_cut else "tool" if reason in ("tool_calls", "tool_use") else "done")

    def without_calls(self, response: Json, hidden: Container[str]) -> Json:
        choice = response["choices"][0]
        message = dict(choice["message"])
        if calls := [call for call in message.pop("tool_calls", None) or [] if _tool_of(call) not in hidden]:
            return response | {"choices": [choice | {"message": message | {"tool_calls": calls}}]}
        return response | {
            "choices": [_finished(choice) | {"message": message | {"content": message.get("content") or ""}}]
        }

    def assembly(self) -> Assembly:
        return _Assembly()

    def call_filter(self, hidden: Container[str]) -> CallFilter:
        return _CallFilter(hidden)

    def result(self, call_id: str, text: str, media: Sequence[Json] = (), *, name: str = "") -> Json:
        return {"role": "tool", "tool_call_id": call_id, "content": text}

    def question(self, model: str, text: str, allowance: int) -> Json:
        # OpenAI's reasoning models refuse the older name, and some compatible servers lack the newer.
        name = "max_completion_tokens" if model.startswith(("gpt-", "o1", "o3", "o4")) else "max_tokens"
        return {"model": model, "messages": [self.message(text)], name: allowance}

    def _item(self, message: Message, content: Any, blocks: list[Json], thinking: list[Json]) -> Json:
        calls = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.calls
        ]
        extras = {"tool_call_id": message.call_id} if message.role == "tool" else {}
        present = {key: value for key, value in (("tool_calls", calls), ("thinking_blocks", thinking)) if value}
        return {"role": message.role, "content": content, **extras, **present}

    def is_gateway_to(self, model: str) -> bool:
        return "claude" in model.lower()

    def own_marker(self, model: str, ttl: str) -> Marker | None:
        return claude_marker(ttl) if self.is_gateway_to(model) else super().own_marker(model, ttl)

    def takes_breakpoint(self, item: Json) -> bool:
        return bool(item.get("content"))

    def endpoint(self, url: str, model: str, key: str) -> tuple[str, dict[str, str]]:
        return url + "/chat/completions", bearer(key)

    def phase(self, event: Any) -> Phase:
        choices = field_of(event, "choices")
        if not isinstance(choices, list) or self.error_in(event):
            return super().phase(event)
        if self.is_usage_only(event):
            return "closing"
        return "opening" if all(map(_says_nothing, choices)) else "content"

    def usage_option(self, body: Mapping[str, Any]) -> Json:
        options = body.get("stream_options") or {}
        if body.get("stream") is not True or not isinstance(options, Mapping) or "include_usage" in options:
            return {}
        return {"stream_options": {**options, "include_usage": True}}

    def is_usage_only(self, event: Any) -> bool:
        return field_of(event, "usage") is not None and not (field_of(event, "choices") or self.error_in(event))

    def speaker(self, item: Json) -> Role:
        return ROLES.get(item["role"], "tool")

    def tidy(self, rendered: list[Rendered], model: str, rendering: int) -> list[Rendered]:
        tidied: list[Rendered] = []
        for each in rendered:
            item = each.item
            if item.get("tool_calls") == []:
                item = {key: value for key, value in item.items() if key != "tool_calls"}
            if item.get("content") is None and not (item.get("tool_calls") or item.get("function_call")):
                item = item | {"content": ""}
            after_tool = isinstance(each.slot, Inserted) and tidied and tidied[-1].item["role"] == "tool"
            if rendering < 2 and after_tool and _NO_USER_AFTER_TOOL.search(model):
                tidied.append(Rendered(self.model_message(BRIDGE), each.slot))
            tidied.append(each if item is each.item else Rendered(item, each.slot))
        return tidied


def _tool_of(call: Json) -> str | None:
    name: str | None = field_of(call.get("function") or call.get("custom"), "name")
    return name


def _says_nothing(choice: Any) -> bool:
    """Whether a streamed choice, which may be an SDK's object, holds no more than the role."""
    delta = field_of(choice, "delta")
    fields = dict(delta) if isinstance(delta, Iterable) and not isinstance(delta, str | list) else {"other": delta}
    said = (value for key, value in fields.items() if key != "role")
    return delta is not None and not (field_of(choice, "finish_reason") or any(said))


def _finished(choice: Json) -> Json:
    return choice | {"finish_reason": "stop"} if choice.get("finish_reason") == "tool_calls" else choice


def _call_key(call: Json, begun: dict[Any, Any]) -> Any:
    """Some servers give no index, or the same one to every call, so a name with a new id starts a call too."""
    index = call.get("index")
    if index not in begun or (call.get("id") and _tool_of(call)):
        begun[index] = (index, call.get("id"))
    return begun[index]


class _Assembly(Assembly):
    def __init__(self) -> None:
        self._message: Json = {"role": "assistant", "content": None}
        self._calls: dict[Any, Json] = {}
        self._begun: dict[Any, Any] = {}

    def add(self, event: Json) -> None:
        for choice in (each for each in event.get("choices") or [] if not each.get("index")):
            delta = dict(choice.get("delta") or {})
            for call in delta.pop("tool_calls", None) or []:
                given = {key: value for key, value in call.items() if key != "index"}
                grow(
                    self._calls.setdefault(_call_key(call, self._begun), {"type": "function"}),
                    given,
                    ("id", "type", "name"),
                )
            grow(self._message, delta, ("role",))
            self.reason = choice.get("finish_reason") or self.reason
            self.is_whole = bool(self.reason)

    def response(self) -> Json:
        message = self._message | ({"tool_calls": list(self._calls.values())} if self._calls else {})
        return {"choices": [{"message": message, "finish_reason": self.reason}]}


class _CallFilter(CallFilter):
    def __init__(self, hidden: Container[str]) -> None:
        super().__init__(hidden)
        self._begun: dict[Any, Any] = {}

    def edit(self, event: Json) -> list[Json]:
        if not event.get("choices"):
            self.closing += [event] if event.get("usage") else []
            return [] if event.get("usage") else [event]
        choice = event["choices"][0]
        delta = self.set_apart(dict(choice.get("delta") or {}), "content")
        placed = [
            (self.place(_call_key(call, self._begun), _tool_of(call)), call)
            for call in delta.pop("tool_calls", None) or []
        ]
        if calls := [call | {"index": index} for index, call in placed if index is not None]:
            delta["tool_calls"] = calls
        if not self.is_first:
            delta.pop("role", None)
        if choice.get("finish_reason"):
            self.closing.append(event | {"choices": [choice | {"delta": {}}]})
            event = {key: value for key, value in event.items() if key != "usage"}
        return [event | {"choices": [choice | {"delta": delta, "finish_reason": None}]}] if delta else []

    def as_done(self, event: Json) -> Json:
        return event | {"choices": list(map(_finished, event.get("choices") or []))}
