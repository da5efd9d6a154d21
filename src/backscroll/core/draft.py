"""A draft is a request in the making. The rungs take one and return a smaller one."""

import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from functools import cached_property
from typing import Any

from backscroll.core.entries import Counter, Entry, PartRef
from backscroll.core.policy import Policy
from backscroll.core.rounds import Rounds
from backscroll.core.sizes import Measured, Sizes, sizes_of
from backscroll.core.step_files import file_stems
from backscroll.core.tools.catalogue import Catalogue
from backscroll.core.view import Edit, Pinned, Said, Story, Summary, View
from backscroll.core.ways_back import WaysBack

# Token counts are estimates, so we plan to use only this share of the budget.
SAFE = 0.95


@dataclass(frozen=True, slots=True)
class Limits:
    """What a request must fit into.

    All token figures in the core are as `count` gives them. Multiplying by `scale` gives the provider's figure.
    """

    policy: Policy
    count: Counter
    recall: WaysBack
    budget: float  # The model's window, less the room that is kept for its reply.
    fixed: int = 0  # The tokens of the system prompt and the tools.
    scale: float = 1.0
    max_bytes: int = 2**62  # The part of the provider's limit on a request's size that is left for the history.
    max_images: int = 2**62
    manual_thinking: bool = False  # The provider demands that the model's unfinished turn opens with thinking.
    catalogue: Catalogue | None = None  # The tools that may be left out. `fixed` counts only those that are sent.
    system: str = ""  # The text of the system prompt.
    timezone: tzinfo | None = None  # The conversation's, in which days are told.

    @property
    def room(self) -> float:
        """The tokens that are left for the history."""
        return max(0.0, self.budget - self.fixed)

    @property
    def charter_capacity(self) -> int:
        """The most tokens that the policy allows the charter."""
        return int(self.budget * self.policy.charter_share)


@dataclass(frozen=True, slots=True)
class OlderHistory:
    """What a compaction needs to know of the entries that earlier compactions folded. Lists are oldest first."""

    first: int = 0  # The number of the oldest folded entry, or 0 if there is none.
    story: Story = Story()  # noqa: RUF009  As the last compaction left it.
    untold: Sequence[Entry] = ()  # Folded entries that the story has not read, as in a store from before it existed.
    said: Said = Said()  # noqa: RUF009  As the last compaction left it.
    unheard: Sequence[Entry] = ()  # Folded entries that `said` has not read.
    summaries: Sequence[Summary] = ()
    summarising: bool = False  # A summary is about to be written, so room is kept for it.


@dataclass(frozen=True)
class Draft:
    """A view, the entries that it sends and the limits that it must fit. Its methods return changed copies."""

    limits: Limits
    view: View
    entries: Sequence[Entry]  # The entries that have not been folded.
    standing: Sequence[Entry] = ()  # Folded entries that are still sent, such as system messages.
    carried: Entry | None = None  # A folded entry whose thinking still opens the model's unfinished turn.
    pinned: Pinned = Pinned()  # noqa: RUF009
    # The sizes of a draft that this one was made from. They save work, and are used only as far as they still hold.
    earlier_sizes: Sizes | None = field(default=None, repr=False, compare=False)

    def changed(self, **changes: Any) -> "Draft":
        """The draft with these fields of its view changed. It is the same object if nothing differs."""
        if all(getattr(self.view, name) == value for name, value in changes.items()):
            return self
        return replace(self, view=replace(self.view, **changes), earlier_sizes=self._sizes)

    def edited(self, edits: Mapping[tuple[int, int], Edit]) -> "Draft":
        """The draft with more parts shortened."""
        return self.changed(edits={**self.view.edits, **edits}) if edits else self

    def after(self, last: "Draft | None") -> "Draft":
        """The same draft, but quicker to measure if it only adds entries to `last`, the previous step's draft."""
        return replace(self, earlier_sizes=last._sizes) if last else self

    def with_limits(self, limits: Limits) -> "Draft":
        """The same draft under other limits."""
        return replace(self, limits=limits, earlier_sizes=self._sizes)

    def since(self, number: int) -> Sequence[Entry]:
        """The entries that are newer than the one with this number."""
        return self.entries[bisect.bisect(self.entries, number, key=lambda entry: entry.number) :]

    def how_to_read(self, part_ref: PartRef) -> str:
        """A sentence that tells the model how to get the original of a part."""
        return self.limits.recall.how(part_ref, self._file_stems.get(part_ref.key))

    def tokens_of(self, part_ref: PartRef) -> int:
        """The tokens that a part is sent with."""
        edit = self.view.edits.get(part_ref.key)
        return edit.tokens if edit else part_ref.part.tokens

    @property
    def rounds(self) -> Rounds:
        """Where the rounds of `entries` start, and which result answers which call."""
        return self._sizes.rounds

    @property
    def weights(self) -> list[int]:
        """The tokens that each of `entries` is sent with."""
        return self._sizes.weights

    @property
    def fixed(self) -> int:
        """The tokens that no compaction can remove, not counting pins."""
        return self.limits.fixed + self._sizes.fixed

    @property
    def tokens(self) -> int:
        """The tokens of the whole request."""
        return self.limits.fixed + self._sizes.tokens

    @property
    def size(self) -> int:
        """About how many bytes the history is sent as."""
        return self._sizes.size

    @property
    def media(self) -> list[PartRef]:
        """The images and other media that are still sent, oldest first."""
        return self._sizes.media

    @property
    def too_bulky(self) -> bool:
        """Whether it has more bytes or images than the provider takes, however few its tokens."""
        return self.size > self.limits.max_bytes or len(self.media) > self.limits.max_images

    @property
    def has_left(self) -> bool:
        """Whether anything has left the request or was shortened, so that there is something to look up."""
        return bool(self.view.folded or self.view.edits)

    def fits(self) -> bool:
        """Whether it is within the budget, and within the limits on bytes and images."""
        return self.tokens <= self.limits.budget and not self.too_bulky

    @cached_property
    def _sizes(self) -> Sizes:
        view = self.view
        contents = Measured(
            self.entries, self.standing, self.carried, view.edits, view.front, view.notes, view.thinking_stale
        )
        return sizes_of(contents, self.earlier_sizes)

    @cached_property
    def _file_stems(self) -> dict[tuple[int, int], str]:
        return file_stems(self.entries, self.rounds) if self.limits.recall.folder else {}
