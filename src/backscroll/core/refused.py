"""A provider's refusal of the last try at a step, and the attachments that have to go because of it."""

from typing import Literal, NamedTuple

from backscroll.core.draft import Draft
from backscroll.core.entries import PartRef
from backscroll.core.stubs import media_stub

# "images" means that there were too many attachments, and "media" that one of them would not do. With
# "unknown" the provider's words do not tell, so a trial finds out.
Cause = Literal["tokens", "bytes", "images", "media", "thinking", "unknown"]
Fault = Literal["pixels", "bytes", "pages", "unreadable"]

# A request that was refused as too large is retried with at most this share of its size.
SHRINK = 0.85


class Refused(NamedTuple):
    """The provider refused the last try at this step."""

    cause: Cause
    counted: int  # The size of the refused request, in the counter's tokens.
    blamed: frozenset[tuple[int, int]] = frozenset()  # The attachments to leave out, by `PartRef.key`.
    accepted: float = 0  # The largest request that the provider has taken, in the counter's tokens.


def suspects(media: list[PartRef], fault: Fault | None, limit: int | None, tries: int) -> list[PartRef]:
    """The attachments that a refusal most likely means. `tries` is how many guesses have been wrong already."""
    kind = {"pixels": "image", "pages": "file"}.get(fault or "")
    media = [each for each in media if kind in (None, each.part.name)]

    def measure(part_ref: PartRef) -> int:
        return part_ref.part.size if fault == "bytes" else part_ref.part.extent

    if limit and (over := [each for each in media if measure(each) > limit]):
        return over
    if fault == "unreadable":  # An image whose header we could not read either, or else the newest.
        ranked = sorted(media, key=lambda each: (not each.part.extent, each.key), reverse=True)
    elif fault == "pages" and limit and sum(map(measure, media)) > limit:  # The limit is on all of them together.
        return [each for at, each in enumerate(media) if sum(map(measure, media[at:])) > limit]
    else:  # What we could not measure may be of any size.
        ranked = sorted(media, key=lambda each: (bool(measure(each)), -measure(each)))
    # Retries are few, so each wrong guess widens the next, and the last takes all.
    return ranked[: (1, 2, max(4, len(ranked) // 2))[tries]] if tries < 3 else ranked


def without_blamed(draft: Draft, refused: Refused) -> Draft:
    """The draft with stubs for the attachments that the provider would not take."""
    blamed = (each for each in draft.media if each.key in refused.blamed and each.part.paths)
    return draft.edited({each.key: media_stub(draft, each) for each in blamed})
