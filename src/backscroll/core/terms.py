"""Turns text into *terms*, the units that ranked search matches: stems of words, and whole identifiers.

Stores index these, so a change to the rules needs a migration that empties the index.
"""

import functools
import re
import sys
import threading
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator

import Stemmer

from backscroll.core.spelling import fold

# Scripts without spaces between words: Thai, Lao, Burmese, Khmer, Japanese and Chinese. Korean joins its particles.
_UNSPACED = "\u0e01-\u0eff\u1000-\u109f\u1100-\u11ff\u1780-\u17d3\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uff66-\uff9f"
# Python's \w leaves out combining marks, such as the vowels of Hindi.
_MARKS = "".join(each for each in map(chr, range(0x300, 0x1E00)) if unicodedata.category(each)[0] == "M")
_LETTER = rf"[^\W{_UNSPACED}]"
_WORD = re.compile(rf"[{_UNSPACED}]+|{_LETTER}++(?:[{_MARKS}\u00ad\u200c\u200d]++{_LETTER}*+)*+")
_ASCII_WORD = re.compile(r"\w+", re.ASCII)  # The same for ASCII text, and twice as quick.
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]").match
_PIECE_END = re.compile(r"_+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_CHUNK = re.compile(r".{1,20000}\w{0,200}", re.DOTALL)  # A long text is read in chunks, which bounds the memory.
_LONGEST_WORD = 80  # Anything longer is encoded data.
_ENOUGH_PLACES = 500
# A word's script tells its language well enough, except for Latin.
_STEMMERS = {"CYRILLIC": "russian", "GREEK": "greek", "ARABIC": "arabic", "DEVANAGARI": "hindi", "TAMIL": "tamil"}
# So the English stemmer gets all words in Latin letters, and this takes off the commonest endings of other languages.
_ENDING = re.compile(r"(?<=[^\W\d]{4})(?:en|[aeioаеиоя])$")
_STOP_WORDS = frozenset(
    """a about after again all also am an and any are as at be because been before being both but by can could d did
    didn do does doesn doing don during each for from had has have having he her here hers him his how i if in into is
    isn it its just ll m many me might more most much my no nor not now of off ok okay on once only or other our out
    over own please re s same she should so some such t than thank thanks that the their them then there these they this
    those through to too under until up us ve very was wasn we were what when where which while who whom whose why will
    with would yeah yes you your""".split()  # noqa: SIM905
)
_local = threading.local()  # A stemmer must not be shared by threads.


def terms_of(text: str, most: int = sys.maxsize) -> set[str]:
    """Reading stops soon after `most` terms are found."""
    terms = set[str]()
    for _, chunk in _chunks(text):
        words = set(_words(chunk).findall(chunk))
        runs = set() if chunk.isascii() else set(filter(_IS_UNSPACED, words))
        terms.update(*map(_terms_of_word, words - runs), *((*run, *_pairs(run)) for run in map(fold, runs)))
        if len(terms) >= most:
            break
    return terms


def substance(term: str) -> float:
    """The shortest words of a language mostly carry its grammar. Without a list of them, this discounts them."""
    return min(1, len(term) / 4) if term.isalpha() and not _IS_UNSPACED(term) else 1


def query_terms(query: str) -> set[str]:
    """In a script without spaces, a pair of characters says more than either does alone."""
    words = (word for _, chunk in _chunks(query) for word in _WORD.findall(chunk))
    return set[str]().union(
        *(_pairs(fold(word)) or [fold(word)] if _IS_UNSPACED(word) else _terms_of_word(word) for word in words)
    )


def joined_terms(query: str) -> set[str]:
    """The identifiers that neighbouring words of a query would make, as "order id" does `order_id`."""
    words = _ASCII_WORD.findall(query.lower())
    runs = (words[at : at + length] for length in (2, 3) for at in range(len(words) - length + 1))
    return {_stem("".join(run)) for run in runs if _STOP_WORDS.isdisjoint(run)}


def places(text: str, terms: Collection[str]) -> Iterator[tuple[int, int, str]]:
    """The start and end of the terms' occurrences, with the term, in order.

    Once a term has been seen often, its further occurrences are given only near those of a rarer one.
    """
    seen = Counter[str]()
    for offset, chunk in _chunks(text):
        # A stem's last letter may not be the word's, as in "happi".
        wanted = [term[:-1] if len(term) > 3 else term for term in terms if seen[term] < _ENOUGH_PLACES]
        if offset and not any(map(fold(chunk).replace("_", "").__contains__, wanted)):
            continue
        pattern = _words(chunk)
        held = {word: found for word in set(pattern.findall(chunk)) if (found := _places_in_word(word, terms))}
        for word in pattern.finditer(chunk) if held else ():
            for start, end, term in held.get(word[0], ()):
                seen[term] += 1
                yield offset + word.start() + start, offset + word.start() + end, term


def _places_in_word(word: str, terms: Collection[str]) -> list[tuple[int, int, str]]:
    if word.isascii() or not _IS_UNSPACED(word):
        return [(0, len(word), term) for term in _terms_of_word(word) if term in terms]
    run = fold(word)
    spans = ((at, at + length) for at in range(len(run)) for length in (1, 2) if at + length <= len(run))
    return [(start, end, run[start:end]) for start, end in spans if run[start:end] in terms]


def _chunks(text: str) -> Iterator[tuple[int, str]]:
    """Where a program printed a line break as an escape, its n would otherwise start the next word."""
    return ((each.start(), each[0].replace("\\n", "  ").replace("\\t", "  ")) for each in _CHUNK.finditer(text))


def _words(text: str) -> re.Pattern[str]:
    return _ASCII_WORD if text.isascii() else _WORD


def _terms_of_word(word: str) -> tuple[str, ...]:
    return _stems(word) if len(word) <= _LONGEST_WORD else ()  # The cache must not hold long ones.


@functools.lru_cache(100_000)
def _stems(word: str) -> tuple[str, ...]:
    pieces = [piece for piece in map(fold, _PIECE_END.split(word)) if piece]
    stems = [_stem(piece) for piece in pieces if piece not in _STOP_WORDS]
    # An identifier is found whole, in any style of spelling, and by its pieces.
    return (*stems, _stem("".join(pieces))) if len(pieces) > 1 else tuple(stems)


def _stem(word: str) -> str:
    language = "english" if word.isascii() else _STEMMERS.get(unicodedata.name(word[0], "").split(" ")[0], "english")
    if not hasattr(_local, language):
        setattr(_local, language, Stemmer.Stemmer(language, 0))
    return _ENDING.sub("", getattr(_local, language).stemWord(word)) or word


def _pairs(run: str) -> list[str]:
    return [run[at : at + 2] for at in range(len(run) - 1)]
