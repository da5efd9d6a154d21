"""What the formats of OpenAI and Anthropic share: `content` is a string, or a list of blocks that each have a `type`.

Gateways mix these formats, and a request of plain text is valid in more than one. So each of them understands the
preamble fields, cache markers, media blocks and stream events of all.
"""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

from backscroll import jsonio
from backscroll.core.entries import Part, Path
from backscroll.errors import InvalidRequestError
from backscroll.jsonio import Json
from backscroll.wire import media
from backscroll.wire.base import Wire
from backscroll.wire.blocks import TEXT_TYPES, as_blocks, at_path, field_of
from backscroll.wire.identity import Marker, quick_digest
from backscroll.wire.transport import Phase, WindowSource

THINKING = ("thinking", "redacted_thinking")
_OPENING = ("response.created", "response.queued", "response.in_progress", "message_start", "ping", "keepalive")
_CLOSING = ("message_stop", "response.completed", "response.incomplete")
_VERSIONED = (b"/chat/", b"/responses", b"/messages", b"/models", b"/embeddings", b"/files")
# The names that vLLM and SGLang, Anthropic, OpenRouter and Groq give a window in their lists of models.
_WINDOW_KEYS = ("max_model_len", "max_input_tokens", "context_length", "context_window")


class TypedWire(Wire):
    """The base of the formats whose blocks have a `type`."""

    provider = "openai"
    leading_roles: tuple[str, ...] = ("system", "developer")
    preamble_keys = ("tools", "functions", "system", "instructions", "response_format", "text")
    system_keys = ("system", "instructions")
    arguments_are_objects = False
    structure_keys = frozenset(
        {"type", "role", "id", "call_id", "tool_call_id", "tool_use_id", "signature", "encrypted_content", "status"}
    )
    argument_keys = ("input",)
    marker_keys = ("cache_control", "prompt_cache_breakpoint")
    clients_add_version = False  # OpenAI's clients have "/v1" in their base URL. Anthropic's add it themselves.

    def check(self, fields: Json) -> None:
        super().check(fields)
        if not isinstance(fields.get("system") or "", str | list):
            raise InvalidRequestError("system must be a string or a list of blocks")

    def schemas(self, fields: Json) -> list[Any]:
        return [*filter(None, map(_loaded, super().schemas(fields)))]

    def has_tools(self, fields: Json) -> bool:
        return bool(fields.get("tools") or fields.get("functions"))

    def wants_json(self, fields: Json) -> bool:
        nested = (field_of(fields.get(key), "format") for key in ("text", "output_config"))
        formats = (fields.get("response_format"), fields.get("output_format"), *nested)
        return any(field_of(each, "type") in ("json_object", "json_schema") for each in formats)

    def payload(self, block: Json) -> tuple[str, str] | None:
        return media.payload(block) if isinstance(kind := block.get("type"), str) and kind in media.KINDS else None

    def is_sealed(self, block: Json) -> bool:
        return block.get("type") == "redacted_thinking"

    def text_block(self, text: str) -> Json:
        return {"type": "text", "text": text}

    def blocks(self, content: Any) -> list[Json]:
        return as_blocks(content)

    def is_respelled(self, item: Json, stored: Json) -> bool:
        return isinstance(item.get("content"), str) != isinstance(stored.get("content"), str)

    def write(self, item: Json, part: Part, text: str) -> list[Path]:
        holder = at_path(item, part.paths[0][:-1])
        # Annotations point into the old text by position.
        is_text = part.kind != "media" and not (part.kind == "call" and self.arguments_are_objects)
        if is_text and holder.get("annotations"):
            holder["annotations"] = []
        return super().write(item, part, text)

    def with_text(self, item: Json, message: Json, *, first: bool) -> Json:
        key = "output" if "output" in item and "role" not in item else "content"
        content, (ours,) = item.get(key) or "", as_blocks(message["content"])
        blocks, markers = as_blocks(content, self.text_block("")["type"]), self._markers_on(ours)
        at = 0 if first else -1
        # The text goes inside the nearest block, so it reads the same whether the caller gives a string or a block.
        if blocks[at]["type"] in TEXT_TYPES:
            texts = (ours["text"], blocks[at]["text"]) if first else (blocks[at]["text"], ours["text"])
            blocks[at] = markers | blocks[at] | {"text": "\n\n".join(filter(None, texts))}
        else:
            blocks.insert(0 if first else len(blocks), self.text_block(ours["text"]) | markers)
        return item | {key: blocks[0]["text"] if isinstance(content, str) and not markers else blocks}

    def identity(self, unmarked: Json) -> bytes:
        # A caller that marks a string must turn it into a block, so the two spellings are one item.
        text = _lone_text(unmarked.get("content"))
        return super().identity(unmarked if text is None else unmarked | {"content": text})

    def quick_identity(self, item: Any) -> bytes | None:
        if type(item) is not dict or _lone_text(item.get("content")) is not None:
            return None
        return quick_digest(item, self.marker_keys)

    def unmark(self, item: Json) -> tuple[Json, list[Marker]]:
        keys = self.marker_keys
        markers = [Marker(path, key, holder[key]) for holder, path in _holders(item) for key in keys if key in holder]
        if markers:
            item = jsonio.plain(item, "item")
            for marker in markers:
                del at_path(item, marker.path)[marker.key]
        return item, markers

    def mark(self, item: Json, markers: Sequence[Marker]) -> Json:
        marked = super().mark(item, ())
        for path, key, value in markers:
            if path[:1] == ("content",):
                marked["content"] = as_blocks(marked["content"])
            at_path(marked, path)[key] = value
        return marked

    def has_markers(self, fields: Json) -> bool:
        blocks = (block for key in ("system", "tools") for block in as_blocks(fields.get(key) or []))
        return bool(fields.get("cache_control")) or any(isinstance(b, dict) and b.get("cache_control") for b in blocks)

    def with_breakpoint(self, item: Json, marker: Marker) -> Json:
        return item | {"content": self._marked(item["content"], marker)}

    def with_preamble_breakpoint(self, body: Json, marker: Marker) -> Json:
        key = next((key for key in ("system", "tools") if body.get(key)), None)
        return body | {key: self._marked(body[key], marker)} if key else body

    def _marked(self, content: Any, marker: Marker) -> list[Json]:
        blocks = [self.text_block(content)] if isinstance(content, str) else list(content or [])
        for at, block in reversed(list(enumerate(blocks))):
            if isinstance(block, dict) and block.get("type") not in THINKING and not block.get("defer_loading"):
                blocks[at] = block | {marker.key: copy.copy(marker.value)}
                break
        return blocks

    def upstream_path(self, base: bytes, path: bytes) -> bytes:
        if base.endswith(b"/v1"):
            # The client's base URL may be ours without the version that the upstream's has.
            return (base if path.startswith(_VERSIONED) else base.removesuffix(b"/v1")) + path
        if base and not self.clients_add_version and path.startswith(b"/v1/"):
            return base + path.removeprefix(b"/v1")
        return base + path

    def window_sources(self, model: str, stated: int | None = None) -> list[WindowSource]:
        def listed(answer: Any) -> int | None:
            data = field_of(answer, "data")
            models = [each for each in data if field_of(each, "id") == model] if isinstance(data, list) else []
            sizes = (field_of(each, key) for each in models for key in _WINDOW_KEYS)
            return next((size for size in sizes if type(size) is int and size > 0), None)

        def of_llama_cpp(answer: Any) -> Any:
            return field_of(field_of(answer, "default_generation_settings"), "n_ctx")

        return [WindowSource("/v1/models", listed), WindowSource("/props", of_llama_cpp)]

    def phase(self, event: Any) -> Phase:
        kind = field_of(event, "type")
        return "opening" if kind in _OPENING else "closing" if kind in _CLOSING else "content"


