"""Keeps a request within its byte and image limits, which few tokens can break."""

from backscroll.core.draft import Draft
from backscroll.core.marks import newest_start
from backscroll.core.stubs import media_stub


def evict_media(draft: Draft) -> Draft:
    """Evict the oldest down to half the limit, so that the next image does not break the cache again."""
    if not draft.too_bulky:
        return draft
    frame, size, images = draft.frame, draft.size, len(draft.media)
    newest = draft.entries[newest_start(draft)].number
    edits = {}
    for spot in draft.media:
        share = 1.0 if spot.entry.number >= newest else 0.5
        if size <= frame.max_bytes * share and images <= frame.max_images * share:
            break
        if spot.part.paths:
            edits[spot.key] = edit = media_stub(draft, spot)
            size, images = size - spot.part.size + len(edit.text), images - 1
    return draft.edited(edits)
