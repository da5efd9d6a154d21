"""Tells what a user wrote from the *envelope* that a chat gateway puts around each message, such as a routing header.

No format is known here. An envelope is what a message has in common with the user's other messages, at its ends.
"""

import re
from collections import Counter
from collections.abc import Iterable

from backscroll.core.text import NO_DIGITS

# A label in brackets, a field of a JSON object, a "label:", or other text up to the end of its line.
_SEGMENT = re.compile(r'\[[^][\n]{1,200}\]|"[^"\n]{1,40}":.*|[^\s:][^\n:]{0,59}:(?=\s)|[^\s[][^\n[]*|\[')
_AT_LEAST = 2  # Other messages that must have a segment.
_REACH = 2_000  # Characters at each end of a message in which its envelope is looked for.


def may_have_envelope(text: str) -> bool:
    return len(_segments(text)) > 1


class Envelope:
    def __init__(self, messages: Iterable[str] = ()) -> None:
        """`messages` are a few others of the same user."""
        self._counts = Counter(shape for text in messages for shape in {_shape(each[0]) for each in _segments(text)})

    def stripped(self, text: str) -> str:
        if not self._counts or not (segments := _segments(text)):
            return text
        # A user may repeat themselves too. Then their words are the least repeated, or else the last.
        counts = [self._counts[_shape(each[0])] for each in segments]
        if not (own := [each for each, count in zip(segments, counts, strict=True) if count < _AT_LEAST]):
            return segments[min(reversed(range(len(counts))), key=counts.__getitem__)][0].strip()
        return text[own[0].start() : own[-1].end()].strip()


def _segments(text: str) -> list[re.Match[str]]:
    if len(text) <= 2 * _REACH:
        return list(_SEGMENT.finditer(text))
    return [*_SEGMENT.finditer(text, 0, _REACH), *_SEGMENT.finditer(text, len(text) - _REACH)]


def _shape(segment: str) -> str:
    """Without the values that change from message to message."""
    return "[]" if segment.startswith("[") else segment.partition('":')[0].translate(NO_DIGITS).strip()
