"""The public view of a whole store."""

import functools
import os
from datetime import UTC, datetime
from typing import Any, NamedTuple, Self

from backscroll.engine.options import Options, configure
from backscroll.engine.state.pins import check_pin
from backscroll.engine.threads import on_a_thread
from backscroll.errors import InvalidRequestError, StoreError
from backscroll.log.names import check_id, check_owner
from backscroll.log.redaction import redact_value
from backscroll.search import dates
from backscroll.search.scope import Scope
from backscroll.search.search import Query, search
from backscroll.store import open_store, owner_pins, profile
from backscroll.store.base import Listing
from backscroll.store.profile import Fact
from backscroll.telemetry.events import logger
from backscroll.upkeep import lifecycle
from backscroll.upkeep.subagents import SubAgents

# An owner's pins go into every request of theirs, whatever its window.
_MOST_PINNED_CHARS = 8_000
# The default of an argument that may be left out. None is refused, since it is what a missing user id looks like.
_ANY: Any = ...


class StoredConversation(NamedTuple):
    """A conversation as `Store.conversations` lists it. Times are in UTC."""

    id: str
    owner: str | None
    created: datetime
    updated: datetime


class SearchHit(NamedTuple):
    """`ref` names the message within its conversation. `text` is a short message whole, or the passage that matched."""

    conversation: str
    ref: str
    time: datetime
    text: str


class Store:
    """Lists, searches, pins and deletes across conversations, usually those of one owner.

        with Store("agent.db") as store:
            store.pin("Allergic to nuts.", owner="user-7")
            for hit in store.search("refund", owner="user-7"):
                print(hit.conversation, hit.time, hit.text)

    `store`, `embedder` and `settings` are as for `Conversation`. Each method has an async form, such as `asearch`.
    """

    def __init__(
        self,
        store: str | os.PathLike[str] | None = None,
        *,
        embedder: Any = None,
        settings: str | os.PathLike[str] | None = None,
    ) -> None:
        config = configure(Options(store=store, embedder=embedder, settings=settings))
        self._store, self._embedder = open_store(config.settings.store), config.embedder
        self._timezone, self._redact = config.timezone, config.redact

    def conversations(self, *, owner: str = _ANY) -> list[StoredConversation]:
        """One owner's conversations, or everyone's. The most recently written comes first."""
        return [
            StoredConversation(each.name, each.owner, _moment(each.created), _moment(each.updated))
            for each in self._listings(owner)
        ]

    def search(
        self,
        query: str,
        *,
        owner: str = _ANY,
        mode: str = "ranked",
        since: datetime | str | None = None,
        until: datetime | str | None = None,
        limit: int = 10,
    ) -> list[SearchHit]:
        """Search one owner's conversations, or everyone's. `mode` may also be "literal" or "regex"."""
        if type(limit) is not int or limit < 1:
            raise InvalidRequestError("limit must be a whole number of at least 1")
        scope = Scope(self._store, self._listings(owner), embedder=self._embedder, timezone=self._timezone)
        period = dates.bound(since, "since", self._timezone), dates.bound(until, "until", self._timezone)
        page = search(scope, Query(query, mode, limit, 0, *period))
        for name, cause in scope.damaged.items():
            logger.warning("conversation %r could not be searched: %s", name, cause)
        return [SearchHit(each.conversation, each.ref, _moment(each.time), each.excerpt) for each in page.hits]

    def pin(self, text: str, *, owner: str) -> str:
        """Keep a text in all of an owner's conversations. The result is what `unpin` takes."""
        pins = self.pins(owner=owner)
        check_pin(text)
        text = str(redact_value(text, self._redact))
        if (size := sum(map(len, {*pins, text}))) > _MOST_PINNED_CHARS:
            raise InvalidRequestError(f"an owner's pins may have {_MOST_PINNED_CHARS:,} characters, not {size:,}")
        self._store.transact(lambda sql: owner_pins.add(sql, owner, text))
        return text

    def unpin(self, pin: str, *, owner: str) -> None:
        """Stop sending one of an owner's pins."""
        check_owner(owner)
        for text in {pin, redact_value(pin, self._redact)}:
            self._store.transact(functools.partial(owner_pins.remove, owner=owner, text=text))

    def pins(self, *, owner: str) -> list[str]:
        """An owner's pins, the oldest first."""
        check_owner(owner)
        return owner_pins.read(self._store, owner)

    def profile(self, *, owner: str) -> list[Fact]:
        """What the model chose to remember of an owner's words, the oldest first: `topic`, `quote`, `ref`, `time`."""
        check_owner(owner)
        return profile.read(self._store, owner)

    def assign(self, id: str, *, owner: str) -> None:
        """Give an owner to a conversation that has none, and to its sub-agents."""
        check_id(id)
        check_owner(owner)
        self._store.assign([self._store.get(id), *SubAgents.under(self._store, [id]).of(id)], owner)

    def delete(self, id: str = _ANY, *, owner: str = _ANY) -> None:
        """Delete one conversation with its sub-agents, or all that an owner has, their pins and profile included.

        What other conversations recalled from it goes too. Given both, it must be that owner's.
        """
        if id is _ANY and owner is _ANY:
            raise InvalidRequestError("give the id of a conversation, or an owner")
        if id is not _ANY:
            check_id(id)
        _check(lifecycle.remove(self._store, [] if id is _ANY else [id], owner=_given(owner)))

    def forget(self, ref: str, *, owner: str = _ANY) -> None:
        """Erase one message for good, with every copy that Backscroll made of it. `ref` is as in "ticket-9:m12".

        The conversation carries on with "[erased]" in its place. With `owner`, it must be that owner's message.
        """
        _check(lifecycle.forget(self._store, [ref], owner=_given(owner)))

    def close(self) -> None:
        """Release the store."""
        self._store.close()

    aconversations, asearch, adelete = on_a_thread(conversations), on_a_thread(search), on_a_thread(delete)
    apin, aunpin, apins, aclose = on_a_thread(pin), on_a_thread(unpin), on_a_thread(pins), on_a_thread(close)
    aprofile, aassign, aforget = on_a_thread(profile), on_a_thread(assign), on_a_thread(forget)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _listings(self, owner: str) -> list[Listing]:
        return self._store.owned_by(owner) if _given(owner) else self._store.conversations()


def _check(outcome: lifecycle.Outcome) -> None:
    for remark in outcome.out_of_reach:
        logger.warning("%s", remark)
    if outcome.failures:
        raise StoreError("; ".join(outcome.failures))


def _given(owner: str) -> str | None:
    if owner is _ANY:
        return None
    if owner is None:
        raise InvalidRequestError("owner is None, as a missing user id is; to mean every owner, leave the argument out")
    check_owner(owner)
    return owner


def _moment(time: float) -> datetime:
    return datetime.fromtimestamp(time, UTC)
