"""Rules entries out of a search by their stored bytes, which is far quicker than parsing them."""

import re

from backscroll.core.spelling import fold, unescaped, without_codes

_MOST_WORDS = 4
_PLAIN = re.compile(r"[\w.=()-]+")  # What no writer of JSON escapes, except by its code.
_ESCAPE = re.compile(r"\\[wdsbWDSB\W]")
_CLASS = re.compile(r"\[\^?\]?(?:\[:\^?\w+:\]|[^\]])*\]")
_REPEATED_FLAGS = re.compile(r"\(\?[a-zA-Z-]*\)[?*+{]")
_GROUP = re.compile(r"\([^()]*\)")
_OPTIONAL = re.compile(r"[^|]?(?:[?*]|\{[\d,]*\})")

# A match holds all the words of at least one list.
Sieve = list[list[bytes]]


def for_literal(query: str) -> Sieve:
    return [_longest(_PLAIN.findall(fold(unescaped(query).text)))]


def for_regex(pattern: str) -> Sieve:
    """Only the words outside groups and classes are certain."""
    plain = _ESCAPE.sub(" ", pattern)
    if "\\" in plain or _REPEATED_FLAGS.search(plain):  # These reach into the characters beside them.
        return [[]]
    plain, groups = _CLASS.sub(" ", plain), 1
    while groups:
        plain, groups = _GROUP.subn(" ", plain)
    return [_longest(re.findall(r"\w+", branch, re.ASCII)) for branch in _OPTIONAL.sub(" ", plain).split("|")]


def may_match(data: bytes, sieve: Sieve) -> bool:
    plain = data.lower()
    if not data.isascii() or b"\\u" in data:
        plain += fold(without_codes(data.decode(errors="replace"))).encode()
    return any(all(word in plain for word in words) for words in sieve)


def _longest(words: list[str]) -> list[bytes]:
    return [word.lower().encode() for word in sorted(words, key=len, reverse=True)[:_MOST_WORDS]]
