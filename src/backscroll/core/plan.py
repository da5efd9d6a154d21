"""Compacts a draft by climbing the ladder, from the rung that loses least to the one that loses most.

To add a rung, write a `Rung` function in a file under `rungs/` and give it its place in `LADDER`.
"""

from collections.abc import Sequence

from backscroll.core.charter.pinned import changes_text
from backscroll.core.compaction import Compaction, Goal, Reason, Rung, pinned_tokens
from backscroll.core.draft import Draft, OlderHistory
from backscroll.core.entries import ENTRY_TOKENS
from backscroll.core.rungs.fold import fold
from backscroll.core.rungs.refresh import refresh
from backscroll.core.rungs.squeeze import squeeze
from backscroll.core.rungs.stub import stub
from backscroll.core.thinking import drop_stale_thinking
from backscroll.core.view import Note, Pinned
from backscroll.errors import CannotFitError

# The offload rung is not listed, because it runs at every step and not only in a compaction.
LADDER: tuple[Rung, ...] = (refresh, stub, fold, squeeze)


def compact(
    draft: Draft, older: OlderHistory, reason: Reason, ceiling: float | None = None, ladder: Sequence[Rung] = LADDER
) -> Compaction:
    """Rewrite the draft so that it comes down to the low mark, or raise `CannotFitError` if it cannot even fit.

    `ceiling` is a size that it must end below, after a provider refused that much.
    """
    goal = Goal(draft, older, reason, ceiling)
    result = Compaction(drop_stale_thinking(draft))
    for rung in ladder:
        result = rung(result, goal)
        # After an overflow our count has just proved too low, so every rung gets its turn.
        if result.has_front and goal.allows(result.draft) and reason != "overflow":
            break
    final = result.draft
    if not final.fits():
        raise CannotFitError(_why_not(final))
    return result.with_draft(final.changed(compactions=final.view.compactions + 1, settled=final.tokens))


def with_note(draft: Draft, seen: Pinned) -> Draft | None:
    """Tell the model what changed in the pins and state since `seen`, in a note at the end, which breaks no cache.

    It returns None if that takes a new front instead: a pin was removed, or no message may follow the last entry.
    """
    pinned, last = draft.pinned, draft.entries[-1]
    if not {*seen.pins, *seen.model_notes} <= {*pinned.pins, *pinned.model_notes}:
        return None
    if not (text := changes_text(seen, pinned)):
        return draft
    if last.role not in ("user", "tool") or draft.rounds.hosted_call_pending:
        return None
    return draft.changed(notes=(*draft.view.notes, Note(last.number, text, draft.limits.count(text) + ENTRY_TOKENS)))


def _why_not(draft: Draft) -> str:
    limits = draft.limits
    if draft.too_bulky:
        return (
            f"the smallest request has {draft.size:,} bytes of history and {len(draft.media):,} images, "
            f"but there is room for {limits.max_bytes:,} bytes and {limits.max_images:,} images"
        )
    fixed, pins = draft.fixed * limits.scale, pinned_tokens(draft) * limits.scale
    return (
        f"the smallest request is {draft.tokens * limits.scale:,.0f} tokens but the budget is "
        f"{limits.budget * limits.scale:,.0f}: system messages and tools take {fixed:,.0f}, pins and state "
        f"{pins:,.0f}, and the rest {draft.tokens * limits.scale - fixed - pins:,.0f}"
    )
