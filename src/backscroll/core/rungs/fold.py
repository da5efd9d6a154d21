"""The fold rung: old rounds leave the request, and the front speaks for them.

The summary rung is reported from here too, because summaries enter as a piece of that front.
"""

from dataclasses import replace

from backscroll.core.compaction import Compaction, Goal, with_new_front
from backscroll.core.draft import Draft
from backscroll.core.rungs import FOLD, SUMMARY
from backscroll.core.standing import still_standing
from backscroll.core.thresholds import over_count, tail_start, working_room

# The rounds that `policy.keep` asks for and the charter may fill this share of the room under the trigger. With
# more, the next compaction would follow at once.
_MOST_KEPT = 0.8
# A model picks up its train of thought from its last few rounds. So they stay even where the record could use their
# room, as long as they take no more than this share of it.
_LAST_ROUNDS, _LAST_ROUNDS_SHARE = 3, 0.3


def fold(so_far: Compaction, goal: Goal) -> Compaction:
    """Keep the newest rounds, fold the others and write the front."""
    if so_far.has_front:
        return so_far
    room = goal.room(so_far.draft)
    start = _first_kept(so_far.draft, goal, room)
    result = fold_before(start, so_far, goal, room)
    if start:
        result = result.passed(FOLD)
    return result.passed(SUMMARY) if result.shows_summary else result


def fold_before(start: int, so_far: Compaction, goal: Goal, room: float) -> Compaction:
    """Fold the entries before index `start`, which must begin a round, and write the front within `room`."""
    return with_new_front(so_far.with_draft(_folded(so_far.draft, start)), goal, room, just_folded=start > 0)


def _first_kept(draft: Draft, goal: Goal, room: float) -> int:
    """The index of the oldest entry that stays."""
    policy = draft.limits.policy
    if goal.reason == "overflow" and policy.overflow_keeps:
        return tail_start(draft, ("rounds", policy.overflow_keeps), goal.limit)
    if policy.keep:
        most = working_room(draft) * _MOST_KEPT - goal.charter_tokens if goal.is_routine else room
        return tail_start(draft, policy.keep, most)
    beside_record, at_least = room - sum(goal.shares(room)), room * _LAST_ROUNDS_SHARE
    if over_count(draft):
        # The trigger counts messages or rounds, so half of the rounds must go, however small they are.
        return tail_start(draft, ("rounds", max(1, len(draft.rounds.starts) // 2)), max(beside_record, at_least))
    last_rounds = tail_start(draft, ("rounds", _LAST_ROUNDS), at_least)
    return min(tail_start(draft, None, beside_record), last_rounds)


def _folded(draft: Draft, start: int) -> Draft:
    if start <= 0:
        return draft
    leaving, last = draft.entries[:start], draft.entries[start - 1].number
    standing = still_standing(draft.standing, leaving, draft.entries[start:])
    view = replace(
        draft.view,
        folded=last,
        standing=tuple(entry.number for entry in standing),
        edits={key: edit for key, edit in draft.view.edits.items() if key[0] > last},
    )
    return replace(draft, view=view, entries=draft.entries[start:], standing=standing)
