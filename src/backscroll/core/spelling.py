"""Rewrites text so that different spellings of it compare equal, and maps an offset back to the original."""

import bisect
import functools
import json
import re
import unicodedata
from array import array
from collections.abc import Callable

from backscroll import jsonio

_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
# Accents, the optional vowels of Hebrew and Arabic, and what is invisible. In other scripts a mark is part of a letter.
_IGNORED = re.compile(
    "(?!(?<=и)\u0306)[\u00ad\u0300-\u036f\u0591-\u05bd\u0640\u064b-\u065f\u0670\u200c-\u200f\ufe00-\ufe0f]"
)
_PLAIN = str.maketrans("øłđı’", "oldi'")  # Unicode does not decompose these.
_JSON_START = re.compile(r'\s*["\[]\s*["\[{\\]|\s*"|.{0,200}?\{\s*"', re.DOTALL)
_CODES = r"\\\\?u[0-9a-fA-F]{4}(?:\\\\?u[0-9a-fA-F]{4})*"  # JSON inside JSON doubles the backslash.
_CODE_ESCAPE, _ANY_ESCAPE = re.compile(_CODES), re.compile(rf'{_CODES}|\\["\\/nrt]')


class Rewritten:
    """A text in which each match of a pattern was replaced."""

    def __init__(self, original: str, pattern: re.Pattern[str], replace: Callable[[str], str]) -> None:
        self._original, self._pattern, self._replace = original, pattern, replace
        self.text = pattern.sub(lambda found: replace(found[0]), original)

    def origin(self, offset: int) -> int:
        """Where an offset in the text is in the original."""
        new, old = self._anchors
        at = bisect.bisect(new, offset) - 1
        return old[at] + offset - new[at]

    @functools.cached_property
    def _anchors(self) -> "tuple[array[int], array[int]]":
        """The places at which the two texts shift against each other. Few texts are ever asked for them."""
        new, old = array("q", [0]), array("q", [0])
        for found in self._pattern.finditer(self._original):
            if (length := len(self._replace(found[0]))) != len(found[0]):
                new.append(found.start() - old[-1] + new[-1] + length)
                old.append(found.end())
        return new, old


def folded(text: str) -> Rewritten:
    """Without case, accents or line breaks, and in one Unicode form."""
    rewritten = Rewritten(text, _NOT_ASCII, _fold_run)
    rewritten.text = rewritten.text.lower().replace("\n", " ")
    return rewritten


def fold(text: str) -> str:
    return text.lower().replace("\n", " ") if text.isascii() else folded(text).text


def unescaped(text: str) -> Rewritten:
    r"""With the characters that JSON's escapes stand for. Outside JSON, \n may be part of a path or of code."""
    return Rewritten(text, _ANY_ESCAPE if _JSON_START.match(text) else _CODE_ESCAPE, _decode)


def without_codes(text: str) -> str:
    r"""Decodes only escapes such as \u00e9. That is enough to find words, and far quicker on text with many lines."""
    return Rewritten(text, _CODE_ESCAPE, _decode).text


def _fold_run(run: str) -> str:
    plain = _IGNORED.sub("", unicodedata.normalize("NFKD", run).casefold())
    return unicodedata.normalize("NFC", plain).translate(_PLAIN)


def _decode(escape: str) -> str:
    return str(jsonio.encodable(json.loads('"' + escape.replace("\\\\u", "\\u") + '"')))
