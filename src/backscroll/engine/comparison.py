"""What a request is to a conversation. The proxy routes requests by this.

One client sends its agent's steps, its sub-agents' steps and side calls alike, often under one id.
"""

import contextlib
import itertools
import re
from collections.abc import Iterator
from functools import cached_property

from backscroll.core.entries import Entry
from backscroll.engine.call.own_tools import client_tools, has_client_tools, with_tools_as_at
from backscroll.engine.state.open_log import OpenLog
from backscroll.errors import StoreError
from backscroll.log.branch import request_of
from backscroll.log.carrying_on import carries_on
from backscroll.log.ingest import leaves_line
from backscroll.log.opening import with_changing_opening_apart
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


class Comparison:
    """It is worked out from the log alone, so every process that shares the store agrees."""

    def __init__(self, session: OpenLog, request: Request) -> None:
        self.id, self._session, self._log = session.name, session, session.log
        with session.journal.lock:
            with contextlib.suppress(StoreError):  # A step can still go out, from what this process knows.
                self._log.refresh()
            self._request = with_changing_opening_apart(session.hidden.restored(request), self._log)
            self._match = session.matcher.locate(self._request, self._log.tree)
            self._latest = self._log.step_at(self._log.head)
            self._nearest = (self._log.step_at(self._match.tip) if self.is_known else None) or self._latest

    @property
    def shares_anything(self) -> bool:
        return bool(self._match.tip)

    @cached_property
    def is_known(self) -> bool:
        """The conversation has all that stands before the model's first turn. Boilerplate alone is not enough."""
        match, tree = self._match, self._log.tree
        if not match.tip:
            return False
        return not match.forks(tree) or tree.has_model_turn(match.tip) or next(self._new_entries()).role == "model"

    @property
    def is_free(self) -> bool:
        """Nothing is here, or only a call without tools that got in before the agent did."""
        if self._latest is None:
            return True
        has_work = self._log.tree.has_model_turn(self._log.head)
        return has_client_tools(self._request) and not has_work and not self._had_tools

    @cached_property
    def is_same_agent(self) -> bool:
        """The system prompt and tools are much the same as in the nearest stored request."""
        if self._nearest is None:
            return False
        with_ours = with_tools_as_at(self._nearest, self._request, self._log)
        if self._session.preambles.read(with_ours).identity == self._nearest.preamble:
            return True
        pair = (request_of(self._log, self._nearest), self._request)
        return _overlap(*map(_system_words, pair)) >= _SAME_WORDS and _overlap(*map(client_tools, pair)) >= _SAME_TOOLS

    @property
    def adds_work(self) -> bool:
        """It has a new turn of the model and asks for the next, which a changed system prompt does not undo."""
        return (
            self.is_known and self._last.role != "model" and any(each.role == "model" for each in self._new_entries())
        )

    @property
    def is_aside(self) -> bool:
        """It asks about the history, for a summary or a title, and the answer will not join the history."""
        request = self._request
        if not self.is_known or len(request.items) - len(request.leading) < 2:
            return False
        if request.wire.asks_for_summary(self._last.item):
            return True
        lost_tools = not has_client_tools(request) and self._had_tools
        if not self._last.from_user or not (lost_tools or _asks_about_history(self._last)):
            return False
        # A second new turn shows that the client kept the last answer after all.
        runs = itertools.groupby(entry.role == "model" for entry in self._new_entries())
        return sum(is_model for is_model, _ in runs) < 2

    @property
    def replaces(self) -> bool:
        """The agent compacted its history. A sub-agent may have the same prompt and tools, but starts from nothing."""
        return self.is_same_agent and carries_on(self._match, self._log)

    @property
    def diverges(self) -> bool:
        """Whether the request would need a conversation of its own, if this one may not branch."""
        return leaves_line(self._match, self._log)

    @property
    def extends_latest(self) -> bool:
        return self._log.tree.descends(self._match.tip, self._log.head)

    @property
    def _had_tools(self) -> bool:
        """Whether the conversation's latest request offered tools of the client's own."""
        return bool(self._latest and self._latest.tools and has_client_tools(request_of(self._log, self._latest)))

    @cached_property
    def _last(self) -> Entry:
        return self._entry(len(self._request.items) - 1)

    def _new_entries(self) -> Iterator[Entry]:
        """The request's items that the conversation does not have."""
        return map(self._entry, range(self._match.index, len(self._request.items)))

    def _entry(self, index: int) -> Entry:
        return self._request.wire.parse(self._request.item(index), self._request.where(index))


def _asks_about_history(entry: Entry) -> bool:
    return any(_ASKS.search(part_ref.part.text[:_READ_CHARS]) for part_ref in entry.part_refs("text"))


def _system_words(request: Request) -> set[str]:
    return set(re.findall(r"[^\W\d]+", "\n".join(request.system_texts())))


def _overlap(one: set[str], other: set[str]) -> float:
    return len(one & other) / len(one | other) if one or other else 1.0
