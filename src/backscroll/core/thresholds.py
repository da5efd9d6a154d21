"""When a draft is due for a compaction, how far it should come down, and where its newest rounds start."""

from backscroll.core import amounts
from backscroll.core.draft import SAFE, Draft
from backscroll.core.policy import Policy

# A large system prompt must not eat a trigger that was set with a small one in mind. The trigger rises so that the
# history keeps this share of it.
_LEAST_ROOM = 0.4
# A compaction that could not get far below the trigger must not repeat at every step. The request must first grow by
# this share of the trigger.
_LEAST_GROWTH = 0.15
# Counts are estimates, so the trigger keeps this far below the size at which a model's price rises.
_UNDER_PRICE_STEP = 0.9
# The story takes at most this many tokens. In a large window the rest goes to whole rounds, which take no choosing.
MOST_STORY = 12_000
_DEFAULT_TRIGGER = amounts.any_of(Policy.model_fields["trigger"].default)


def below_price_step(policy: Policy, price_step: int | None) -> Policy:
    """The policy with its trigger held below the model's first price step, unless the trigger is the caller's own."""
    if price_step is None or policy.trigger != _DEFAULT_TRIGGER:
        return policy
    capped = (*amounts.any_of(policy.trigger), *amounts.any_of(int(price_step * _UNDER_PRICE_STEP)))
    return policy.model_copy(update={"trigger": capped})


def trigger_level(draft: Draft) -> float:
    """The tokens at which a compaction is due."""
    limits = draft.limits
    level = amounts.token_level(limits.policy.trigger, limits.budget * limits.scale) / limits.scale
    ceiling = max(limits.budget * SAFE, (limits.fixed + limits.budget) / 2)
    return min(ceiling, max(level, limits.fixed + level * _LEAST_ROOM))


def working_room(draft: Draft) -> float:
    """The tokens that the history may take before a compaction is due."""
    return max(0.0, trigger_level(draft) - draft.limits.fixed)


def low_level(draft: Draft) -> float:
    """The low mark: the tokens that a compaction should bring the request down to."""
    return draft.fixed + max(0.0, trigger_level(draft) - draft.fixed) * draft.limits.policy.low_mark


def over_trigger(draft: Draft) -> bool:
    """Whether a compaction is due."""
    level = trigger_level(draft)
    if draft.too_bulky or draft.tokens > max(level, draft.limits.budget * SAFE):
        return True
    if over_count(draft):
        return len(draft.rounds.starts) > 2
    grown = draft.tokens >= draft.view.settled + level * _LEAST_GROWTH or draft.view.settled > draft.tokens
    return draft.tokens >= level and grown and reaches(draft, draft.limits.policy.trigger)


def near_trigger(draft: Draft) -> bool:
    """Whether a compaction is worth having early: the request has grown over half of the way to the trigger."""
    start, level = max(low_level(draft), draft.view.settled), trigger_level(draft)
    is_near = draft.tokens >= max((start + level) / 2, start + level * _LEAST_GROWTH)
    return is_near and draft.limits.policy.compact_when_idle


def over_count(draft: Draft) -> bool:
    """Whether a trigger in messages or rounds alone is reached, which stubs cannot undo."""
    counts = [each for each in amounts.any_of(draft.limits.policy.trigger) if each.keys() <= {"messages", "rounds"}]
    return bool(counts) and reaches(draft, counts)


def reaches(draft: Draft, amount: amounts.Amount) -> bool:
    """Whether the draft is at least as large as an amount from the policy."""
    limits = draft.limits
    return amounts.reached(
        amount,
        tokens=draft.tokens * limits.scale,
        budget=limits.budget * limits.scale,
        messages=len(draft.entries),
        rounds=len(draft.rounds.starts),
    )


def newest_start(draft: Draft) -> int:
    """The index at which the model's last turn starts. The model has not yet seen what came after that turn."""
    starts = draft.rounds.starts or [0]
    return next((start for start in starts[:-4:-1] if draft.entries[start].role == "model"), starts[-1])


def tail_start(draft: Draft, amount: amounts.Amount | None, most: float) -> int:
    """The index from which the newest whole rounds add up to `amount`, or to as much as fits in `most` tokens.

    The model's last turn and what follows it are always included.
    """
    limits, newest = draft.limits, newest_start(draft)
    start, tokens = len(draft.entries), 0
    for rounds, candidate in enumerate(reversed(draft.rounds.starts), 1):
        tokens += sum(draft.weights[candidate:start])
        if tokens > most and candidate < newest:
            break
        start = candidate
        messages = len(draft.entries) - start
        scaled = {"tokens": tokens * limits.scale, "budget": limits.budget * limits.scale}
        if amount and start <= newest and amounts.reached(amount, messages=messages, rounds=rounds, **scaled):
            break
    return start
