"""How a request compares with what a conversation has stored. The proxy routes requests by this."""

import contextlib
from collections.abc import Iterator
from functools import cached_property

from backscroll.core.entries import Entry
from backscroll.engine.call.own_tools import has_client_tools, with_tools_as_at
from backscroll.engine.state.open_log import OpenLog
from backscroll.errors import StoreError
from backscroll.log.branch import request_of
from backscroll.log.carrying_on import carries_on
from backscroll.log.ingest import leaves_line
from backscroll.log.opening import with_changing_opening_apart
from backscroll.wire.request import Request


class Comparison:
    """It is worked out from the log alone, so every process that shares the store agrees."""

    def __init__(self, session: OpenLog, request: Request) -> None:
        self.id, self._session, self._log = session.name, session, session.log
        with session.journal.lock:
            with contextlib.suppress(StoreError):  # A step can still go out, from what this process knows.
                self._log.refresh()
            self.request = with_changing_opening_apart(session.hidden.restored(request), self._log)
            self._match = session.matcher.locate(self.request, self._log.tree)
            self._latest = self._log.step_at(self._log.head)
            self._nearest = (self._log.step_at(self._match.tip) if self.shares_opening else None) or self._latest

    @property
    def is_empty(self) -> bool:
        return self._latest is None

    @property
    def had_tools(self) -> bool:
        """Whether the conversation's latest request offered tools of the client's own."""
        return bool(self._latest and self._latest.tools and has_client_tools(request_of(self._log, self._latest)))

    @property
    def has_work(self) -> bool:
        """Whether the conversation's latest request held a turn of the model."""
        return self._log.tree.has_model_turn(self._log.head)

    @property
    def carries_on(self) -> bool:
        """Whether the request shows that its client compacted the conversation's history."""
        return not self.is_empty and carries_on(self._match, self._log)

    @property
    def shares_anything(self) -> bool:
        return bool(self._match.tip)

    @cached_property
    def shares_opening(self) -> bool:
        """The conversation has all that stands before the model's first turn. Boilerplate alone is not enough."""
        match, tree = self._match, self._log.tree
        if not match.tip:
            return False
        return not match.forks(tree) or tree.has_model_turn(match.tip) or next(self.new_entries()).role == "model"

    @property
    def diverges(self) -> bool:
        """Whether the request would need a conversation of its own, if this one may not branch."""
        return leaves_line(self._match, self._log)

    @property
    def extends_latest(self) -> bool:
        return self._log.tree.descends(self._match.tip, self._log.head)

    @property
    def same_preamble(self) -> bool:
        """Whether the system prompt and tools are those of the nearest stored request."""
        if self._nearest is None:
            return False
        request = with_tools_as_at(self._nearest, self.request, self._log)
        return self._session.preambles.read(request).identity == self._nearest.preamble

    def nearest_request(self) -> Request | None:
        """The stored request that this one continues, or else the latest, without its history."""
        return request_of(self._log, self._nearest) if self._nearest else None

    def new_entries(self) -> Iterator[Entry]:
        """The request's items that the conversation does not have."""
        indexes = range(self._match.index, len(self.request.items))
        return (self.request.wire.parse(self.request.item(index), self.request.where(index)) for index in indexes)
