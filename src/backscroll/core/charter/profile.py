"""An owner's profile as the model sees it, and the check that a quotation is the user's own words."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from backscroll.core.charter.quotes import is_wrapped_by_program
from backscroll.core.charter.voices import own_words
from backscroll.core.entries import Entry
from backscroll.core.text import inert
from backscroll.core.view import Pinned

_APOSTROPHES = "'’‘ʼ"
# A model adds these around a quotation, or ends it with a full stop where the user went on.
_EDGES = ' \n"“”„«»「」.,;:!。，！'


class Line(NamedTuple):
    """One line of a profile, as `Pinned.profile` stores it."""

    topic: str
    quote: str
    ref: str  # With its conversation, by which erasing a message finds this copy.
    day: str

    def __str__(self) -> str:
        return inert(f"- {self.topic} ({self.day}, {self.ref}): {' '.join(self.quote.split())}")


def lines_of(pinned: Pinned) -> list[Line]:
    return [Line(*each) for each in pinned.profile]


def with_profile(pinned: Pinned, lines: Sequence[Line]) -> Pinned:
    """The same object if the profile has not changed."""
    return pinned if lines_of(pinned) == list(lines) else replace(pinned, profile=tuple(lines))


def find_quote(quote: str, newest_first: Iterable[Entry], opening: Entry) -> tuple[Entry, str] | None:
    """The newest message in which the user said this, and the words as they wrote them.

    Case, spacing and the style of apostrophes may differ, but no word may. `opening` is the user's first message.
    """
    if not any(map(str.isalnum, quote)):
        return None
    patterns = [re.compile("".join(_loosely(each)), re.IGNORECASE) for each in (quote.strip(), quote.strip(_EDGES))]
    first = own_words(opening)
    for entry in newest_first:
        words = own_words(entry)
        found = next(filter(None, (pattern.search(words) for pattern in patterns)), None)
        if found and not is_wrapped_by_program(words, first):
            return entry, found[0]
    return None


def _loosely(quote: str) -> Iterator[str]:
    # "Safe" must not be cut out of "unsafe". Scripts without spaces have no such edges.
    yield r"(?<![a-z0-9])" if quote[0].isascii() and quote[0].isalnum() else ""
    for each in " ".join(quote.split()):
        yield r"\s+" if each == " " else f"[{_APOSTROPHES}]" if each in _APOSTROPHES else re.escape(each)
    yield r"(?![a-z0-9])" if quote[-1].isascii() and quote[-1].isalnum() else ""
