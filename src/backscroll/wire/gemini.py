"""Gemini's generateContent.

The API takes each key in camelCase or in snake_case, and so do we. A request is either the body of the REST call, or
the arguments of the SDK's `generate_content`, which keeps the system prompt, the tools and the options under `config`.
"""

import functools
import re
from collections.abc import Container, Mapping, Sequence
from typing import Any

from backscroll import jsonio
from backscroll.core.entries import Entry, Part, Path
from backscroll.jsonio import Json
from backscroll.wire import media
from backscroll.wire.base import Answer, Call
from backscroll.wire.blocks import at_path, expect, field_of, role_of
from backscroll.wire.keyed import KeyedWire
from backscroll.wire.sealed import sealed_tokens
from backscroll.wire.streaming import Assembly, CallFilter, grow
from backscroll.wire.transport import Route, WindowSource
from backscroll.wire.usage import Usage, count_in, plain_usage

_ROUTE = re.compile(r"(?:models|endpoints|tunedModels)/([^/:]+):(generateContent|streamGenerateContent|countTokens)$")
_VERSION = re.compile(rb"/v1(?:alpha|beta)?\d*$")
_PATH_STEP = re.compile(r"""\.([^.\[]+)|\[(\d+)\]|\['([^']*)'\]|\["([^"]*)"\]""")  # Of a JSONPath.
_SIGNATURES = ("thoughtSignature", "thought_signature")
_IMAGE_TOKENS, _PAGE_TOKENS = 1_120, 560
_STATUSES = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 413: "INVALID_ARGUMENT", 502: "UNAVAILABLE"}


