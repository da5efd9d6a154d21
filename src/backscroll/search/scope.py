"""The conversations that one search or read may see. Nothing outside its scope can be reached by any reference."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

from backscroll.core.text import one_line
from backscroll.errors import NotFoundError, StoreError
from backscroll.log.branch import Branch
from backscroll.log.log import Log
from backscroll.search.embedding import Embedder
from backscroll.store.base import Database, DeletedError, Listing
from backscroll.store.overlay import Overlay


def current_branch(log: Log) -> Branch:
    return Branch(log, log.head)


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
    ) -> None:
        """`home` is the branch of the conversation that is asking. Of the others, `branch_of` says what is seen.

        Without `writes_index`, entries that the index lacks are read each time, and the store is left as it is.
        """
        self.store, self.listings, self.home = store, list(listings), home
        self.writes_index, self.embedder = writes_index, embedder
        self.damaged: dict[str, str] = {}  # Conversations that could not be read, with the cause.
        self._branch_of = branch_of
        self._branches: dict[str, Branch | None] = {home.log.name: home} if home else {}

    @classmethod
    def around(cls, home: Branch, embedder: Embedder | None = None, *, whole_owner: bool = False) -> "Scope":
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
            found = found | {each.name: each for each in children} | found
        if whole_owner and log.owner and store:
            found = found | {each.name: each for each in store.owned_by(log.owner)} | found
        return cls(store or log.store, list(found.values()), home=home, writes_index=not is_dry_run, embedder=embedder)

    def branch(self, listing: Listing) -> Branch | None:
        """None if the conversation has been deleted, or is damaged."""
        if listing.name not in self._branches:
            self._branches[listing.name] = None
            with self.reading(listing):
                log = Log(self.store, listing.name).refresh()
                self._branches[listing.name] = self._branch_of(log) if log.secret == listing.secret else None
        return self._branches[listing.name]

    @contextlib.contextmanager
    def reading(self, listing: Listing) -> Iterator[None]:
        """Another conversation's damage, which can show as any error, is noted and does not hide the rest."""
        try:
            yield
        except (StoreError, ValueError, LookupError, TypeError) as error:
            if self.is_home(listing.name):
                raise
            self._branches[listing.name] = None
            if not isinstance(error, DeletedError):
                self.damaged[listing.name] = one_line(str(error), 300)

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
