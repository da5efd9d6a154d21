"""Reads the arguments of the model's tool calls from a whole reply, or from one event of a stream."""

from typing import Any

from backscroll import jsonio
from backscroll.errors import InvalidRequestError
from backscroll.wire.base import Wire
from backscroll.wire.blocks import field_of

_DELTAS = ("response.function_call_arguments.delta", "response.custom_tool_call_input.delta")


def arguments_in(wire: Wire, event: Any) -> str:
    """The text of all the arguments in it, which in a stream may be a fragment. It never raises."""
    if (kind := field_of(event, "type")) in _DELTAS:
        return str(field_of(event, "delta"))
    if kind == "content_block_delta":
        return str(field_of(field_of(event, "delta"), "partial_json") or "")
    if piece := field_of(event, "contentBlockDelta"):
        return str(field_of(field_of(field_of(piece, "delta"), "toolUse"), "input") or "")
    if isinstance(event, list):  # Gemini can stream one array of replies.
        return "".join(arguments_in(wire, each) for each in event)
    choices = field_of(event, "choices")
    if choices and isinstance(choices, list) and (delta := field_of(choices[0], "delta")) is not None:
        calls = field_of(delta, "tool_calls")
        pieces = [field_of(field_of(delta, "function_call"), "arguments")]
        for call in calls if isinstance(calls, list) else ():
            pieces += [field_of(field_of(call, "function"), "arguments"), field_of(field_of(call, "custom"), "input")]
        return "".join(map(str, filter(None, pieces)))
    # The call of a built-in tool, or of a program at the provider, may come whole and without deltas.
    if kind == "response.output_item.done":
        event = {"output": [field_of(event, "item")]}
    elif kind == "content_block_start":
        event = {"content": [field_of(event, "content_block")]}
    try:
        # Making anything else plain could drain a stream that it holds.
        items = wire.read_reply(jsonio.plain(event, "the reply") if hasattr(event, "model_dump") else event).items
        return "\n".join(call.part.text for item in items for call in wire.parse(item, "the reply").part_refs("call"))
    except (LookupError, TypeError, AttributeError, InvalidRequestError):
        return ""  # A caller's `send` may return anything, and most events of a stream are no reply.
