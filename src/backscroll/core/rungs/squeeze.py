"""The squeeze rung: when folding is not enough, what would normally stay is shortened too."""

from backscroll.core.compaction import Compaction, Goal, with_new_front
from backscroll.core.draft import Draft
from backscroll.core.entries import PartRef
from backscroll.core.rungs import SQUEEZE
from backscroll.core.rungs.fold import fold_before
from backscroll.core.rungs.media import evict_media
from backscroll.core.stubs import media_stub, shortened
from backscroll.core.thinking import strip_thinking
from backscroll.core.thresholds import newest_start

# Shortening is not exact, so it aims at these shares of the limits on tokens and on bytes.
_TOKENS_AIM, _BYTES_AIM = 0.9, 0.8
# The user's words shrink in a few passes, and the charter keeps at least a third in each. So one large excess does not
# wipe out the earlier messages before the newest ones have given anything up.
_PASSES, _MOST_SHRINKING = 3, 3
# The charter's tags and heading come on top of the room that it is given.
_CHARTER_FRAMING_TOKENS = 100


def squeeze(so_far: Compaction, goal: Goal) -> Compaction:
    """Give things up one at a time, the least valuable first, until the request fits."""
    result = so_far
    for give_up in (_record, _newest_work, _all_but_last_round, *(_earlier_words, _newest_words) * _PASSES, _thinking):
        if goal.allows(result.draft):
            break
        result = give_up(result, goal)
    return result.passed(SQUEEZE)


def _record(so_far: Compaction, goal: Goal) -> Compaction:
    """Fold everything before the model's last turn, and leave the record no room."""
    draft = so_far.draft
    return fold_before(newest_start(draft), so_far, goal, 0) if draft.limits.policy.fold else so_far


def _newest_work(so_far: Compaction, goal: Goal) -> Compaction:
    """Shorten results, arguments and the model's own text, and then drop media."""
    target, draft = _target(so_far.draft, goal), evict_media(so_far.draft)
    for_programs = {part_ref.key for part_ref in draft.rounds.for_programs}
    part_refs = [
        part_ref
        for entry in draft.entries
        for part_ref in entry.part_refs("result", "call", "reasoning", "opaque", "text")
        if (part_ref.part.kind != "text" or entry.role == "model") and part_ref.key not in for_programs
    ]
    draft = _levelled(draft, part_refs, target)
    excess, edits = draft.tokens - target, {}
    for part_ref in draft.media:
        if excess > 0 and part_ref.part.paths:
            edits[part_ref.key] = edit = media_stub(draft, part_ref)
            excess -= part_ref.part.tokens - edit.tokens
    return so_far.with_draft(draft.edited(edits))


def _all_but_last_round(so_far: Compaction, goal: Goal) -> Compaction:
    draft = so_far.draft
    return fold_before(draft.rounds.starts[-1], so_far, goal, 0) if draft.limits.policy.fold else so_far


def _earlier_words(so_far: Compaction, goal: Goal) -> Compaction:
    """Write the charter again in less room."""
    if not so_far.charter or not so_far.charter.tokens:
        return so_far
    tokens, excess = so_far.charter.tokens, so_far.draft.tokens - _target(so_far.draft, goal)
    newest = (so_far.draft.tokens_of(part_ref) for part_ref in _user_texts(so_far.draft))
    if max(newest, default=0) - excess >= tokens:
        return so_far  # A long paste can give up the whole excess and still be larger than the charter.
    smaller = max(tokens - excess - _CHARTER_FRAMING_TOKENS, tokens / _MOST_SHRINKING)
    return with_new_front(so_far, goal, 0, charter_room=smaller)


def _newest_words(so_far: Compaction, goal: Goal) -> Compaction:
    """Shorten the user's messages that have not been folded."""
    draft = so_far.draft
    return so_far.with_draft(_levelled(draft, _user_texts(draft), _target(draft, goal)))


def _user_texts(draft: Draft) -> list[PartRef]:
    return [part_ref for entry in draft.entries if entry.from_user for part_ref in entry.part_refs("text")]


def _thinking(so_far: Compaction, goal: Goal) -> Compaction:
    """Drop the stale thinking that was kept because the model's unfinished turn should open with some."""
    return so_far.with_draft(strip_thinking(so_far.draft)) if so_far.draft.view.thinking_unbound else so_far


def _target(draft: Draft, goal: Goal) -> float:
    """The tokens to shorten the draft to. If it is over the limit on bytes, its text must shrink in proportion."""
    by_bytes = draft.fixed + (draft.tokens - draft.fixed) * _BYTES_AIM * draft.limits.max_bytes / max(1, draft.size)
    return min(draft.fixed + (goal.limit - draft.fixed) * _TOKENS_AIM, by_bytes)


def _levelled(draft: Draft, part_refs: list[PartRef], target: float) -> Draft:
    """Cut the largest parts down to one size, the largest at which the draft reaches the target."""
    excess = draft.tokens - target
    part_refs = sorted(
        (part_ref for part_ref in part_refs if part_ref.part.paths), key=lambda part_ref: -draft.tokens_of(part_ref)
    )
    if excess <= 0 or not part_refs:
        return draft
    sizes = [draft.tokens_of(part_ref) for part_ref in part_refs]
    total, level = 0, 0.0
    for taken, (size, following) in enumerate(zip(sizes, [*sizes[1:], 0], strict=True), 1):
        total += size
        level = (total - excess) / taken
        if level >= following:
            break
    edits = {}
    for part_ref, size in zip(part_refs, sizes, strict=True):
        if size > level and (edit := shortened(draft, part_ref, level, "squeeze")).tokens < size:
            edits[part_ref.key] = edit
    return draft.edited(edits)
