"""What a request is to a conversation. One client sends its agent's steps, its sub-agents' and side calls alike."""

import itertools
import re
from functools import cached_property

from backscroll.core.entries import Entry
from backscroll.engine import Comparison, client_tools, has_client_tools
from backscroll.wire.request import Request

_WHOLE = r"(?:conversation|session|chat|thread|history|context|so far|above)"
_ASKS = re.compile(
    rf"\b(?:summari[sz]e|(?:create|write|generate|provide|produce|give|suggest)\b.{{0,40}}\b(?:summary|title))\b"
    rf".{{0,80}}\b{_WHOLE}|\bcheckpoint compaction|\bhandoff summary",
    re.IGNORECASE | re.DOTALL,
)
_READ_CHARS = 2_000
# The share of words and of tools that one agent keeps when a date, a folder or an MCP server changes.
_SAME_WORDS, _SAME_TOOLS = 0.8, 0.5


class Relation:
    def __init__(self, stored: Comparison) -> None:
        self.stored, self.request = stored, stored.request
        self.is_known = stored.shares_opening

    @property
    def is_free(self) -> bool:
        """Nothing is here, or only a call without tools that got in before the agent did."""
        stored = self.stored
        return stored.is_empty or (self._has_tools and not stored.has_work and not stored.had_tools)

    @cached_property
    def is_same_agent(self) -> bool:
        if self.stored.same_preamble:
            return True
        if (nearest := self.stored.nearest_request()) is None:
            return False
        pair = (nearest, self.request)
        words = _overlap(*(_system_words(each) for each in pair))
        tools = _overlap(*map(client_tools, pair))
        return words >= _SAME_WORDS and tools >= _SAME_TOOLS

    @property
    def adds_work(self) -> bool:
        """It has a new turn of the model and asks for the next, which a changed system prompt does not undo."""
        return (
            self.is_known
            and self._last.role != "model"
            and any(entry.role == "model" for entry in self.stored.new_entries())
        )

    @property
    def is_aside(self) -> bool:
        """It asks about the history, for a summary or a title, and the answer will not join the history."""
        request = self.request
        if not self.is_known or len(request.items) - len(request.leading) < 2:
            return False
        if request.wire.asks_for_summary(self._last.item):
            return True
        lost_tools = not self._has_tools and self.stored.had_tools
        if not self._last.from_user or not (lost_tools or _asks_about_history(self._last)):
            return False
        # A second new turn shows that the client kept the last answer after all.
        runs = itertools.groupby(entry.role == "model" for entry in self.stored.new_entries())
        return sum(is_model for is_model, _ in runs) < 2

    @property
    def replaces(self) -> bool:
        """The agent compacted its history. A sub-agent may have the same prompt and tools, but starts from nothing."""
        return self.is_same_agent and self.stored.carries_on

    @property
    def _has_tools(self) -> bool:
        return has_client_tools(self.request)

    @cached_property
    def _last(self) -> Entry:
        request, last = self.request, len(self.request.items) - 1
        return request.wire.parse(request.item(last), request.where(last))


def _asks_about_history(entry: Entry) -> bool:
    return any(_ASKS.search(part_ref.part.text[:_READ_CHARS]) for part_ref in entry.part_refs("text"))


def _system_words(request: Request) -> set[str]:
    return set(re.findall(r"[^\W\d]+", "\n".join(request.system_texts())))


def _overlap(one: set[str], other: set[str]) -> float:
    return len(one & other) / len(one | other) if one or other else 1.0