class Gemini(KeyedWire):
    """The format of `:generateContent`, on the Gemini API and on Vertex AI."""

    name, provider = "gemini", "gcp.gemini"
    key, content_key, model_role, tools_key = "contents", "parts", "model", "config"
    takes_text = True
    preamble_keys = ("tools", "systemInstruction", "system_instruction", "config")
    system_keys = ("systemInstruction", "system_instruction")
    allowance_paths = (
        ("config", "max_output_tokens"),
        ("config", "maxOutputTokens"),
        ("generation_config", "max_output_tokens"),
        ("generationConfig", "maxOutputTokens"),
    )
    max_bytes = 20_000_000
    structure_keys = frozenset({"role", "id", "name", "mimeType", "mime_type", *_SIGNATURES})
    argument_keys = ("args", "response")
    own_headers = ("x-goog-api-client",)

    def sign_in_item(self, item: Any) -> int:
        return int(field_of(item, "parts") is not None)

    def room_for_reply(self, allowance: int, window: int) -> int:
        return 0  # The window is a limit on the input alone.

    def held_prompt(self, fields: Json, model: str) -> Any:
        return _get(fields, "cachedContent") or _get(fields.get("config"), "cachedContent")

    def max_images(self, window: int) -> int:
        return 3_600

    def parse(self, item: Json, where: str) -> Entry:
        given = {"role": item.get("role") or "user"}
        role = role_of(given, where, {"user": "user", "model": "model", "function": "user", "tool": "user"})
        blocks = self.blocks_in(item, "parts", where)
        entry = self.entry(role, [part for block, path in blocks for part in self._read(block, where, path)], item)
        if role == "model" and entry.parts:
            entry.parts[-1].guess += sealed_tokens(
                [{key: block.get(key) for key in _SIGNATURES} for block in item["parts"]]
            )
        # The SDK keeps each chunk of a streamed reply as an item of its own.
        entry.joins = role == "model" and not entry.has("reasoning")
        return entry

    def _read(self, block: Json, where: str, path: Path) -> list[Part]:
        if key := _key(block, "functionCall"):
            call = expect(block[key], dict, where, (*path, key))
            if _continues_call(block):  # The SDK keeps the pieces of a streamed call as they came.
                return self.unknown_block(block, path)
            name, arguments = expect(call.get("name"), str, where, (*path, key, "name")), call.get("args") or {}
            text, malformed = jsonio.to_text(arguments), not isinstance(arguments, dict)
            return [Part("call", text, ((*path, key, "args"),), name, str(call.get("id") or ""), malformed=malformed)]
        if key := _key(block, "functionResponse"):
            return self._result(expect(block[key], dict, where, (*path, key)), where, (*path, key))
        if _key(block, "inlineData") or _key(block, "fileData"):
            return [self._media(block, path)]
        if isinstance(block.get("text"), str):
            return [Part("reasoning" if block.get("thought") else "text", block["text"], ((*path, "text"),))]
        return self.unknown_block({key: value for key, value in block.items() if key not in _SIGNATURES}, path)

    def _result(self, result: Json, where: str, path: Path) -> list[Part]:
        response, name = result.get("response") or {}, expect(result.get("name"), str, where, (*path, "name"))
        text, place = jsonio.to_text(response), (*path, "response")
        values = list(response.items()) if isinstance(response, dict) else []
        if len(values) == 1 and isinstance(values[0][1], str):  # Text under one key, such as "output", is read as text.
            text, place = values[0][1], (*path, "response", values[0][0])
        failed = bool(field_of(response, "error"))
        part = Part("result", text, (place,), name, str(result.get("id") or ""), failed, block=path[:-1])
        attached = self.blocks_in(result, "parts", where, path) if result.get("parts") else ()
        return [part, *(self._media(*each) for each in attached)]

    def _media(self, block: Json, path: Path) -> Part:
        media_type, data = self.payload(block) or ("", "")
        part = media.part_of(media_type, data, path)
        if part.name == "image":
            part.tokens, part.guess = _IMAGE_TOKENS, 0
        elif part.extent:
            part.tokens = part.guess = part.extent * _PAGE_TOKENS
        return part

    def payload(self, block: Json) -> tuple[str, str] | None:
        if not isinstance(held := _get(block, "inlineData") or _get(block, "fileData"), dict):
            return None
        return str(_get(held, "mimeType") or ""), data if isinstance(data := held.get("data"), str) else ""

    def write(self, item: Json, part: Part, text: str) -> list[Path]:
        first, *rest = part.paths
        holder = at_path(item, first[:-1])
        if part.kind == "media" and len(first) > 2:  # A result's own parts can hold only media.
            result = at_path(item, first[:-2])
            result["response"] = (result.get("response") or {}) | {f"part_{first[-1]}": text}
            return [first]
        if part.kind == "result" and len(first) == 4:  # The response must stay an object.
            holder["response"] = {"error" if part.failed else "output": text}
            return []
        if part.kind == "media":  # A signature must go back on the part that it came on.
            holder[first[-1]] = self.text_block(text) | {k: v for k, v in holder[first[-1]].items() if k in _SIGNATURES}
            return []
        signed = [path for path in rest if _key(at_path(item, path[:-1]), "thoughtSignature")]
        for path in signed:
            at_path(item, path[:-1])["text"] = ""
        return [path for path in super().write(item, part, text) if (*path, "text") not in signed]

    def is_result(self, block: Json) -> bool:
        return bool(_key(block, "functionResponse"))

    def noted_in_result(self, block: Json, text: str) -> Json:
        # Text beside the results would start a new turn, and the model would lose its thoughts so far.
        result = block[key := _key(block, "functionResponse")]
        response = result.get("response") or {}
        note = "\n\n".join(filter(None, (response.get("backscroll_note"), text)))
        return block | {key: result | {"response": response | {"backscroll_note": note}}}

    def tool(self, name: str, description: str, schema: Json) -> Json:
        return {"functionDeclarations": [{"name": name, "description": description, "parametersJsonSchema": schema}]}

    def read_call(self, call: Json) -> Call | None:
        # The SDK's `response.function_calls` are calls without the part around them.
        inner = _get(call, "functionCall") or (call if "args" in call and "type" not in call else None)
        if not isinstance(inner, dict):
            return None
        return Call(str(inner.get("id") or ""), str(inner.get("name")), inner.get("args"))

    def result(self, call_id: str, text: str, media: Sequence[Json] = (), *, name: str = "") -> Json:
        optional = {key: value for key, value in (("id", call_id), ("parts", list(media))) if value}
        return {"functionResponse": {"name": name, "response": {"output": text}, **optional}}

    def read_reply(self, response: Json) -> Answer:
        candidate = response["candidates"][0]
        parts = (candidate.get("content") or {}).get("parts") or []
        has_calls = any(_key(part, "functionCall") for part in parts)
        is_cut = _get(candidate, "finishReason") in ("MAX_TOKENS", "CONTINUATION")
        items = [{"role": "model", "parts": parts}] if parts else []
        return Answer(items, "cut" if is_cut else "tool" if has_calls else "done")

    def without_calls(self, response: Json, hidden: Container[str]) -> Json:
        return _with_parts(response, [part for part in _parts(response) if _tool_of(part) not in hidden])

    def tool_list(self, fields: Json) -> list[Json]:
        """One tool can declare many functions, which are listed apart here."""
        listed = []
        for at, tool in enumerate(super().tool_list(fields)):
            key = _key(expect(tool, dict, "tools", (at,)), "functionDeclarations")
            listed += [{key: [each]} for each in expect(tool.get(key, []), list, "tools", (at, key))]
            listed += [rest] if (rest := {name: each for name, each in tool.items() if name != key}) else []
        return listed

    def with_tools(self, fields: Json, tools: list[Json]) -> Json:
        # Vertex AI takes only one tool that declares functions.
        declared = [each for tool in tools for each in _get(tool, "functionDeclarations") or []]
        others = [tool for tool in tools if not _key(tool, "functionDeclarations")]
        merged = {"tools": [{"functionDeclarations": declared}, *others] if declared else others}
        return fields | ({"config": fields["config"] | merged} if fields.get("config") else merged)

    def forbidding_calls(self, fields: Json) -> Json:
        return fields | {_key(fields, "toolConfig") or "toolConfig": {"functionCallingConfig": {"mode": "NONE"}}}

    def takes_added_tools(self, fields: Json, model: str) -> bool:
        has_one_reply = (_get(_get(fields, "generationConfig"), "candidateCount") or 1) == 1
        return has_one_reply and not self.held_prompt(fields, model)  # A cache has its own tools.

    def wants_json(self, fields: Json) -> bool:
        options = _get(fields, "generationConfig") or fields.get("config")
        return _get(options, "responseMimeType") not in (None, "text/plain")

    def resumes(self, fields: Json) -> bool:
        holders = (fields, _get(fields, "generationConfig"), fields.get("config"))
        return any(_get(each, "continuationToken") for each in holders)

    def assembly(self) -> Assembly:
        return _Assembly()

    def call_filter(self, hidden: Container[str]) -> CallFilter:
        return _CallFilter(hidden)

    def route(self, path: str) -> Route | None:
        found = _ROUTE.search(path)
        return found and Route(self.name, found[2] == "countTokens", found[1], found[2] == "streamGenerateContent")

    def has_no_history(self, body: Mapping[str, Any]) -> bool:
        return "contents" not in body and bool(_key(body, "generateContentRequest"))

    def upstream_path(self, base: bytes, path: bytes) -> bytes:
        # Clients put the version in the path themselves.
        return (_VERSION.sub(b"", base) if path.startswith(b"/v1") else base) + path

    def endpoint(self, url: str, model: str, key: str) -> tuple[str, dict[str, str]]:
        base = url if _VERSION.search(url.encode()) else url + "/v1beta"
        return f"{base}/models/{model}:generateContent", {"x-goog-api-key": key} if key else {}

    def window_sources(self, model: str, stated: int | None = None) -> list[WindowSource]:
        return [WindowSource(f"/v1beta/models/{model}", lambda answer: field_of(answer, "inputTokenLimit"))]

    def usage_fields(self, event: Any) -> Json:
        # Without alt=sse, a stream is one array of responses.
        usage = _get(event[-1] if isinstance(event, list) and event else event, "usageMetadata")
        return {name: value for name, value in plain_usage(usage).items() if value}

    def read_usage(self, fields: Json) -> Usage | None:
        def count(name: str) -> int:
            return count_in(fields, _key(fields, f"{name}TokenCount"))

        usage = Usage(count("prompt"), count("cachedContent"), 0, count("candidates") + count("thoughts"))
        return usage if usage.input > 0 else None

    def error_body(self, status: int, message: str, code: str | None) -> Json:
        return {"error": {"code": status, "message": message, "status": _STATUSES.get(status, "UNKNOWN")}}


