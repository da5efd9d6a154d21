"""A provider without a model: it validates, counts, keeps a prefix cache, signs thinking and replies from a script."""

import functools
import itertools
import json

from backscroll.tokens.estimate import estimate
from kit import rules

IMAGE_TOKENS = 300
_serials = itertools.count(1)


class ProviderError(Exception):
    """Shaped like the official SDKs' errors."""

    def __init__(self, message, status_code=400, code=None):
        super().__init__(message)
        self.status_code = status_code
        self.body = {"type": "error", "error": {"type": "invalid_request_error", "message": message, "code": code}}


@functools.lru_cache(maxsize=20_000)
def _tokens(canonical):
    item = json.loads(canonical)
    pieces = list(rules.pieces(item))
    hidden = len(item.get("encrypted_content", "")) // 5 if isinstance(item, dict) else 0
    return hidden + 4 + estimate("\n".join(filter(None, pieces))) + IMAGE_TOKENS * pieces.count(None)


def spelled(wire, body):
    """The preamble and the items, as a provider's cache compares them."""
    items = body[rules.items_key(wire)]
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    if wire == "anthropic":
        items = [item | {"content": rules.blocks(item)} for item in items]
    return [rules.canonical(item) for item in rules.preamble(body) + items]


def text_of(body):
    return rules.text_of(json.loads(rules.canonical(body)))


class Provider:
    """`script(body)` gives the reply's items. `scale` makes its tokenizer differ from the default counter.

    In the Responses format it keeps each response, and `requests` has the whole history that the model read.
    """

    def __new__(cls, wire="chat", *_, **__):
        from kit.other_formats import OTHER_WIRES, OtherProvider

        return super().__new__(OtherProvider if wire in OTHER_WIRES else cls)

    def __init__(self, wire="chat", window=16_000, script=None, scale=1.0):
        self.wire, self.window, self.script, self.scale = wire, window, script, scale
        self.requests, self.sizes, self.invalid = [], [], []
        self.overflows = self.cache_breaks = self.cached = 0
        self._prefixes, self._held = set(), {}
        self.overflow_words = None  # In place of the provider's own.

    @property
    def last_text(self):
        return text_of(self.requests[-1])

    def tokens(self, canonical):
        return round(_tokens(canonical) * self.scale)

    def __call__(self, body):
        body = json.loads(json.dumps(body, ensure_ascii=False, allow_nan=False).encode())
        if isinstance(body.get("input"), str):
            body["input"] = [{"role": "user", "content": body["input"]}]
        if previous := body.get("previous_response_id"):
            if previous not in self._held:
                raise ProviderError(f"Previous response with id '{previous}' not found.")
            body["input"] = self._held[previous] + body.get("input", [])
        if fault := rules.fault(self.wire, body):
            self.invalid.append(fault)
            raise ProviderError(fault)
        items = spelled(self.wire, body)
        sizes = [self.tokens(item) for item in items]
        total = sum(sizes)
        asked = total + next(
            filter(None, map(body.get, ("max_tokens", "max_output_tokens", "max_completion_tokens"))), 4096
        )
        if asked > self.window:
            self.overflows += 1
            if self.overflow_words:
                raise ProviderError(self.overflow_words)
            if self.wire == "anthropic":
                raise ProviderError(f"prompt is too long: {asked} tokens > {self.window} maximum")
            message = (
                f"This model's maximum context length is {self.window} tokens. However, you requested {asked} tokens."
            )
            raise ProviderError(message, code="context_length_exceeded")
        cached = chain = 0
        for item, size in zip(items, sizes, strict=True):
            chain = hash((chain, item))
            cached += size * (chain in self._prefixes)
            self._prefixes.add(chain)
        self.cache_breaks += bool(self.sizes) and cached < self.sizes[-1]
        self.requests.append(body)
        self.sizes.append(total)
        self.cached = cached
        response = self._response(body, self.script(body) if self.script else None, total, cached)
        if self.wire == "responses" and body.get("store") is not False:
            self._held[response["id"]] = body["input"] + response["output"]
        return response

    def _response(self, body, reply, total, cached):
        common = {"id": f"r{next(_serials)}", "model": body.get("model", "scripted")}
        if self.wire == "responses":
            text = {"type": "output_text", "text": "ok", "annotations": []}
            output = reply or [
                {"type": "message", "id": "msg_1", "status": "completed", "role": "assistant", "content": [text]}
            ]
            usage = {"input_tokens": total, "output_tokens": 5, "total_tokens": total + 5}
            usage |= {
                "input_tokens_details": {"cached_tokens": cached},
                "output_tokens_details": {"reasoning_tokens": 0},
            }
            return common | {
                "object": "response",
                "created_at": 1,
                "status": "completed",
                "output": output,
                "usage": usage,
            }
        message = reply[0] if reply else {"role": "assistant", "content": "ok"}
        if self.wire == "chat":
            usage = {"prompt_tokens": total, "completion_tokens": 5, "total_tokens": total + 5}
            usage["prompt_tokens_details"] = {"cached_tokens": cached}
            choice = {
                "index": 0,
                "message": message,
                "finish_reason": "tool_calls" if message.get("tool_calls") else "stop",
            }
            return common | {"object": "chat.completion", "created": 1, "choices": [choice], "usage": usage}
        signed = {"signature": rules.signatures(body)[-1]}
        content = [block | signed if block["type"] == "thinking" else block for block in rules.blocks(message)]
        usage = {"input_tokens": total - cached, "cache_read_input_tokens": cached, "output_tokens": 5}
        stop = "tool_use" if any(block["type"] == "tool_use" for block in content) else "end_turn"
        return common | {
            "type": "message",
            "role": "assistant",
            "content": content,
            "stop_reason": stop,
            "usage": usage,
        }
