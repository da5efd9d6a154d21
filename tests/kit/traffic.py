"""The blocks that hosted tools and reasoning models add to a history, and the ways in which providers refuse one."""

import json

from kit import histories as h
from kit.provider import ProviderError

OVERFLOWS = [
    "Your input exceeds the context window of this model.",
    "Input Tokens Exceeded: Number of input tokens exceeds maximum length.",
]
OTHER_ERRORS = [
    (429, "Rate limit reached on tokens per min (TPM): Limit 30000, Used 29000, Requested 2000."),
    (404, "The model does not exist."),
    (504, "context deadline exceeded"),
]
# Images that no request may hold, each with the words of its refusal.
BAD_IMAGES = {
    h.png(9_000, 20): "image dimensions exceed max allowed size: 8000 pixels",
    h.png(90, 90, 30_000): "image exceeds 20 KB maximum: 40044 bytes > 20480 bytes",
}
MOST_IMAGES = 3


def check_images(body):
    """Raise as a provider does whose limits on images we do not know."""
    text = json.dumps(body)
    for data, message in BAD_IMAGES.items():
        if data in text:
            raise ProviderError(message)
    if text.count("iVBORw0KGgo") > MOST_IMAGES:  # Every PNG starts so.
        raise ProviderError(f"At most {MOST_IMAGES} image(s) may be provided in one prompt.")


def hosted_round(wire, kind, id_, text):
    """A round in which `text` is in a block other than a plain result. `kind` is 0, 1 or 2."""
    call, result = h.calls(wire, (id_, "tool", {})), h.results(wire, (id_, "ok"))
    if wire == "responses":
        patch = {"type": "apply_patch_call", "call_id": id_, "operation": {"type": "create_file", "diff": text}}
        return [
            [{"type": "mcp_call", "id": id_, "name": "get", "arguments": "{}", "output": text}, *call, *result],
            [patch, {"type": "apply_patch_call_output", "call_id": id_, "output": "ok"}],
            [{"type": "future_call", "id": id_, "pages": [{"body": text}]}, *call, *result],
        ][kind]
    if wire == "chat":
        return [call[0] | {"content": [{"type": "future", "page": {"body": text}}]}, *result]
    if kind == 0:
        found = {"type": "search_result", "source": "s", "title": "t", "content": [{"type": "text", "text": text}]}
        return call + h.results(wire, (id_, [found]))
    page = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": text}}
    fetch = [
        {"type": "server_tool_use", "id": f"srv_{id_}", "name": "web_fetch", "input": {"url": "https://example.com"}},
        {"type": "web_fetch_tool_result", "tool_use_id": f"srv_{id_}", "content": {"url": "u", "content": page}},
    ]
    blocks = fetch if kind == 1 else [{"type": "future", "page": {"body": text}}]
    return [{"role": "assistant", "content": blocks + call[0]["content"]}, *result]
