"""Places our own text so that the turns of a history stay as the caller had them.

Many servers put a request through the model's chat template. Some templates refuse two messages from the user in a
row, or one straight after a tool's result. Others take such a message for a new turn, and drop the reasoning that
came before it. So our text joins the message or the result beside it, instead of being a message of its own.

A format opts in by implementing `Wire.speaker` and `Wire.with_text`.
"""

import re
from collections.abc import Sequence

from backscroll.core.layout import Inserted, Kept, MissingResult
from backscroll.wire.base import Rendered, Wire

# What we say for the user where a history must open with them, and for the model between two of their turns.
OPENER, BRIDGE = "(continue)", "(continuing)"
# Claude's API merges neighbouring messages itself, and caches only up to marked blocks, which joining would blur.
_MERGES_ITSELF = re.compile(r"claude", re.IGNORECASE)
# OpenAI's hosted models take a user's message after a result, and there a pin keeps the authority of the user's role.
_TAKES_USER_AFTER_RESULT = re.compile(r"(?:^|[/:])(?:gpt-\d|o\d)")


def keep_turns(
    wire: Wire, rendered: Sequence[Rendered], model: str, rendering: int, *, after_user: bool
) -> list[Rendered]:
    """The items with our text joined to its neighbours. `after_user` says that a user's message stands before them.

    Each choice depends only on the items up to the next message, so a longer history renders the same start.
    """
    own = [index for index, each in enumerate(rendered) if not isinstance(each.slot, Kept)]
    if not own or _MERGES_ITSELF.search(model):
        return list(rendered)
    may_follow_result = bool(_TAKES_USER_AFTER_RESULT.search(model))
    placed: list[Rendered] = []
    if after_user and isinstance(rendered[0].slot, Inserted):
        placed += _bridge(wire)  # That message is sent as the caller's own, so nothing can join it.
    has_reasoned = False
    for index, each in enumerate(rendered):
        speaker, before = wire.speaker(each.item), wire.speaker(placed[-1].item) if placed else None
        if index > own[-1] + 1 and before != "system":
            return [*placed, *rendered[index:]]  # Nothing of ours is left to join.
        if isinstance(each.slot, Inserted):
            is_safe_apart = may_follow_result and not has_reasoned
            if each.slot.kind == "record" and before == "user" and isinstance(placed[-1].slot, Inserted):
                # The record quotes tools, so it stays out of the message that holds the user's instructions.
                placed += [] if may_follow_result else _bridge(wire)
            elif speaker == "user" and (before == "user" or (before == "tool" and not is_safe_apart)):
                each = _joined(wire, placed.pop(), each)
        elif speaker == "user":
            has_reasoned = False
            if (ours := _own_message_at_end(wire, placed)) is not None:
                each = _joined(wire, each, placed.pop(ours), first=True)
            elif placed and isinstance(placed[-1].slot, MissingResult) and not may_follow_result:
                placed += _bridge(wire)  # The user interrupted a call, and our result for it now precedes them.
        elif isinstance(each.slot, Kept):
            has_reasoned |= any(part.kind == "reasoning" and part.since <= rendering for part in each.slot.entry.parts)
        placed.append(each)
    return placed


def place_system(wire: Wire, rendered: Sequence[Rendered]) -> list[Rendered]:
    """Claude wants a system message to be last or to stand right before its turn, also when its round has folded."""
    placed: list[Rendered] = []
    waiting: list[Rendered] = []
    for each in rendered:
        if each.item.get("role") == "system" and isinstance(each.slot, Kept) and each.slot.standing:
            waiting.append(each)
            continue
        if each.item.get("role") == wire.model_role:
            placed += waiting
            waiting = []
        placed.append(each)
    return placed + waiting


def _own_message_at_end(wire: Wire, placed: Sequence[Rendered]) -> int | None:
    """The index of a message that is wholly ours and that only system messages follow."""
    for index in reversed(range(len(placed))):
        if (speaker := wire.speaker(placed[index].item)) != "system":
            return index if speaker == "user" and isinstance(placed[index].slot, Inserted) else None
    return None


def _joined(wire: Wire, host: Rendered, ours: Rendered, *, first: bool = False) -> Rendered:
    pieces = (*ours.apart, *host.apart) if first else (*host.apart, *ours.apart)
    return Rendered(wire.with_text(host.item, ours.item, first=first), host.slot, pieces)


def _bridge(wire: Wire) -> list[Rendered]:
    """A few words in the model's role, between two items that may not be neighbours."""
    return [] if wire.merges_neighbours else [Rendered(wire.model_message(BRIDGE), Inserted("note", BRIDGE))]
