"""Counts tokens without a vocabulary, from the classes of a text's bytes."""

import functools
import zlib
from typing import Any

from backscroll.core.entries import Counter
from backscroll.errors import SettingsError


def _class_of(byte: int) -> str:
    char = chr(byte)
    if byte >= 0x80:  # By the first byte of a UTF-8 sequence: emoji, CJK, symbols, other alphabets.
        return next(
            (name for first, name in ((0xF0, "4"), (0xE3, "3"), (0xE0, "s"), (0xC0, "2")) if byte >= first), "_"
        )
    if char.isalnum():
        return "a" if char.islower() else "A" if char.isupper() else "0"
    return {" ": " ", "\n": "n", "\r": "_", "\t": "t"}.get(char, ".")


def _sound_of(byte: int) -> str:
    char = chr(byte).lower()
    return " " if byte >= 0x80 or not char.isalpha() else "v" if char in "aeiouy" else "c"


_CLASS_NAMES = "_aA0 nt.234s"
_CLASSES = bytes(_CLASS_NAMES.index(_class_of(byte)) for byte in range(256))
_SOUNDS = "".join(map(_sound_of, range(256))).encode()
# Fitted by non-negative least squares to o200k, on prose, code, JSON, logs, hex, base64 and Chinese.
# Pairs mark where a token starts. Runs of consonants mark text that is not made of words.
_CLASS_WEIGHTS = {
    "a": 0.01, "A": 0.196, "0": 0.143, " ": 0.08, "n": 1.178, "t": 0.553, ".": 0.315,
    "2": 0.341, "3": 0.715, "4": 2.009, "s": 1.101, "aA": 0.648, " a": 0.75, " A": 0.562,
    ".a": 0.978, "a0": 1.989, "A0": 1.842, " 0": 1.927, ".0": 1.58, " .": 0.54,
}  # fmt: skip
_SOUND_WEIGHTS = {b"ccc": 0.556, b"cccc": 1.537, b"vv": 0.531}
_SUMMED_AT_ONCE = 256
_SLICE = 20_000
_SAMPLED_OVER = 200_000


def _pair_weight(pair: int) -> int:
    """In hundredths, for a byte that holds one class in its low half and the class before in its high half."""
    before, name = (_CLASS_NAMES.ljust(16, "_")[half] for half in divmod(pair, 16))
    return round(100 * (_CLASS_WEIGHTS.get(name, 0) + _CLASS_WEIGHTS.get(before + name, 0)))


_PAIR_WEIGHTS = bytes(map(_pair_weight, range(256)))


def _class_tokens(data: bytes) -> float:
    """All the weights in one pass of C code: several times quicker than counting each pattern."""
    classes = int.from_bytes(data.translate(_CLASSES), "little")
    weights = (classes | classes << 12).to_bytes(len(data) + 1, "little").translate(_PAIR_WEIGHTS)
    # The low half of Adler-32 is the sum of the bytes, as long as it stays under 65,521.
    pieces = range(0, len(weights), _SUMMED_AT_ONCE)
    return sum([zlib.adler32(weights[at : at + _SUMMED_AT_ONCE], 0) & 0xFFFF for at in pieces]) / 100


def estimate(text: str) -> int:
    if not text:
        return 0
    if len(text) > _SAMPLED_OVER:
        stride = len(text) // 100
        sample = "".join(text[at : at + 1_000] for at in range(0, len(text), stride))
        return round(estimate(sample) * len(text) / len(sample))
    data = text.encode("utf-8", "replace")
    sounds = data.translate(_SOUNDS)
    tokens = _class_tokens(data) + sum([sounds.count(run) * weight for run, weight in _SOUND_WEIGHTS.items()])
    # One endless word starts no token, yet no tokenizer swallows it whole.
    return int(max(tokens, len(text) / 8)) + 1


def counter_from(choice: Any) -> Counter:
    """The default for None; else a function, a tiktoken encoding, "tiktoken" or "tiktoken:NAME"."""
    if choice is None or choice == "estimate":
        return estimate
    if isinstance(choice, str) and choice.partition(":")[0] == "tiktoken":
        choice = _load_tiktoken(choice.partition(":")[2] or "o200k_base")
    if hasattr(choice, "encode_ordinary"):
        return functools.partial(_count_sliced, choice)
    if callable(choice):
        return functools.partial(_count_with, choice)
    raise SettingsError('counter: expected a function from text to a count, "estimate", "tiktoken" or "tiktoken:NAME"')


def _load_tiktoken(name: str) -> Any:
    try:
        import tiktoken

        return tiktoken.get_encoding(name)
    except Exception as error:
        raise SettingsError(f"counter: cannot load the tiktoken encoding {name}: {error}") from error


def _count_sliced(encoding: Any, text: str) -> int:
    # Byte-pair merging is quadratic in the length of an unbroken word.
    return sum(len(encoding.encode_ordinary(text[at : at + _SLICE])) for at in range(0, len(text), _SLICE))


def _count_with(function: Any, text: str) -> int:
    try:
        counted = function(text)
    except ValueError:  # Tokenizers refuse special tokens and lone surrogates.
        return estimate(text)
    return len(counted) if hasattr(counted, "__len__") else int(counted)
