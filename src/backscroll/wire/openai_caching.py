"""Cache breakpoints for OpenAI's two formats.

From GPT-5.6 on, OpenAI caches a request only up to its end and to the places that it marks. Without our markers, a
compaction would lose the cache of the system prompt, the tools and the user's earlier messages too.
"""

import re

from backscroll.jsonio import Json
from backscroll.wire.blocks import field_of
from backscroll.wire.identity import Marker
from backscroll.wire.typed import TypedWire

_VERSION = re.compile(r"(?:openai[/:])?gpt-(\d)(?:\.(\d+))?(?!\d)")
_FIRST_WITH_BREAKPOINTS = (5, 6)


def gpt_version(model: str) -> tuple[int, int]:
    """It is (0, 0) for a model that is not named like OpenAI's own."""
    version = _VERSION.match(model)
    return (int(version[1]), int(version[2] or 0)) if version else (0, 0)


class OpenAICaching(TypedWire):
    shortest_cached = 1_024

    def marks_its_end(self, marker: Marker) -> bool:
        return marker.key == "prompt_cache_breakpoint"

    def own_marker(self, model: str, ttl: str) -> Marker | None:
        if gpt_version(model) < _FIRST_WITH_BREAKPOINTS:
            return None
        return Marker((), "prompt_cache_breakpoint", {"mode": "explicit"})

    def has_markers(self, fields: Json) -> bool:
        return field_of(fields.get("prompt_cache_options"), "mode") == "explicit" or super().has_markers(fields)

    def with_preamble_breakpoint(self, body: Json, marker: Marker) -> Json:
        """Only a system message can be marked. Tools and `instructions` are cached with what follows them."""
        items = list(body[self.key])
        count = next((at for at, item in enumerate(items) if item.get("role") not in self.leading_roles), len(items))
        if count and items[count - 1].get("content"):
            items[count - 1] = self.with_breakpoint(items[count - 1], marker)
        return body | {self.key: items}
