"""Ollama's own chat API. The server drops old messages in silence when a request is too long, so the window matters."""

import re
from collections.abc import Container, Mapping, Sequence
from typing import Any, ClassVar

from backscroll import jsonio
from backscroll.core.entries import Entry, Part, Path, Role
from backscroll.jsonio import Json
from backscroll.wire import media
from backscroll.wire.base import Answer, Call, Wire
from backscroll.wire.blocks import expect, field_of, role_of
from backscroll.wire.framing import Framing, parsed
from backscroll.wire.streaming import Assembly, CallFilter, grow
from backscroll.wire.transport import Phase, Route, WindowSource
from backscroll.wire.typed import bearer
from backscroll.wire.usage import Usage, count_in

_ROLES: dict[str, Role] = {"system": "system", "user": "user", "assistant": "model", "tool": "tool"}
_OPENAI_FIELDS = {"max_tokens", "max_completion_tokens", "temperature", "stream_options"}
_NUM_CTX = re.compile(r"^num_ctx\s+(\d+)", re.MULTILINE)


class Ollama(Wire):
    """The format of `/api/chat`."""

    name = provider = "ollama"
    key = "messages"
    paths: ClassVar = {"/api/chat": False}
    leading_roles = ("system",)
    allowance_paths = (("options", "num_predict"),)
    assumed_window = 4_096  # The smallest that a server chooses. It has nothing to do with what the model could take.
    results_hold_media = False
    structure_keys = frozenset({"role", "id", "tool_call_id", "tool_name", "images"})
    argument_keys = ("arguments",)

    def claims(self, fields: Json, items: Sequence[Any], earlier: str | None) -> bool:
        """A request in this format can look just like Chat Completions, so a conversation stays in it."""
        if _OPENAI_FIELDS.isdisjoint(fields) and (
            "options" in fields or "keep_alive" in fields or earlier == self.name
        ):
            return True
        return any(
            field_of(item, "images") or field_of(item, "tool_name")
            for item in items
            if not field_of(item, "tool_call_id")
        )

    def room_for_reply(self, allowance: int, window: int) -> int:
        return min(allowance, window // 2)  # `num_predict` is only a cap, which may be several windows.

    def stated_window(self, fields: Json) -> int | None:
        size = field_of(fields.get("options"), "num_ctx")
        return int(size) if type(size) in (int, float) and size >= 1 else None

    def parse(self, item: Json, where: str) -> Entry:
        role, text = role_of(item, where, _ROLES), expect(item.get("content") or "", str, where, ("content",))
        parts = [Part("text", text, (("content",),))] if text or role == "user" else []
        if role == "tool":
            call_id = str(item.get("tool_call_id") or "")
            parts = [Part("result", text, (("content",),), str(item.get("tool_name") or ""), call_id)]
        if thought := item.get("thinking"):
            parts.append(Part("reasoning", expect(thought, str, where, ("thinking",)), (("thinking",),)))
        for at, image in enumerate(expect(item.get("images") or [], list, where, ("images",))):
            parts.append(media.part_of("image", expect(image, str, where, ("images", at)), ("images", at)))
        for at, call in enumerate(expect(item.get("tool_calls") or [], list, where, ("tool_calls",))):
            path = ("tool_calls", at, "function")
            inner = expect(field_of(call, "function"), dict, where, path)
            name, given = expect(inner.get("name"), str, where, (*path, "name")), inner.get("arguments") or {}
            shown, malformed = given if isinstance(given, str) else jsonio.to_text(given), not isinstance(given, dict)
            parts.append(
                Part("call", shown, ((*path, "arguments"),), name, str(call.get("id") or ""), malformed=malformed)
            )
        return Entry(0, role, parts, item, standing=role == "system")

    def media_url(self, item: Json, part: Part) -> str:
        return f"data:image;base64,{item['images'][part.paths[0][-1]]}"

    def write(self, item: Json, part: Part, text: str) -> list[Path]:
        if part.kind != "media":
            return super().write(item, part, text)
        item["content"] = f"{item.get('content') or ''}\n{text}".lstrip("\n")  # The list of images can hold no text.
        return [part.paths[0]]

    def is_respelled(self, item: Json, stored: Json) -> bool:
        return False

    def text_block(self, text: str) -> Json:
        return {"content": text}

    def speaker(self, item: Json) -> Role:
        return _ROLES.get(item["role"], "other")

    def with_text(self, item: Json, message: Json, *, first: bool) -> Json:
        texts = (message["content"], item.get("content")) if first else (item.get("content"), message["content"])
        return item | {"content": "\n\n".join(filter(None, texts))}

    def tool(self, name: str, description: str, schema: Json) -> Json:
        return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}

    def read_call(self, call: Json) -> Call | None:
        inner = call.get("function")
        if not isinstance(inner, dict) or "type" in call or isinstance(inner.get("arguments"), str):
            return None
        return Call(str(call.get("id") or ""), str(inner.get("name")), inner.get("arguments"))

    def result(self, call_id: str, text: str, media: Sequence[Json] = (), *, name: str = "") -> Json:
        return {"role": "tool", "content": text, "tool_name": name} | ({"tool_call_id": call_id} if call_id else {})

    def read_reply(self, response: Json) -> Answer:
        item, is_cut = response["message"] | {"role": "assistant"}, response.get("done_reason") == "length"
        return Answer([item], "cut" if is_cut else "tool" if item.get("tool_calls") else "done")

    def without_calls(self, response: Json, hidden: Container[str]) -> Json:
        return _without_calls(response, hidden)

    def forbidding_calls(self, fields: Json) -> Json:
        return fields | {"tools": []}

    def wants_json(self, fields: Json) -> bool:
        return bool(fields.get("format"))

    def assembly(self) -> Assembly:
        return _Assembly()

    def call_filter(self, hidden: Container[str]) -> CallFilter:
        return _CallFilter(hidden)

    def question(self, model: str, text: str, allowance: int) -> Json:
        return super().question(model, text, allowance) | {"stream": False}

    def has_no_history(self, body: Mapping[str, Any]) -> bool:
        return not body.get("messages")  # Such a request only loads or unloads the model.

    def upstream_path(self, base: bytes, path: bytes) -> bytes:
        return base.removesuffix(b"/v1") + path  # One server has both APIs, and only OpenAI's is under /v1.

    def endpoint(self, url: str, model: str, key: str) -> tuple[str, dict[str, str]]:
        return url.removesuffix("/v1") + "/api/chat", bearer(key)

    def window_sources(self, model: str, stated: int | None = None) -> list[WindowSource]:
        def asked_for(shown: Any) -> int | None:
            """The server lowers a window to the length that the model was trained for."""
            found = _NUM_CTX.search(str(field_of(shown, "parameters")))
            size = stated or (int(found[1]) if found else None)
            return size and min(size, _trained_length(shown) or size)

        def of_running(answer: Any) -> Any:
            models = field_of(answer, "models") or []
            ours = (each for each in models if field_of(each, "name") in (model, f"{model}:latest"))
            return field_of(next(ours, None), "context_length")

        def in_the_cloud(shown: Any) -> int | None:
            """A cloud model is never loaded and has its full length. A local one may only be slow to load."""
            is_local = field_of(shown, "modelfile") and not field_of(shown, "remote_host")
            return None if is_local and not model.endswith(("-cloud", ":cloud")) else _trained_length(shown)

        show = WindowSource("/api/show", asked_for, {"model": model})
        # The server chooses a window only as it loads a model, which a request without a prompt makes it do.
        load = WindowSource("/api/generate", lambda _: None, {"model": model, "stream": False})
        return [show] if stated else [show, load, WindowSource("/api/ps", of_running), show._replace(read=in_the_cloud)]

    def streams(self, body: Mapping[str, Any], route: Route) -> bool:
        return body.get("stream") is not False

    def framing(self, content_type: str, *, expected: bool) -> Framing | None:
        return JsonLines() if content_type == "application/x-ndjson" else None

    def phase(self, event: Any) -> Phase:
        return "closing" if field_of(event, "done") else "content"

    def usage_fields(self, event: Any) -> Json:
        return {name: count for name in ("prompt_eval_count", "eval_count") if (count := count_in(event, name))}

    def read_usage(self, fields: Json) -> Usage | None:
        total = fields.get("prompt_eval_count", 0)
        return Usage(total, output=fields.get("eval_count", 0)) if total > 0 else None

    def error_body(self, status: int, message: str, code: str | None) -> Json:
        return {"error": message}


