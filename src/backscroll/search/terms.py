"""Turns text into *terms*, the units that ranked search matches: stems of words, and whole identifiers.

Stores index these, so a change to the rules hides older entries from the words that it affects.
"""

import functools
import itertools
import re
import threading
from collections.abc import Collection, Iterator

import Stemmer

from backscroll.search.prefilter import CJK

_UNSPACED = CJK + "\u0e01-\u0e5b"  # Scripts without spaces between words, with Thai.
_WORD = re.compile(rf"[^\W{_UNSPACED}]+")
_ASCII_WORD = re.compile(r"\w+", re.ASCII)  # The same for ASCII text, and twice as quick.
_RUN = re.compile(rf"[{_UNSPACED}]+")
_PIECE_END = re.compile(r"_+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_ESCAPE = re.compile(r"\\u(?![dD][89a-fA-F])([0-9a-fA-F]{4})")
_LONGEST_WORD = 80  # Anything longer is encoded data.
_STOP_WORDS = frozenset(
    """a about after again all also am an and any are as at be because been before being both but by can could d did
    didn do does doesn doing don during each for from had has have having he her here hers him his how i if in into is
    isn it its just ll m many me might more most much my no nor not now of off ok okay on once only or other our out
    over own please re s same she should so some such t than thank thanks that the their them then there these they this
    those through to too under until up us ve very was wasn we were what when where which while who whom whose why will
    with would yeah yes you your""".split()  # noqa: SIM905
)
_local = threading.local()  # A stemmer must not be shared by threads.


def terms_of(text: str) -> set[str]:
    text = _unescaped(_spaced(text))
    terms = set[str]().union(*map(_terms_of_word, _words(text)))
    for run in () if text.isascii() else _RUN.findall(text):
        terms.update(run, _pairs(run))
    return terms


def query_terms(query: str) -> set[str]:
    """In a script without spaces, a pair of characters says more than either does alone."""
    terms = set[str]().union(*map(_terms_of_word, _words(_spaced(query))))
    return terms.union(*(_pairs(run) or [run] for run in _RUN.findall(query)))


def places(text: str, terms: Collection[str], most: int) -> list[tuple[int, int, str]]:
    """The start and end of the terms' occurrences in a text, with the term, in order. Each spelling gives `most`."""
    text = _spaced(text)
    found = [
        (start, start + len(word), term)
        for word in _words(text)
        for term in _terms_of_word(word)
        if term in terms
        for start in itertools.islice(_starts(text, word), most)
        if not (start and _WORD.match(text, start - 1)) and not _WORD.match(text, start + len(word))
    ]
    loose = ((each, term) for term in terms if not term.isascii() for each in (term, _escaped(term)))
    found += [(at, at + len(each), term) for each, term in loose for at in itertools.islice(_starts(text, each), most)]
    return sorted(found)


def _starts(text: str, word: str) -> Iterator[int]:
    at = -1
    while (at := text.find(word, at + 1)) >= 0:
        yield at


def _words(text: str) -> set[str]:
    return set((_ASCII_WORD if text.isascii() else _WORD).findall(text))


@functools.lru_cache(100_000)
def _terms_of_word(word: str) -> tuple[str, ...]:
    if len(word) > _LONGEST_WORD:
        return ()
    if not hasattr(_local, "stemmer"):
        _local.stemmer = Stemmer.Stemmer("english", 0)
    pieces = [piece.casefold() for piece in _PIECE_END.split(word) if piece]
    stems = [_local.stemmer.stemWord(piece) for piece in pieces if piece not in _STOP_WORDS]
    # An identifier is found whole, in any style of spelling, and by its pieces.
    return (*stems, _local.stemmer.stemWord("".join(pieces))) if len(pieces) > 1 else tuple(stems)


def _pairs(run: str) -> list[str]:
    return [run[at : at + 2] for at in range(len(run) - 1)]


def _spaced(text: str) -> str:
    """In JSON, the n of a line break would otherwise start the next word. Offsets stay as they were."""
    return text.replace("\\n", "  ").replace("\\t", "  ") if "\\" in text else text


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text) if "\\u" in text else text


def _escaped(term: str) -> str:
    return "".join(each if each.isascii() else f"\\u{ord(each):04x}" for each in term)
