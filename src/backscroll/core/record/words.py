"""Splits a text into words, to compare passages by. It runs over all that leaves, so it is quick and not exact."""

import re

_LOWERED = bytes(
    ord(chr(byte).lower()) if byte < 128 and (chr(byte).isalnum() or byte == 95) else 32 for byte in range(256)
)
# In a script without spaces, each pair of characters stands for a word.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"(?=([{_UNSPACED}]{{2}}))|((?:[^\\W{_UNSPACED}]|[\u0900-\u0dff])+)")


def words_of(text: str) -> list[bytes]:
    data = text.encode(errors="replace")
    if len(data) - len(text) <= len(text) // 20:  # A few dashes or accents are not worth the slower way.
        return data.translate(_LOWERED).split()
    return [(pair or word).encode(errors="replace") for pair, word in _WORD.findall(text.lower())]
