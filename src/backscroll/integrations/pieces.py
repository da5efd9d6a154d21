"""A framework's message as the engine needs to see it, and the changes that come back for it.

The items made here are counted, stored and searched, but never sent: the model gets the framework's own objects.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from backscroll import jsonio
from backscroll.jsonio import Json
from backscroll.wire.blocks import text_in

Role = Literal["system", "user", "assistant", "tool"]


class Media(NamedTuple):
    kind: str  # "image", "audio", "video" or "file"
    media_type: str = ""
    data: str = ""  # In base64.
    url: str = ""


class Call(NamedTuple):
    id: str
    name: str
    arguments: str


@dataclass(slots=True)
class Piece:
    """One entry's worth of a message."""

    role: Role
    text: str = ""
    media: list[Media] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    thinking: list[str] = field(default_factory=list)  # Only what is signed over the messages before it.
    others: list[Mapping[str, Any]] = field(default_factory=list)  # Blocks that are counted but never changed.
    call_id: str = ""
    tool_name: str = ""
    failed: bool = False
    marker: Any = None  # Its cache breakpoint.
    source: Any = None  # The framework's object.
    owner: Any = None  # The message that holds `source`, where one message makes several pieces.


@dataclass
class Edits:
    """Media and calls are named by their place among the piece's own."""

    text: str | None = None
    media: dict[int, str] = field(default_factory=dict)
    calls: dict[int, str] = field(default_factory=dict)
    strips_thinking: bool = False
    opener: Any = None  # The framework's message whose thinking must go first.


def item_of(piece: Piece, wire: str) -> Json:
    blocks = [{"type": "text", "text": piece.text}] if piece.text else []
    blocks += [_media(each, wire) for each in piece.media] + [_opaque(each) for each in piece.others]
    thinking = [{"type": "thinking", "thinking": text} for text in piece.thinking]
    content = piece.text if len(blocks) == bool(piece.text) else blocks
    item = _anthropic(piece, content, thinking + blocks) if wire == "anthropic" else _chat(piece, content, thinking)
    if piece.marker:
        last = item["content"] if isinstance(item["content"], list) else [{"type": "text", "text": piece.text}]
        item["content"] = [*last[:-1], last[-1] | {"cache_control": piece.marker}]
    return item


def preamble_of(system: Sequence[Piece], tools: list[Json], wire: str) -> tuple[Json, list[Json]]:
    """The request's fields, and the items that lead its history."""
    text = "\n\n".join(piece.text for piece in system)
    marker = next((piece.marker for piece in system if piece.marker), None)
    leading = [item_of(Piece("system", text, marker=marker), wire)] if text else []
    if wire == "anthropic":
        return {"tools": tools} | ({"system": leading[0]["content"]} if leading else {}), []
    return {"tools": tools}, leading


def _chat(piece: Piece, content: Any, thinking: list[Json]) -> Json:
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in piece.calls
    ]
    extras = {"tool_call_id": piece.call_id} if piece.role == "tool" else {}
    present = {key: value for key, value in (("tool_calls", calls), ("thinking_blocks", thinking)) if value}
    return {"role": piece.role, "content": content, **extras, **present}


def _anthropic(piece: Piece, content: Any, blocks: list[Json]) -> Json:
    if piece.role == "tool":
        result = {"type": "tool_result", "tool_use_id": piece.call_id, "content": content}
        return {"role": "user", "content": [result | ({"is_error": True} if piece.failed else {})]}
    for call in piece.calls:
        parsed = jsonio.parse(call.arguments)
        given = parsed if isinstance(parsed, dict) else call.arguments
        blocks.append({"type": "tool_use", "id": call.id, "name": call.name, "input": given})
    return {"role": piece.role, "content": blocks if piece.calls or piece.thinking else content}


def _media(media: Media, wire: str) -> Json:
    if wire == "anthropic" and media.kind in ("image", "file"):
        inline = {"type": "base64", "media_type": media.media_type, "data": media.data}
        source = inline if media.data else {"type": "url", "url": media.url}
        return {"type": "image" if media.kind == "image" else "document", "source": source}
    url = f"data:{media.media_type};base64,{media.data}" if media.data else media.url
    if media.kind == "file":
        return {"type": "file", "file": {"file_data" if media.data else "url": url}}
    return {"type": f"{media.kind}_url", f"{media.kind}_url": {"url": url}}


def _opaque(block: Mapping[str, Any]) -> Json:
    """A hosted tool's call and result keep what pairs them, so that they leave the request together."""
    is_hosted = str(block.get("type")).endswith(("_tool_use", "_tool_result"))
    pairing = {key: str(block[key]) for key in ("type", "id", "tool_use_id") if is_hosted and key in block}
    return {"type": "opaque", **pairing, "text": text_in(dict(block))}
