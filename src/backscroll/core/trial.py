"""The compaction that finds out whether a refusal in unknown words was about size.

The refusal may be about anything, so a trial touches nothing that the model has yet to answer. If the fault is there,
the trial is refused too, and the user hears of it.
"""

from backscroll.core import plan
from backscroll.core.compaction import Compaction
from backscroll.core.draft import Draft, OlderHistory
from backscroll.core.refused import SHRINK
from backscroll.core.rungs.squeeze import squeeze
from backscroll.errors import CannotFitError

# No server has a window so small that older rounds of this many tokens could be the reason for a refusal.
_LEAST_OLDER_TOKENS = 1_000
# The room for what is older, where no accepted request shows that there is more.
_SAFE_TOKENS = 2_000


def is_worth_trying(draft: Draft) -> bool:
    return _older_tokens(draft) >= _LEAST_OLDER_TOKENS


def trial(draft: Draft, older: OlderHistory, accepted: float) -> Compaction:
    """Fold older rounds until the draft is under `accepted`, the tokens of the largest request that was taken.

    It raises `CannotFitError` if the result would be hardly smaller, or would lack anything new.
    """
    newest = draft.entries[_newest_start(draft)].number
    ceiling = max(accepted, draft.tokens - _older_tokens(draft) + _SAFE_TOKENS)
    result = plan.compact(draft, older, "overflow", ceiling, [rung for rung in plan.LADDER if rung is not squeeze])
    after = result.draft
    changed = (number for (number, at), edit in after.view.edits.items() if draft.view.edits.get((number, at)) != edit)
    is_smaller = after.tokens <= max(accepted, draft.tokens * SHRINK) or after.size <= draft.size * SHRINK
    if not is_smaller or max(after.view.folded, *changed, 0) >= newest:
        raise CannotFitError("the request cannot be made smaller with its newest round whole")
    return result


def _newest_start(draft: Draft) -> int:
    """The index of the model's last turn, or 0 if it has had none."""
    return next((start for start in reversed(draft.rounds.starts) if draft.entries[start].role == "model"), 0)


def _older_tokens(draft: Draft) -> int:
    return sum(draft.weights[: _newest_start(draft)]) + sum(section.tokens for section in draft.view.front)
