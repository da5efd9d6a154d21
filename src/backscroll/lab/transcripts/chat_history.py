"""Builds a Chat Completions history, for the readers of logs that are in no provider's format."""

from typing import Any

from backscroll import jsonio
from backscroll.jsonio import Json


class ChatHistory:
    def __init__(self) -> None:
        self.messages: list[Json] = []
        self.model = ""
        self.tools: list[Json] = []

    def say(self, role: str, content: Any) -> None:
        """Add a message. An empty one, such as an aborted reply, was never sent and is left out."""
        if text := text_of(content):
            self.messages.append({"role": role, "content": text})

    def reply(self, content: Any, calls: list[tuple[Any, Any, Any]]) -> list[str]:
        """Add a turn of the model. Each call is an id, a name and arguments. The result is the calls' ids."""
        if not calls:
            self.say("assistant", content)
            return []
        self.messages.append({"role": "assistant", "content": text_of(content) or None, "tool_calls": []})
        return [self.also_call(*call) for call in calls]

    def also_call(self, id: Any, name: Any, arguments: Any) -> str:
        """Add a parallel call to the model's last turn that made calls."""
        made = next(message["tool_calls"] for message in reversed(self.messages) if "tool_calls" in message)
        call_id = str(id or f"call_{len(self.messages)}_{len(made)}")
        text = arguments if isinstance(arguments, str) else jsonio.to_text(arguments or {})
        made.append({"id": call_id, "type": "function", "function": {"name": name, "arguments": text}})
        return call_id

    def result(self, call_id: Any, content: Any) -> None:
        """Add a tool's output. Without an id it answers a call that was written in text."""
        if call_id:
            self.messages.append({"role": "tool", "tool_call_id": str(call_id), "content": text_of(content)})
        else:
            self.say("user", f"Observation: {text_of(content)}")

    def request(self) -> Json:
        return {"model": self.model, "messages": self.messages} | ({"tools": self.tools} if self.tools else {})


def text_of(content: Any) -> str:
    """The text of a string, or of parts that have theirs under `text`. Media and reasoning are left out."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(text_of, content)))
    if isinstance(content, dict):
        return "" if content.get("thought") or content.get("type") == "reasoning" else text_of(content.get("text"))
    return "" if content is None else str(content)


def objects(value: Any) -> list[Json]:
    """The objects in a field that should be a list of them."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def inner(holder: Json, *keys: str) -> Json:
    """The object at a path of keys, or an empty one."""
    value: Any = holder
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}
