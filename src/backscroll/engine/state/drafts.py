"""Builds the draft that a step starts from, and keeps its entries so that the next step reads none of them again."""

import bisect
from collections.abc import Sequence

from backscroll.core.draft import Draft, Limits
from backscroll.core.entries import Counter, Entry
from backscroll.core.standing import as_standing
from backscroll.core.view import Pinned, View
from backscroll.log.log import Log
from backscroll.tokens.hidden import apply_charges


class Drafts:
    def __init__(self, log: Log) -> None:
        self._log, self._tree = log, log.tree
        self._entries: dict[int, Entry] = {}
        self._last: Draft | None = None

    def build(self, limits: Limits, view: View, tip: int, pinned: Pinned, new: Sequence[Entry], model: str) -> Draft:
        """The branch that ends at `tip`, under `view`. `new` are its entries that may not be stored yet."""
        if self._tree is not self._log.tree:  # The conversation was deleted, and numbers start again.
            self._tree, self._entries, self._last = self._log.tree, {}, None
        path = self._tree.path(tip)
        in_view = path[bisect.bisect(path, view.folded) :]
        known = self._entries | {entry.number: entry for entry in new}
        for entry in new:
            entry.time = self._tree.times[entry.number]
        known |= self.read([each for each in (*_kept_of_folded(view), *in_view) if each not in known], limits.count)
        shown = [known[number] for number in (*_kept_of_folded(view), *in_view)]
        if apply_charges(shown, self._log.learned[model].charges, limits.room):
            self._last = None  # Its sizes no longer hold.
        standing = [as_standing(known[number]) for number in view.standing]
        entries = [known[number] for number in in_view]
        return Draft(limits, view, entries, standing, known.get(view.thinking_carried), pinned).after(self._last)

    def read(self, numbers: Sequence[int], count: Counter) -> dict[int, Entry]:
        """Fetch stored entries, and hold them for the next draft."""
        entries = {entry.number: entry for entry in self._log.entries(numbers, media=True)}
        for entry in entries.values():
            entry.weigh(count)
        self._entries |= entries
        return entries

    def keep(self, draft: Draft, new: Sequence[Entry]) -> None:
        """Remember a draft once its step is stored. Until then, another writer could take the new entries' numbers."""
        self._entries.update((entry.number, entry) for entry in new)
        folded = _kept_of_folded(draft.view)
        if len(self._entries) != len(folded) + len(draft.entries):
            self._entries = {n: self._entries[n] for n in (*folded, *(entry.number for entry in draft.entries))}
        self._last = draft


def _kept_of_folded(view: View) -> tuple[int, ...]:
    return (*view.standing, view.thinking_carried) if view.thinking_carried else view.standing
