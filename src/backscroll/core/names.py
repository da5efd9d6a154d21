"""Finds names: the words that a model cannot guess and must copy, such as identifiers, file names and ids."""

import itertools
import re

_SEPARATORS = bytes(byte if (chr(byte).isalnum() and byte < 128) or chr(byte) in "_.-" else 32 for byte in range(256))
_WORD_SEPARATORS = _SEPARATORS.replace(b".", b" ")
_NAME = re.compile(r"(?<![\w-])[\w-]+\.[a-z]{1,5}\b|\b(?=\w*?(?:[a-z][A-Z]|[^\W_]_+[^\W_]|\d))\w{5,}", re.ASCII)
_LONGEST = 100


def names_in(text: str) -> set[str]:
    # Splitting bytes and dropping plain words first is several times faster than the pattern alone.
    words = set(text.encode("ascii", "replace").translate(_SEPARATORS).split())
    odd = [word for word in itertools.filterfalse(bytes.isalpha, words) if len(word) > 4]
    odd += [word for word in itertools.filterfalse(bytes.islower, words) if word.isalpha() and not word.istitle()]
    return set(_NAME.findall(b" ".join([word for word in odd if len(word) <= _LONGEST]).decode()))


def words_in(text: str) -> list[bytes]:
    """A quicker and cruder cut, for asking whether a text holds names that are already known."""
    return text.encode("ascii", "replace").translate(_WORD_SEPARATORS).split()