class JsonLines:
    """The `application/x-ndjson` framing."""

    def frame_size(self, buffer: bytearray, searched: int) -> int:
        return buffer.find(b"\n", searched) + 1

    def event(self, frame: bytes) -> Any:
        return parsed(frame)

    def frame(self, event: Any) -> bytes:
        return jsonio.dumps(event).lstrip() + b"\n"


def _trained_length(shown: Any) -> int | None:
    facts = field_of(shown, "model_info")
    length = field_of(facts, f"{field_of(facts, 'general.architecture')}.context_length")
    return length if type(length) is int else None


def _without_calls(response: Json, hidden: Container[str]) -> Json:
    message = dict(response["message"])
    calls = [call for call in message.pop("tool_calls", None) or [] if call["function"]["name"] not in hidden]
    return response | {"message": message | ({"tool_calls": calls} if calls else {})}


class _Assembly(Assembly):
    def __init__(self) -> None:
        self._message: Json = {"role": "assistant", "content": ""}

    def add(self, event: Json) -> None:
        grow(self._message, event.get("message") or {}, ("role",))
        self.reason, self.is_whole = event.get("done_reason"), bool(event.get("done"))

    def response(self) -> Json:
        return {"message": self._message, "done": self.is_whole, "done_reason": self.reason}


class _CallFilter(CallFilter):
    def edit(self, event: Json) -> list[Json]:
        if not event.get("message"):
            return [event]
        shown = _without_calls(event | {"message": self.set_apart(event["message"], "content")}, self.hidden)
        self.has_calls |= "tool_calls" in shown["message"]
        if event.get("done"):
            self.closing.append(shown)
        return [] if event.get("done") else [shown]