def _key(holder: Any, name: str) -> str:
    """The spelling of a camelCase key under which the holder has a value, or "" if it has none."""
    return next((key for key in (name, _snake_case(name)) if field_of(holder, key) is not None), "")


def _get(holder: Any, name: str) -> Any:
    return field_of(holder, _key(holder, name) or name)


@functools.cache
def _snake_case(name: str) -> str:
    return re.sub("[A-Z]", lambda letter: "_" + letter[0].lower(), name)


def _parts(response: Json) -> list[Json]:
    return list(field_of(field_of((response.get("candidates") or [None])[0], "content"), "parts") or [])


def _with_parts(response: Json, parts: list[Json]) -> Json:
    content = {"role": "model", "parts": parts or [{"text": ""}]}
    return response | {"candidates": [response["candidates"][0] | {"content": content}]}


def _tool_of(part: Json) -> str | None:
    name: str | None = field_of(_get(part, "functionCall"), "name")
    return name


def _continues_call(part: Json) -> bool:
    """Vertex AI can stream a call's arguments over several parts, of which only the first has the name."""
    call = _get(part, "functionCall")
    return isinstance(call, dict) and not (call.get("name") or call.get("args"))


def _with_piece(part: Json, piece: Json) -> Json:
    """The part of a call, with one more piece of it."""
    key, added = _key(part, "functionCall"), _get(piece, "functionCall")
    arguments = jsonio.plain(part[key].get("args") or {}, "args")
    for each in _get(added, "partialArgs") or []:
        steps = _PATH_STEP.findall(_get(each, "jsonPath") or "")
        values = (_get(each, f"{kind}Value") for kind in ("string", "number", "bool"))
        path = [int(index) if index else name or single or double for name, index, single, double in steps]
        arguments = _grown(arguments, path, next((value for value in values if value is not None), None))
    named = {name: value for name, value in (added | part[key]).items() if name in ("id", "name")}
    return piece | part | {key: named | {"args": arguments}}


