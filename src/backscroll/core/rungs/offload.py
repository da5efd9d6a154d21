"""The offload rung (`layer0`): a part that is too large becomes a preview before it is first sent.

It runs at every step, outside any compaction. It touches only what is new, so it breaks no cache.
"""

from collections.abc import Iterator, Sequence

from backscroll.core.draft import Draft
from backscroll.core.entries import PartRef
from backscroll.core.previews.code import is_code
from backscroll.core.rounds import Exchange
from backscroll.core.stubs import shortened
from backscroll.core.thresholds import working_room

# In a window too small for the policy's limits, these shares of the room are the most that one result, the results of
# one round, and one message from the user may take.
RESULT_SHARE, ROUND_SHARE, USER_SHARE = 0.3, 0.45, 0.5
PREVIEW_TOKENS, USER_PREVIEW_TOKENS = 2_000, 4_000
# Previews stay until their rounds fold, so at least this many must fit under the trigger.
_PREVIEWS_IN_ROOM = 10
# Parallel calls can flood a request with results that each pass. Together they may take as much as this many.
_RESULTS_IN_ROUND = 3
# Source code under the first multiple of its limit gets a preview of the second.
_BARELY_OVER, _CODE_SHARE = 1.2, 0.9
# Below this many tokens, the note that explains a preview would eat what the preview saves.
_WORTH_SHORTENING = 150

_Sized = tuple[PartRef, float]  # A part, and the tokens that its preview may take.


def offload(draft: Draft, after: int) -> Draft:
    """Give previews to the oversized parts of the entries newer than the one numbered `after`."""
    limits = draft.limits
    settings = (limits.policy.offload_results_over, limits.policy.offload_user_over)
    least = min([limits.room * RESULT_SHARE, *(over / limits.scale for over in settings if over is not None)])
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
    if limits.policy.offload_results_over is None:
        return
    cap = min(limits.policy.offload_results_over / limits.scale, limits.room * RESULT_SHARE)
    size = min(PREVIEW_TOKENS, cap / 2, working_room(draft) / _PREVIEWS_IN_ROOM)
    by_round: dict[int, list[PartRef]] = {}
    for exchange in draft.rounds.exchanges:
        call, result = exchange.call, exchange.result
        if exchange.last.entry.number <= after:
            continue
        if call and call.entry.number > after and call.part.tokens > max(cap, limits.room * ROUND_SHARE):
            yield call, size
        if result and not is_exempt(draft, exchange) and not exchange.by_program:
            by_round.setdefault(exchange.round, []).append(result)
    # What stands beside a result is tool output too. The model's own turn is signed, so it waits for a compaction.
    blocks = (
        part_ref for entry in draft.since(after) if entry.role == "tool" for part_ref in entry.part_refs("opaque")
    )
    yield from ((part_ref, size) for part_ref in blocks if part_ref.part.tokens > cap)
    round_cap = min(_RESULTS_IN_ROUND * cap, limits.room * ROUND_SHARE)
    for results in by_round.values():
        for part_ref, tokens in _over_budget(results, cap, round_cap, size):
            yield part_ref, _preview_size(part_ref, tokens, min(cap, round_cap / len(results)))


def _large_messages(draft: Draft, after: int) -> Iterator[_Sized]:
    """The new texts from the user that are too large."""
    limits = draft.limits
    if limits.policy.offload_user_over is None:
        return
    cap = min(limits.policy.offload_user_over / limits.scale, limits.room * USER_SHARE)
    texts = (part_ref for entry in draft.since(after) if entry.from_user for part_ref in entry.part_refs("text"))
    yield from ((part_ref, min(USER_PREVIEW_TOKENS, cap / 2)) for part_ref in texts if part_ref.part.tokens > cap)


def is_exempt(draft: Draft, exchange: Exchange) -> bool:
    """Offloading a page that the model asked to read back would send it in circles."""
    return draft.limits.recall.reads_back(exchange) or exchange.name in draft.limits.policy.exempt_tools


def _preview_size(part_ref: PartRef, usual: float, most: float) -> float:
    """An agent reads source code in order to edit it, so code that is barely over the cap is mostly kept."""
    is_barely_over = part_ref.part.tokens < _BARELY_OVER * most
    return max(usual, most * _CODE_SHARE) if is_barely_over and is_code(part_ref.part.text) else usual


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
