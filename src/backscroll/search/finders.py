"""Finds a literal text or a regular expression in a text."""

import json
from collections.abc import Callable, Iterator

from backscroll import jsonio
from backscroll.core.spelling import fold, folded, unescaped
from backscroll.errors import InvalidRequestError

Finder = Callable[[str], Iterator[tuple[int, int]]]  # Gives the start and end of each match.
# At worst, RE2 takes a step for each character and each instruction of the pattern. This many take about a second.
_STEPS = 200_000_000


def literal(query: str) -> Finder:
    """Case, accents and the Unicode form make no difference. Nor do escapes, in the query or in the text."""
    escaped = json.dumps(query, ensure_ascii=False)[1:-1]
    spellings = [query, unescaped(f'"{query}').text[1:], escaped, escaped.replace("/", "\\/")]
    needles = list(filter(None, dict.fromkeys(map(fold, spellings))))

    def find(text: str) -> Iterator[tuple[int, int]]:
        plain, end = folded(text), 0
        needle = next((each for each in needles if each in plain.text), None)
        while needle and (start := plain.text.find(needle, end)) >= 0:
            end = start + len(needle)
            yield plain.origin(start), plain.origin(end)

    return find


def regex(query: str, is_late: Callable[[], bool] = lambda: False) -> Finder:
    """RE2 cannot be interrupted. So a text too long for its pattern is searched in windows that overlap by half."""
    import re2  # Linear time, whatever pattern a model writes.

    options = re2.Options()
    options.log_errors = False
    try:
        pattern = re2.compile("(?m)" + jsonio.encodable(query), options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
        raise InvalidRequestError(f"query is not a valid RE2 pattern: {cause}".replace("(?m)", "", 1)) from None
    width = _STEPS // pattern.programsize

    def find(text: str) -> Iterator[tuple[int, int]]:
        at = 0
        while at < len(text) and not is_late():
            first = max(0, at - 1)  # The character before tells whether a line or a word starts here.
            until = at + width // 2 if at + width < len(text) else len(text) + 1
            for match in pattern.finditer(jsonio.encodable(text[first : at + width]), at - first):
                if first + match.start() >= until or is_late():
                    break
                yield first + match.start(), (at := first + match.end())
            at = max(at, until)

    return find
