"""The offload rung: a part that is too large becomes a preview before it is first sent.

It runs at every step, outside any compaction. It touches only what is new, so it breaks no cache.
"""

from collections.abc import Iterator, Sequence

from backscroll.core.charter.pinned import pinned_text
from backscroll.core.draft import SAFE, Draft
from backscroll.core.entries import PartRef
from backscroll.core.policy import Policy
from backscroll.core.stubs import shortened
from backscroll.core.thresholds import newest_start, working_room

# In a window too small for the policy's limit, this share of the room is the most that a call or a message may take.
_MESSAGE_SHARE = 0.5
PREVIEW_TOKENS, USER_PREVIEW_TOKENS = 2_000, 4_000
# Previews stay until their rounds fold, so at least this many must fit under the trigger.
_PREVIEWS_IN_ROOM = 10
# Parallel calls can flood a request with results that each pass. Together they may take as much as this many.
_RESULTS_IN_ROUND = 3
# Below this many tokens, the note that explains a preview would eat what the preview saves.
_WORTH_SHORTENING = 150
_FRONT_TOKENS = 300  # About what the notice and the headings of a front take.
# However much the user's words and the pins take, this share of the room is left for what is new.
_LEAST_SHARE = 0.3
# The share of that room which parallel results leave to earlier work. The record gets about half of it.
_RECORD_SHARE = 0.5

_Sized = tuple[PartRef, float]  # A part, and the tokens that its preview may take.


def offload(draft: Draft, after: int) -> Draft:
    """Give previews to the oversized parts of the entries newer than the one numbered `after`."""
    limits = draft.limits
    settings = (limits.policy.offload_results_over, limits.policy.offload_user_over)
    least = min([limits.room * _LEAST_SHARE, *(over / limits.scale for over in settings if over is not None)])
    if sum(entry.tokens for entry in draft.since(after)) <= least:  # Most steps end here.
        return draft
    return draft.edited(
        {
            part_ref.key: shortened(draft, part_ref, size, "preview")
            for part_ref, size in (*_large_work(draft, after), *_large_messages(draft, after))
            if part_ref.part.paths and part_ref.part.tokens > _WORTH_SHORTENING
        }
    )


def _large_work(draft: Draft, after: int) -> Iterator[_Sized]:
    """The new calls and results that are too large."""
    limits = draft.limits
    if (over := limits.policy.offload_results_over) is None:
        return
    room = _most_room(draft, after)
    cap = room if _only_if_it_cannot_fit(draft, "offload_results_over") else min(room, over / limits.scale)
    size = min(PREVIEW_TOKENS, cap / 2, working_room(draft) / _PREVIEWS_IN_ROOM)
    by_round: dict[int, list[PartRef]] = {}
    for exchange in draft.rounds.exchanges:
        call, result = exchange.call, exchange.result
        if exchange.last.entry.number <= after:
            continue
        if call and call.entry.number > after and call.part.tokens > max(cap, limits.room * _MESSAGE_SHARE):
            yield call, size
        # A preview of a page that the model asked to read back would send it in circles.
        is_exempt = limits.recall.reads_back(exchange) or exchange.name in limits.policy.exempt_tools
        if result and not is_exempt and not exchange.by_program:
            by_round.setdefault(exchange.round, []).append(result)
    # What stands beside a result is tool output too. The model's own turn is signed, so it waits for a compaction.
    blocks = (
        part_ref for entry in draft.since(after) if entry.role == "tool" for part_ref in entry.part_refs("opaque")
    )
    yield from ((part_ref, size) for part_ref in blocks if part_ref.part.tokens > cap)
    for results in by_round.values():
        # Many results at once must not wipe out the record of earlier work, unless that would save them all from loss.
        is_saved = cap == room and not limits.recall.available and sum(each.part.tokens for each in results) <= room
        for_record = 0 if len(results) == 1 or is_saved else _for_record(draft, room)
        yield from _over_budget(results, cap, min(_RESULTS_IN_ROUND * cap, room - for_record), size)


def _large_messages(draft: Draft, after: int) -> Iterator[_Sized]:
    """The new texts from the user that are too large."""
    limits = draft.limits
    if (over := limits.policy.offload_user_over) is None:
        return
    cap = min(over / limits.scale, limits.room * _MESSAGE_SHARE)
    size = min(USER_PREVIEW_TOKENS, cap / 2)
    if _only_if_it_cannot_fit(draft, "offload_user_over"):
        cap = max(cap, _most_room(draft, after))
    texts = (part_ref for entry in draft.since(after) if entry.from_user for part_ref in entry.part_refs("text"))
    yield from ((part_ref, size) for part_ref in texts if part_ref.part.tokens > cap)


def _only_if_it_cannot_fit(draft: Draft, field: str) -> bool:
    """What a preview leaves out is lost to a model that cannot read it back, so the default limits do not apply."""
    limits = draft.limits
    return not limits.recall.available and getattr(limits.policy, field) == Policy.model_fields[field].default


def _most_room(draft: Draft, after: int) -> float:
    """The tokens that a compaction could free for what is new, without giving up the user's words or the pins."""
    limits, start = draft.limits, newest_start(draft)
    turn = sum(entry.tokens for entry in draft.entries[start:] if entry.role == "model")
    earlier = (entry for at, entry in enumerate(draft.entries) if at < start or entry.number <= after)
    words = sum(entry.tokens for entry in earlier if entry.role == "user")
    words += sum(section.tokens for section in draft.view.front if section.kind == "charter")
    kept = min(words, limits.charter_capacity) + limits.count(pinned_text(draft.pinned)) + turn + _FRONT_TOKENS
    return max(limits.budget * SAFE - draft.fixed - kept, limits.room * _LEAST_SHARE)


def _for_record(draft: Draft, room: float) -> float:
    earlier = sum(draft.weights[: newest_start(draft)]) + sum(section.tokens for section in draft.view.front)
    return min(earlier, room * _RECORD_SHARE)


def _over_budget(results: Sequence[PartRef], cap: float, round_cap: float, size: float) -> list[_Sized]:
    """The results over `cap`, and then the largest others until the round is within `round_cap`."""
    size = min(size, round_cap / len(results))
    total = float(sum(part_ref.part.tokens for part_ref in results))
    chosen = []
    for part_ref in sorted(results, key=lambda part_ref: -part_ref.part.tokens):
        if part_ref.part.tokens > cap or (total > round_cap and part_ref.part.tokens > size):
            chosen.append((part_ref, size))
            total -= part_ref.part.tokens - size
    return chosen
