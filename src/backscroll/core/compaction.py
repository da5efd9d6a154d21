"""What every rung works with: the goal of a compaction, its result so far, and the writing of a new front."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from backscroll.core import thresholds
from backscroll.core.charter.charter import Charter, CharterWriter
from backscroll.core.charter.pinned import pinned_text
from backscroll.core.draft import SAFE, Draft, OlderHistory
from backscroll.core.entries import Entry
from backscroll.core.record.front import Shares, with_front
from backscroll.core.thinking import drop_stale_thinking

# Why a compaction happens: the request reached the trigger, the model or the caller asked, or the provider refused
# it. A "refresh" needs a new front but no smaller request, as when a pin was removed or the history tools changed.
# "idle" is early, because the provider's cache has expired and so there is none to break.
Reason = Literal["threshold", "model", "caller", "overflow", "refresh", "idle"]

# The tags, headings and notice around the pieces of the front take about this much.
_FRAMING_TOKENS = 200
# Under a low trigger, the charter's share of the whole budget could leave the work no room. So it is also held to this
# share of the room under the trigger.
_MOST_FOR_CHARTER = 0.6
# The story gets what the kept rounds leave over, but at least this much of its share. It matters more when rounds have
# just left, because it is then all that the model has of them.
_LEAST_STORY_AFTER_FOLD, _LEAST_STORY = 0.85, 0.25


@dataclass(frozen=True)
class Goal:
    """What a compaction starts from and must reach. It is the same for every rung."""

    before: Draft
    older: OlderHistory
    reason: Reason
    ceiling: float | None = None  # A size to stay below, because the provider refused that much.

    @property
    def is_routine(self) -> bool:
        """Whether it only keeps the request under the trigger. Nobody asked for it, and nothing went wrong."""
        return self.reason in ("threshold", "idle")

    @cached_property
    def limit(self) -> float:
        """The most tokens that the result may have."""
        budget = self.before.limits.budget
        return min(max(budget * SAFE, thresholds.trigger_level(self.before)), self.ceiling or budget)

    @cached_property
    def low_mark(self) -> float:
        """The tokens that the result should come down to."""
        draft = self.before
        level = min(thresholds.low_level(draft), self.limit)
        if self.reason in ("model", "caller", "overflow"):
            # These can come while the request is under the usual low mark, so they at least halve the history.
            return min(level, draft.fixed + (draft.tokens - draft.fixed) / 2)
        return level

    @cached_property
    def charter_writer(self) -> CharterWriter:
        return CharterWriter(self.before, self.older)

    @cached_property
    def charter_room(self) -> float:
        """The most tokens that the user's earlier messages may take."""
        return min(self.before.limits.charter_capacity, thresholds.working_room(self.before) * _MOST_FOR_CHARTER)

    @cached_property
    def charter_tokens(self) -> int:
        """The tokens that the charter would take if every round left."""
        return self.charter_writer.charter(self.before.entries[-1].number, self.charter_room).tokens

    def room(self, draft: Draft) -> float:
        """The tokens under the low mark that the kept rounds and the record have to share."""
        room = self.low_mark - draft.fixed
        # The user's words and the pins may crowd the low mark, but the work always gets half of it.
        return max(room - self.charter_tokens - pinned_tokens(draft) - _FRAMING_TOKENS, room / 2)

    def shares(self, room: float) -> Shares:
        """How many tokens of `room` the policy gives each piece of the record."""
        policy = self.before.limits.policy
        summaries = policy.summary_share if self.older.summaries or self.older.summarising else 0.0
        # Summaries tell part of the story, so they take most of their share from it, and the rest from the kept rounds.
        story = max(policy.record_share / 2, policy.record_share - summaries * 0.75)
        return Shares(min(room * story, thresholds.MOST_STORY), room * summaries)

    def allows(self, draft: Draft) -> bool:
        """Whether the draft is small enough to be sent."""
        return draft.tokens <= self.limit and not draft.too_bulky


@dataclass
class Compaction:
    """The result of a compaction, or of the rungs that have been climbed so far."""

    draft: Draft
    leaving: Sequence[Entry] = ()  # The entries that it folded.
    charter: Charter | None = None
    rungs: list[tuple[str, int]] = field(default_factory=list)  # The rungs that took part, with the tokens after each.
    shows_summary: bool = False

    @property
    def has_front(self) -> bool:
        """Whether a rung has written the new front, which it does once it has chosen what stays."""
        return self.charter is not None

    def with_draft(self, draft: Draft) -> "Compaction":
        return replace(self, draft=draft)

    def passed(self, rung: str, tokens: int | None = None) -> "Compaction":
        """Report that a rung took part. Events show `rung`, with `tokens` or else the size of the draft."""
        return replace(self, rungs=[*self.rungs, (rung, self.draft.tokens if tokens is None else tokens)])


# A rung returns the compaction that it was given if it has nothing to do.
Rung = Callable[[Compaction, Goal], Compaction]


def with_new_front(
    so_far: Compaction, goal: Goal, room: float, *, just_folded: bool = False, charter_room: float | None = None
) -> Compaction:
    """Write the charter, and write the record into what the kept rounds leave of `room`."""
    before = goal.before
    draft = drop_stale_thinking(so_far.draft, before)
    leaving = before.entries[: len(before.entries) - len(draft.entries)]
    charter = goal.charter_writer.charter(
        draft.view.folded, goal.charter_room if charter_room is None else charter_room
    )

    shares, kept = goal.shares(room), sum(draft.weights)
    least = shares.story * (_LEAST_STORY_AFTER_FOLD if just_folded or goal.older.first else _LEAST_STORY)
    shares = shares._replace(story=min(shares.story, max(room - kept - shares.summaries, least)))
    # Close to the limit, the record takes only half of what is free, so that the next steps have room too.
    free = goal.limit - draft.fixed - kept - charter.tokens - pinned_tokens(draft) - _FRAMING_TOKENS
    if sum(shares) > (most := max(0.0, free / 2)):
        shares = Shares(*(each * most / sum(shares) for each in shares))

    draft, shows_summary = with_front(draft, goal.older, leaving, charter, shares)
    return Compaction(draft, leaving, charter, so_far.rungs, shows_summary)


def pinned_tokens(draft: Draft) -> int:
    """The tokens of the pins, the model's notes and the state, which every front shows whole."""
    return draft.limits.count(pinned_text(draft.pinned))
