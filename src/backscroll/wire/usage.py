"""Reads token usage from a response or from a stream's events, by each provider's rule."""

import re
from typing import Any, NamedTuple

from backscroll import jsonio
from backscroll.errors import InvalidRequestError
from backscroll.jsonio import Json
from backscroll.wire.blocks import field_of

# What a response says outside its usage is carried among the usage's fields, under names that no provider has.
FULL, _NO_MEASURE = "backscroll.full", "backscroll.no_measure"
_HOSTED = re.compile(r"(?:server|mcp)_tool_use|(?:\w+_search|code_interpreter|image_generation|mcp)_call")
_HOSTED_COUNTS = ("num_sources_used", "num_server_side_tools_used")  # These are xAI's names.
# Some servers report an overflow as a success, with a stop reason that says that the window is full.
_FILLED = re.compile(r"context|model_length", re.IGNORECASE)
_REASONS = ("stop_reason", "stopReason", "finish_reason", "native_finish_reason", "reason")


class Usage(NamedTuple):
    input: int  # The whole request, the cached and the written tokens included.
    cached: int = 0
    written: int = 0
    output: int = 0
    written_long: int = 0  # Those of `written` that are cached for an hour, which costs more.
    request: int | None = None  # The size of the request that we sent, if `input` is something else. 0 is unknown.
    full: bool = False  # The reply ended because the window was full.
    shadow: bool = False  # It measures the client's own request, which was sent in place of ours.

    @property
    def size(self) -> int:
        """The tokens of the request as it was sent, or 0 if the usage does not tell."""
        return self.input if self.request is None else self.request


def usage_fields(event: Any) -> Json:
    """The usage in a response or one event. A stream's later counts overwrite its earlier ones."""
    signs = {FULL: window_filled(event), _NO_MEASURE: _is_no_measure(event)}
    found = (field_of(holder, "usage") for holder in (event, field_of(event, "response"), field_of(event, "message")))
    return plain_usage(next(filter(None, found), None)) | {name: True for name, is_shown in signs.items() if is_shown}


def window_filled(event: Any) -> bool:
    """Whether a response, or an event of a stream, says that the reply ended because the window was full."""
    details = field_of(field_of(event, "response") or event, "incomplete_details")
    holders = (event, field_of(event, "delta"), field_of(event, "messageStop"), _choice(event), details)
    reasons = (field_of(holder, name) for holder in holders if holder is not None for name in _REASONS)
    return any(isinstance(reason, str) and _FILLED.search(reason) for reason in reasons)


def is_empty_overflow(event: Any) -> bool:
    """Whether the window was full before the model wrote anything, so that a retry loses nothing."""
    if not window_filled(event):
        return False
    choice, output = _choice(event), field_of(field_of(event, "response") or event, "output")
    message = field_of(choice, "message") or field_of(choice, "delta") or field_of(output, "message") or event
    has_items = isinstance(output, list) and output
    return not (has_items or field_of(message, "content") or field_of(message, "tool_calls"))


def _choice(event: Any) -> Any:
    choices = field_of(event, "choices")
    return choices[0] if isinstance(choices, list) and choices else None


def _is_no_measure(event: Any) -> bool:
    """A tool that the provider runs makes the model read the request again, and an edit makes it read less."""
    lists = (field_of(event, "content"), field_of(field_of(event, "response") or event, "output"))
    blocks = [field_of(event, "content_block"), *(each for found in lists if isinstance(found, list) for each in found)]
    is_edited = field_of(field_of(event, "context_management"), "applied_edits")
    return bool(is_edited) or any(_HOSTED.fullmatch(str(field_of(block, "type"))) for block in blocks if block)


def plain_usage(usage: Any) -> Json:
    """The fields that are set in a usage, which may be an SDK's object or anything else."""
    try:
        fields = jsonio.plain(usage, "usage")
    except InvalidRequestError:
        return {}
    return {name: value for name, value in fields.items() if value is not None} if isinstance(fields, dict) else {}


def read_usage(fields: Json) -> Usage | None:
    """With several passes of the model, all are paid for, and only the first read the request as it was sent."""
    listed, tools = fields.get("iterations"), fields.get("server_tool_use")
    passes = [usage for each in listed if (usage := _pass(each))] if isinstance(listed, list) else []
    if len(passes) > 1:
        totals: dict[str, Any] = {name: sum(getattr(each, name) for each in passes) for name in Usage._fields[:5]}
        usage = Usage(**totals, request=passes[0].input)
    elif (found := passes[0] if passes else _pass(fields)) is None:
        return None
    else:
        ran_tools = (isinstance(tools, dict) and any(tools.values())) or any(map(fields.get, _HOSTED_COUNTS))
        is_summed = fields.get(_NO_MEASURE) or ran_tools
        usage = found._replace(request=0) if is_summed else found
    return usage._replace(full=bool(fields.get(FULL)))


def _pass(fields: Any) -> Usage | None:
    if not isinstance(fields, dict):
        return None
    details = fields.get("prompt_tokens_details") or fields.get("input_tokens_details")
    total = count_in(fields, "prompt_tokens") or count_in(fields, "input_tokens")
    cached = count_in(details, "cached_tokens") or count_in(fields, "prompt_cache_hit_tokens")
    written = count_in(details, "cache_write_tokens")
    read_apart, written_apart = (
        count_in(fields, "cache_read_input_tokens"),
        count_in(fields, "cache_creation_input_tokens"),
    )
    # Anthropic counts these beside the input. Gateways repeat them beside a total that already has them.
    if "prompt_tokens" not in fields and not details:
        total += read_apart + written_apart
    output = count_in(fields, "completion_tokens") or count_in(fields, "output_tokens")
    for_an_hour = count_in(fields.get("cache_creation"), "ephemeral_1h_input_tokens")
    return Usage(total, cached or read_apart, written or written_apart, output, for_an_hour) if total else None


def count_in(holder: Any, name: str) -> int:
    """A number of tokens, or 0 if the field holds none."""
    value = field_of(holder, name)
    return value if type(value) is int and 0 < value < 10**9 else 0