def _grown(holder: Any, path: list[Any], value: Any) -> Any:
    """The holder with a value at the path. Text that is there already gets longer."""
    if not path:
        return holder + value if isinstance(holder, str) and isinstance(value, str) else value
    step, *rest = path
    if isinstance(step, str):
        fields = holder if isinstance(holder, dict) else {}
        return fields | {step: _grown(fields.get(step), rest, value)}
    items = holder if isinstance(holder, list) else []
    return [*items[:step], _grown(items[step] if step < len(items) else None, rest, value), *items[step + 1 :]]


class _Assembly(Assembly):
    def __init__(self) -> None:
        self._parts: list[Json] = []

    def add(self, event: Json) -> None:
        for part in _parts(event):
            last = self._parts[-1] if self._parts else {}
            if _continues_call(part):
                self._parts[-1:] = [_with_piece(last, part)] if _tool_of(last) else self._parts[-1:]
            elif _tool_of(part):
                is_in_pieces = any(_key(_get(part, "functionCall"), key) for key in ("partialArgs", "willContinue"))
                self._parts.append(_with_piece(part, part) if is_in_pieces else part)
            # A signature must stay on the very part that it came with, so only plain text is run together.
            elif "text" in part and part.keys() == last.keys() <= {"text", "thought"}:
                grow(last, {"text": part["text"]})
            elif part != {"text": ""}:
                self._parts.append(dict(part))
        self.reason = _get((event.get("candidates") or [None])[0], "finishReason") or self.reason
        self.is_whole = bool(self.reason)

    def response(self) -> Json:
        return {
            "candidates": [
                {
                    "content": {"role": "model", "parts": [dict(part) for part in self._parts]},
                    "finishReason": self.reason,
                }
            ]
        }


class _CallFilter(CallFilter):
    _tool: str | None = None  # Whose call the last part belonged to.

    def _shows(self, part: Json) -> bool:
        self._tool = self._tool if _continues_call(part) else _tool_of(part)
        return self._tool not in self.hidden

    def edit(self, event: Json) -> list[Json]:
        parts = [
            part if part.get("thought") else self.set_apart(part, "text") for part in _parts(event) if self._shows(part)
        ]
        self.has_calls |= any(map(_tool_of, parts))
        if not event.get("candidates"):
            self.closing.append(event)
        elif _get(event["candidates"][0], "finishReason"):
            self.closing.append(_with_parts(event, parts))
        elif parts:
            return [_with_parts(event, parts)]
        return []
