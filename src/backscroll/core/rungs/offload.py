"""Rung 1: what is too large becomes a preview before it is first sent, so no cache is broken."""

from collections.abc import Sequence

from backscroll.core.draft import Draft
from backscroll.core.entries import Spot
from backscroll.core.marks import working_room
from backscroll.core.previews import is_code
from backscroll.core.recall import OWN_TOOLS
from backscroll.core.rounds import Exchange
from backscroll.core.stubs import shortened

# Shares of the room, for windows too small for the policy's limits.
RESULT_SHARE, ROUND_SHARE, USER_SHARE = 0.3, 0.45, 0.5
PREVIEW_TOKENS, USER_PREVIEW_TOKENS = 2_000, 4_000
_BARELY_OVER, _CODE_SHARE = 1.2, 0.9
_WORTH_SHORTENING = 150


def offload(draft: Draft, after: int) -> Draft:
    """Offload among the entries newer than `after`."""
    frame, room = draft.frame, draft.frame.room
    settings = (frame.policy.offload_results_over, frame.policy.offload_user_over)
    least = min([room * RESULT_SHARE, *(over / frame.scale for over in settings if over is not None)])
    if sum(entry.tokens for entry in draft.since(after)) <= least:
        return draft
    limits: list[tuple[Spot, float]] = []
    if (over := frame.policy.offload_results_over) is not None:
        cap = min(over / frame.scale, room * RESULT_SHARE)
        size = min(PREVIEW_TOKENS, cap / 2, working_room(draft) / 10)
        by_round: dict[int, list[Spot]] = {}
        for exchange in draft.rounds.exchanges:
            spot = exchange.result or exchange.call
            if spot and spot.entry.number <= after:
                continue
            call = exchange.call
            if call and call.entry.number > after and call.part.tokens > max(cap, room * ROUND_SHARE):
                limits.append((call, size))
            if exchange.result and exchange.result.entry.number > after and not is_exempt(draft, exchange):
                by_round.setdefault(exchange.round, []).append(exchange.result)
        for results in by_round.values():
            round_cap = min(3 * cap, room * ROUND_SHARE)
            for spot, tokens in _over_budget(results, cap, round_cap, size):
                limits.append((spot, _preview_size(draft, spot, tokens, min(cap, round_cap / len(results)))))
    if (over := frame.policy.offload_user_over) is not None:
        cap = min(over / frame.scale, room * USER_SHARE)
        said = (entry for entry in draft.since(after) if entry.from_user)
        size = min(USER_PREVIEW_TOKENS, cap / 2)
        limits += [(spot, size) for entry in said for spot in entry.spots("text") if spot.part.tokens > cap]
    worthwhile = [(spot, size) for spot, size in limits if spot.part.paths and spot.part.tokens > _WORTH_SHORTENING]
    return draft.edited({spot.key: shortened(draft, spot, size, "preview") for spot, size in worthwhile})


def is_exempt(draft: Draft, exchange: Exchange) -> bool:
    """Offloading a page that the model asked to read back would send it in circles."""
    folder = draft.frame.recall.folder
    reads_back = exchange.name.endswith(OWN_TOOLS) or bool(folder and folder in exchange.input)
    return reads_back or exchange.name in draft.frame.policy.exempt_tools


def _preview_size(draft: Draft, spot: Spot, usual: float, most: float) -> float:
    """An agent reads source code in order to edit it, so code that is barely over the cap is mostly kept."""
    is_barely_over = spot.part.tokens < _BARELY_OVER * most
    return max(usual, most * _CODE_SHARE) if is_barely_over and is_code(spot.part.text) else usual


def _over_budget(results: Sequence[Spot], cap: float, round_cap: float, size: float) -> list[tuple[Spot, float]]:
    """The results over the cap, then the largest others until the round is within its own."""
    size = min(size, round_cap / len(results))
    total = float(sum(spot.part.tokens for spot in results))
    chosen = []
    for spot in sorted(results, key=lambda spot: -spot.part.tokens):
        if spot.part.tokens > cap or (total > round_cap and spot.part.tokens > size):
            chosen.append((spot, size))
            total -= spot.part.tokens - size
    return chosen
