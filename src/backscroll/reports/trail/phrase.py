"""The text that a person asks about, in whichever way a request may spell it."""

import json
import re
from collections.abc import Iterator

from backscroll.errors import InvalidRequestError
from backscroll.search.prefilter import for_literal, may_match

_MOST_CHARS, _CONTEXT = 2_000, 100
# Quoting indents, marks and joins lines, and JSON escapes their ends.
_SPACE = r"(?:\n>(?= )|\s|\\[nrt]){1,400}"
_JSON_TOKEN = re.compile(r"[][{}:,]|[^][{}:,\s]+")
# Go's encoder, and so many a command's output, escapes these too.
_HTML_ESCAPES = {ord(each): f"\\u{ord(each):04x}" for each in "<>&"}


class Phrase:
    """Case, the kind of white space and JSON's escapes make no difference."""

    def __init__(self, text: str) -> None:
        if not text.strip() or len(text) > _MOST_CHARS:
            raise InvalidRequestError(f"the text to find must have between 1 and {_MOST_CHARS:,} characters")
        readings = dict.fromkeys((text, _unescaped(text)))
        self._pattern = re.compile("|".join(map(_pattern_for, readings)), re.IGNORECASE)
        self._sieve = [words for each in readings for words in for_literal(max(each.split(), key=len))]

    def matches(self, text: str) -> Iterator[re.Match[str]]:
        return self._pattern.finditer(text)

    def is_in(self, text: str) -> bool:
        return self._pattern.search(text) is not None

    def may_be_in(self, stored: bytes) -> bool:
        """A quick look at an entry as it is stored, which saves parsing most of them."""
        return may_match(stored, self._sieve)


def around(text: str, start: int, end: int) -> str:
    """A match with some of its line on either side."""
    end = min(end, start + _MOST_CHARS)
    before, after = text[max(0, start - _CONTEXT) : start], text[end : end + _CONTEXT]
    return before.rpartition("\n")[2] + text[start:end] + after.partition("\n")[0]


def _unescaped(text: str) -> str:
    """The text may have been copied from inside a JSON string, such as one in the exact request."""
    try:
        plain: str = json.loads(f'"{text}"')
    except ValueError:
        return text
    return text if plain[0].isspace() else plain  # Or else a path such as \temp would be found in "employee".


def _pattern_for(text: str) -> str:
    if '":' in text:  # Each writer of JSON puts its own spaces around the punctuation, or none.
        return f"(?:{_SPACE})?".join(map(_any_spelling, _JSON_TOKEN.findall(text)))
    return _SPACE.join(map(_any_spelling, text.split()))


def _any_spelling(word: str) -> str:
    """A quote may be JSON's own while the letters beside it are escaped, so it is spelled apart from them."""
    return "".join(map(_spellings, re.findall(r'"|[^"]+', word)))


def _spellings(word: str) -> str:
    escaped = [json.dumps(word, ensure_ascii=ascii_only)[1:-1] for ascii_only in (False, True)]
    spellings = dict.fromkeys((word, *escaped, escaped[1].replace("/", "\\/"), escaped[0].translate(_HTML_ESCAPES)))
    return f"(?:{'|'.join(map(re.escape, spellings))})"
