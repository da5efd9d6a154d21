"""Finds names: the words that a model cannot guess and must copy, such as identifiers, file names and ids."""

import itertools
import re

_SEPARATORS = bytes(byte if (chr(byte).isalnum() and byte < 128) or chr(byte) in "_.-" else 32 for byte in range(256))
_PIECE = re.compile(r"(?<![\w-])[\w-]++\.[a-z]{1,5}\b|\w{5,}", re.ASCII)
_HUMP = re.compile("[a-z][A-Z]")
_LONGEST = 100
# Numbers, times, hashes and pieces of encoded data.
_NOISE = re.compile(r"\d[^.]*$|[\da-fA-F_-]+$|(?:.*?\d[a-zA-Z]){3}")


def names_in(text: str) -> set[str]:
    """The words that have a digit, an inner underscore, a capital after a small letter, or a file's extension."""
    # Splitting and dropping plain words first is several times faster than a pattern alone.
    words = set(text.encode("ascii", "replace").translate(_SEPARATORS).split())
    odd = [word.decode() for word in words if 4 < len(word) <= _LONGEST and not (word.isalpha() and word.islower())]
    if not odd:
        return set()
    compounds = " ".join(itertools.filterfalse(str.isidentifier, odd))
    return {
        word
        for word in (*filter(str.isidentifier, odd), *_PIECE.findall(compounds))
        if (core := word.strip("_")) and (not core.isalpha() or (not core.islower() and _HUMP.search(core)))
    }


def is_identifier(name: str) -> bool:
    """Whether a name means something on its own, so that a model could pick it from a list and write it again."""
    return not _NOISE.match(name)
