"""Rung 4: when folding is not enough, the newest rounds themselves are shortened."""

from backscroll.core.draft import Draft
from backscroll.core.entries import Spot
from backscroll.core.stubs import media_stub, shortened


def squeeze_work(draft: Draft, target: float) -> Draft:
    """Shorten results, arguments and the model's own text, then drop media."""
    spots = [
        spot
        for entry in draft.entries
        for spot in entry.spots("result", "call", "reasoning", "opaque", "text")
        if spot.part.kind != "text" or entry.role == "model"
    ]
    draft = _level(draft, spots, target)
    excess, edits = draft.tokens - target, {}
    for spot in draft.media:
        if excess > 0 and spot.part.paths:
            edits[spot.key] = edit = media_stub(draft, spot)
            excess -= spot.part.tokens - edit.tokens
    return draft.edited(edits)


def squeeze_words(draft: Draft, target: float) -> Draft:
    """The last resort: shorten the user's messages in view."""
    return _level(draft, [spot for entry in draft.entries if entry.from_user for spot in entry.spots("text")], target)


def _level(draft: Draft, spots: list[Spot], target: float) -> Draft:
    """Cut the largest down to one level, the highest that reaches the target."""
    excess = draft.tokens - target
    spots = sorted((spot for spot in spots if spot.part.paths), key=lambda spot: -draft.tokens_of(spot))
    if excess <= 0 or not spots:
        return draft
    sizes = [draft.tokens_of(spot) for spot in spots]
    total, level = 0, 0.0
    for taken, (size, following) in enumerate(zip(sizes, [*sizes[1:], 0], strict=True), 1):
        total += size
        level = (total - excess) / taken
        if level >= following:
            break
    edits = {}
    for spot, size in zip(spots, sizes, strict=True):
        if size > level and (edit := shortened(draft, spot, level, "squeeze")).tokens < size:
            edits[spot.key] = edit
    return draft.edited(edits)
