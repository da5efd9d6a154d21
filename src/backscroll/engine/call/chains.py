"""Manages a history that the provider holds as a chain of responses, each named by `previous_response_id`.

Each response's id is stored with the entry that it ends with. A request that names one is fitted as that history with
its own items added. Until a compaction the provider has all but those items, so the request goes on as a link of the
chain. At a compaction the fitted history is sent in full, and its response starts a new chain at the provider.
"""

import contextlib
from dataclasses import replace
from typing import Any, NamedTuple

from backscroll import jsonio
from backscroll.core.layout import Kept
from backscroll.engine.state.journal import Journal
from backscroll.engine.step.step import Fitted
from backscroll.errors import StoreError
from backscroll.jsonio import Json
from backscroll.log.branch import request_of
from backscroll.log.log import Batch, Log
from backscroll.store.base import Database
from backscroll.wire.identity import digest_of
from backscroll.wire.request import Request

PREVIOUS = "previous_response_id"


class Link(NamedTuple):
    """A stored response."""

    conversation: str
    end: int  # The entry that the history ends with after it.
    id: str  # After hidden rounds, the provider's id for it may differ from the one that the caller saw.
    known: int  # The last entry that the provider has. Our results for the response's calls come after it.
    compactions: int  # How many the history had had when it was sent.

    def request(self, given: Request, log: Log) -> Request:
        """A request that names this response, as one on the stored history."""
        step = log.step_at(self.end)
        leading = request_of(log, step).leading if step else []
        fields: Json = {key: value for key, value in given.fields.items() if key != PREVIOUS} | {given.wire.key: []}
        return replace(given, fields=fields, leading=leading, items=[*leading, *given.items], uses_stored=True)

    def body(self, fitted: Fitted, request: Request) -> Json:
        """What to send for a request that names this response."""
        if not fitted.outgoing or fitted.outgoing.draft.view.compactions != self.compactions:
            return fitted.body
        new: list[Json] = []
        for each in reversed(fitted.rendered):
            if isinstance(each.slot, Kept) and each.slot.entry.number <= self.known:
                break
            new.append(each.item)
        return fitted.body | {request.wire.key: request.spelled(new[::-1]), PREVIOUS: self.id}


def named_by(request: Request) -> Any:
    """The id of the response that a request goes on from, unless the provider holds its history in some other way."""
    id = request.fields.get(PREVIOUS)
    return id if id and not request.wire.held_by_provider(request.fields | {PREVIOUS: None}) else None


def link_of(id: Any, tenant: str, store: Database) -> Link | None:
    if isinstance(id, str):
        with contextlib.suppress(StoreError):
            if found := store.find_response(_key(tenant, id)):
                return Link(found[0], found[1].anchor, *jsonio.loads(found[1].body)[:3])
    return None


def in_full(request: Request, tenant: str, journal: Journal) -> Request:
    """A request with the history of the response that it names, so that it can go on in another conversation."""
    with journal.reading() as log:
        link = link_of(named_by(request), tenant, log.store)
        if not link or link.conversation != log.name:
            return request
        history = [entry.item for entry in log.entries(log.tree.path(link.end), media=True)]
        whole = link.request(request, log)
    return replace(whole, items=[*whole.leading, *history, *request.items], uses_stored=False, as_string=False)


def can_be_named(request: Request, response: Any) -> bool:
    """Whether a later request may go on from this response."""
    is_kept = request.wire.held_by_provider({PREVIOUS: "any"}) and request.fields.get("store") is not False
    return is_kept and isinstance(response.get("id"), str)


def add_link(batch: Batch, tenant: str, shown_id: str, link: Link) -> None:
    batch.add("response", link.end, list(link[2:]), _key(tenant, shown_id))


def _key(tenant: str, id: str) -> bytes:
    return digest_of(jsonio.dumps([tenant, id]))
