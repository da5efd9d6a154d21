"""A conversation's links to what lies outside its window: the search index, its owner's pins and older text."""

from collections.abc import Sequence

from backscroll.core import recalled
from backscroll.core.draft import Draft
from backscroll.engine.options import Config
from backscroll.errors import StoreError
from backscroll.log.branch import Branch
from backscroll.log.log import Log
from backscroll.recall import automatic
from backscroll.search import indexing
from backscroll.search.scope import Scope
from backscroll.store import owner_pins
from backscroll.store.overlay import Overlay


class Memory:
    """Keeps the search index current, and fetches shared pins and older text.

    The caller holds the journal's lock.
    """

    def __init__(self, log: Log, config: Config) -> None:
        self._log, self._embedder, self._timezone = log, config.embedder, config.timezone
        self._store = log.store.real if isinstance(log.store, Overlay) else log.store
        self._parent: Log | None = None
        self._shared: Sequence[str] | None = None

    def index_new_entries(self) -> None:
        log = self._log
        if (log.owner or self._embedder) and log.store is self._store:
            try:
                listing = log.store.find(log.name)
            except StoreError:
                return  # The next search makes up for it.
            if listing and (listing := indexing.catch_up(log, listing)) and self._embedder:
                self._embedder.fill_later(log.store, listing)

    def shared_pins(self) -> Sequence[str]:
        """The pins of the conversation's owner and of its parent."""
        log, store = self._log, self._store
        if store is None or not (log.owner or log.parent):
            return ()
        try:
            pins = owner_pins.read(store, log.owner)
            if log.parent:
                parent = self._parent = (self._parent or Log(store, log.parent)).refresh()
                pins += parent.pinned(parent.tree.pins[parent.head]).pins if parent.owner == log.owner else ()
        except StoreError:
            if self._shared is None:
                raise
            return self._shared  # A step goes out while the store is down, with the pins that were last known.
        self._shared = pins
        return pins

    def with_recalled(self, draft: Draft, last_sent: int) -> Draft:
        """The draft with any older text that its new entries call for."""
        log = self._log
        if not (draft.view.folded or draft.view.edits or log.owner or log.tree.inherits) or self._store is None:
            return draft
        if (cue := recalled.cue_in(draft, last_sent)) is None or cue.room(draft) <= 0:
            return draft
        home = Branch(log, draft.entries[-1].number)
        try:
            scope = Scope.around(home, self._embedder, self._timezone, whole_owner=True)
            return automatic.with_recalled(draft, cue, scope, home)
        except StoreError:
            return draft  # The request is valid without.
