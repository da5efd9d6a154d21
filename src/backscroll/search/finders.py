"""Finds a literal text or a regular expression in a text."""

import json
import re
from collections.abc import Callable, Iterator

from backscroll import jsonio
from backscroll.errors import InvalidRequestError

Finder = Callable[[str], Iterator[tuple[int, int]]]  # Gives the start and end of each match.


def _spellings(text: str) -> list[str]:
    """A tool that returns JSON escapes the text in it, and some escape slashes too."""
    escaped = [json.dumps(text, ensure_ascii=ascii_only)[1:-1] for ascii_only in (False, True)]
    return list(dict.fromkeys((text, *escaped, escaped[1].replace("/", "\\/"))))


def literal(query: str) -> Finder:
    pattern = re.compile("|".join(map(re.escape, _spellings(query))), re.IGNORECASE)
    return lambda text: (match.span() for match in pattern.finditer(text))


def regex(query: str) -> Finder:
    import re2  # Linear time, whatever pattern a model writes.

    options = re2.Options()
    options.log_errors = False
    try:
        pattern = re2.compile("(?m)" + jsonio.encodable(query), options)
        quick = re2.compile(("(?m)" + jsonio.encodable(query)).encode(), options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
        raise InvalidRequestError(f"query is not a valid RE2 pattern: {cause}".replace("(?m)", "", 1)) from None

    def find(text: str) -> Iterator[tuple[int, int]]:
        if quick.search(text.encode("utf-8", "replace")):
            yield from (match.span() for match in pattern.finditer(jsonio.encodable(text)))

    return find
