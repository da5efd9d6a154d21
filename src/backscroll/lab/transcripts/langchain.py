"""LangChain's messages, as LangGraph state holds them, turned into chat messages."""

from typing import Any

from backscroll import jsonio
from backscroll.jsonio import Json
from backscroll.wire.blocks import expect

_ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool"}
# Calls are repeated in `tool_calls`, and thinking is not part of a chat request.
_LEFT_OUT = ("tool_use", "tool_call", "function_call", "thinking", "redacted_thinking", "reasoning")


def recognises(rows: list[Json]) -> bool:
    return any("role" not in row and _role(row) in ("user", "assistant") for row in rows)


def is_message(row: Json) -> bool:
    return "role" in row or _role(row) is not None


def request_from(rows: list[Json], fields: Json) -> Json:
    metadata = [_fields(row).get("response_metadata") for row in rows]
    models = [each.get("model_name") or each.get("model") for each in metadata if isinstance(each, dict)]
    messages = [row if "role" in row else _message(row, f"messages[{at}]") for at, row in enumerate(rows)]
    return {"model": next(filter(None, reversed(models)), "")} | fields | {"messages": messages}


def _fields(row: Json) -> Json:
    """`dumpd` nests them under "kwargs", and `messages_to_dict` under "data"."""
    inner = row.get("kwargs") or row.get("data")
    return inner if isinstance(inner, dict) else row


def _role(row: Json) -> str | None:
    kind = row["id"][-1] if "lc" in row and isinstance(row.get("id"), list) and row["id"] else row.get("type")
    name = str(kind).removesuffix("Chunk").removesuffix("Message").lower()
    return _ROLES.get(name) if "content" in _fields(row) else None


def _message(row: Json, where: str) -> Json:
    given = _fields(row)
    message = {"role": _role(row), "content": _content(given["content"])}
    if message["role"] == "tool":
        return message | {"tool_call_id": given.get("tool_call_id")}
    keys = ("tool_calls", "invalid_tool_calls")
    calls = [_call(call, where) for key in keys for call in expect(given.get(key) or [], list, where, (key,))]
    return message | ({"tool_calls": calls} if calls else {})


def _content(content: Any) -> Any:
    if not isinstance(content, list):
        return content
    blocks = [block if isinstance(block, dict) else {"type": "text", "text": str(block)} for block in content]
    return [block for block in blocks if block.get("type") not in _LEFT_OUT] or ""


def _call(call: Any, where: str) -> Json:
    arguments = expect(call, dict, where, ("tool_calls",)).get("args") or {}
    text = arguments if isinstance(arguments, str) else jsonio.to_text(arguments)
    return {"id": call.get("id") or "", "type": "function", "function": {"name": call.get("name"), "arguments": text}}
