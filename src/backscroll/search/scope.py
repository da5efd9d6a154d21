"""The conversations that one search or read may see. Nothing outside its scope can be reached by any reference."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import tzinfo
from functools import cached_property

from backscroll.core.text import one_line
from backscroll.errors import NotFoundError, StoreError
from backscroll.log.branch import Branch
from backscroll.log.log import Log
from backscroll.log.withheld import Withheld
from backscroll.search.embedding import Embedder
from backscroll.search.outside import OutsideBranch, OutsideLog
from backscroll.store.base import Database, DeletedError, Listing
from backscroll.store.overlay import Overlay

SECONDS = 10  # What a search on a model's behalf may take.


def current_branch(log: Log) -> Branch:
    return Branch(log, log.end)


class Scope:
    def __init__(
        self,
        store: Database,
        listings: Sequence[Listing],
        *,
        home: Branch | None = None,
        branch_of: Callable[[Log], Branch] = current_branch,
        writes_index: bool = True,
        embedder: Embedder | None = None,
        timezone: tzinfo | None = None,
    ) -> None:
        """`home` is the branch of the conversation that is asking, and it sees the others from outside.

        Without one a person is asking, who sees what `branch_of` says, exactly and with no deadline.
        Without `writes_index`, entries that the index lacks are read each time, and the store is left as it is.
        """
        self.store, self.listings, self.home = store, list(listings), home
        self.writes_index, self.embedder, self.timezone = writes_index, embedder, timezone
        self.gave_up = False  # Whether some work was left undone at the deadline.
        self._deadline = time.monotonic() + SECONDS if home else math.inf
        self.damaged: dict[str, str] = {}  # Conversations that could not be read, with the cause.
        self._branch_of = branch_of
        self._branches: dict[str, Branch | None] = {home.log.name: home} if home else {}

    @classmethod
    def around(
        cls,
        home: Branch,
        embedder: Embedder | None = None,
        timezone: tzinfo | None = None,
        *,
        whole_owner: bool = False,
    ) -> "Scope":
        """A conversation with the sub-agents that are linked to it, and perhaps all else that its owner has."""
        log = home.log
        is_dry_run = isinstance(log.store, Overlay)
        store = log.store.real if isinstance(log.store, Overlay) else log.store
        own = log.store.find(log.name)
        found = {log.name: own} if own and own.secret == log.secret else {}
        pending = [log.name] if store else []
        while pending and store:
            children = [each for each in store.children(pending.pop()) if each.owner == log.owner]
            pending += [each.name for each in children if each.name not in found and each.name != log.name]
            found |= {each.name: each for each in children if each.name not in found}
        scope = cls(
            store or log.store,
            list(found.values()),
            home=home,
            writes_index=not is_dry_run,
            embedder=embedder,
            timezone=timezone,
        )
        if whole_owner:
            scope.widen()
        return scope

    def widen(self) -> bool:
        """Add all that the owner has, and say whether that was anything new."""
        owner, known = self.home.log.owner if self.home else None, {each.name for each in self.listings}
        owned = self.store.owned_by(owner) if owner and not isinstance(self.store, Overlay) else []
        self.listings += [each for each in owned if each.name not in known]
        return len(self.listings) > len(known)

    def is_late(self) -> bool:
        """Ask only where there is more to do."""
        self.gave_up = time.monotonic() > self._deadline
        return self.gave_up

    def branch(self, listing: Listing) -> Branch | None:
        """None if the conversation has been deleted, or is damaged."""
        if listing.name not in self._branches:
            self._branches[listing.name] = None
            with self.reading(listing.name):
                if self.home:
                    log = OutsideLog(self.store, listing.name, self._withheld)
                    log.refresh()
                    branch: Branch = OutsideBranch(log)
                else:
                    branch = self._branch_of(Log(self.store, listing.name).refresh())
                self._branches[listing.name] = branch if branch.log.secret == listing.secret else None
        return self._branches[listing.name]

    @cached_property
    def _withheld(self) -> Withheld:
        return Withheld(self.store, self.home.log.owner if self.home else None)

    @contextlib.contextmanager
    def reading(self, name: str) -> Iterator[None]:
        """Another conversation's damage, which can show as any error, is noted and does not hide the rest."""
        try:
            yield
        except (StoreError, ValueError, LookupError, TypeError) as error:
            if self.is_home(name):
                raise
            self._branches[name] = None
            if not isinstance(error, DeletedError):
                self.damaged[name] = one_line(str(error), 300)

    def is_home(self, name: str) -> bool:
        return self.home is not None and name == self.home.log.name

    def full_ref(self, conversation: str, ref: str) -> str:
        """Outside the conversation that is asking, a reference starts with its conversation's id."""
        return ref if self.is_home(conversation) else f"{conversation}:{ref}"

    def resolve(self, full_ref: str) -> tuple[Branch, str]:
        """The branch that a reference points into, and the rest of the reference."""
        name, colon, ref = full_ref.rpartition(":")
        if not colon and self.home:
            return self.home, ref
        names = (name, name.lstrip(" [`'\""))
        listing = next((each for wanted in names for each in self.listings if each.name == wanted), None)
        if listing and (branch := self.branch(listing)):
            return branch, ref
        raise NotFoundError(f"nothing that this conversation can see has the reference {one_line(full_ref, 80)!r}")