def block_types(item: Any) -> set[str]:
    """The types of the blocks in an item that has not been checked."""
    content = field_of(item, "content")
    return {str(field_of(block, "type")) for block in content} if isinstance(content, list | tuple) else set()


def tools_have(fields: Json, key: str) -> bool:
    """Whether any tool of a request that has not been checked has this key."""
    tools = fields.get("tools")
    return isinstance(tools, list) and any(isinstance(tool, dict) and key in tool for tool in tools)


def claude_marker(ttl: str) -> Marker:
    """Claude's cache marker, which gateways take in OpenAI's format too."""
    return Marker((), "cache_control", {"type": "ephemeral"} | ({} if ttl == "5m" else {"ttl": ttl}))


def bearer(key: str) -> dict[str, str]:
    """The header that carries an API key, if there is one."""
    return {"authorization": f"Bearer {key}"} if key else {}


def _loaded(schemas: Any) -> Any:
    """A deferred tool takes no room until the provider's tool search loads it, which the usage then shows."""
    if not isinstance(schemas, list):
        return schemas
    tools = (each for each in schemas if isinstance(each, dict) and not each.get("defer_loading"))
    return [tool | {"tools": _loaded(tool["tools"])} if "tools" in tool else tool for tool in tools]


def _lone_text(content: Any) -> str | None:
    if type(content) in (list, tuple) and len(content) == 1 and type(block := content[0]) is dict and len(block) == 2:
        return block.get("text") if block.get("type") in ("text", "input_text") else None
    return None


def _holders(value: Json, path: Path = ()) -> Iterator[tuple[Json, Path]]:
    """The item and its blocks. A key of the same name inside a tool's arguments is not a marker."""
    yield value, path
    for key in ("content", "output", "tool_calls"):
        if isinstance(blocks := value.get(key), list):
            for at, block in enumerate(blocks):
                if isinstance(block, dict):
                    yield from _holders(block, (*path, key, at))
