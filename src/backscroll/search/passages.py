"""Finds the stretch of a long text that best matches a query's terms."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from backscroll.search.terms import places

_MOST_PLACES = 500


class Passage(NamedTuple):
    score: float  # The sum of the weights of the terms in it.
    start: int  # Of its first match.
    end: int  # Of its last match.
    rarest: tuple[int, int]  # The start and end of its most telling match.
    highest: float  # That match's weight.


def best_passage(text: str, weights: Mapping[str, float], chars: int) -> Passage | None:
    """The matches within `chars` characters that weigh most, or None if the text has none."""
    found = places(text, weights, _MOST_PLACES)
    inside, score, first = Counter[str](), 0.0, 0
    best = (0.0, 0, 0)
    for last, (_, end, term) in enumerate(found):
        score += 0 if inside[term] else weights[term]
        inside[term] += 1
        while first < last and (end - found[first][0] > chars or inside[found[first][2]] > 1):
            inside[gone := found[first][2]] -= 1
            score, first = score - (0 if inside[gone] else weights[gone]), first + 1
        if score > best[0] + 1e-9:
            best = (score, first, last)
    if not best[0]:
        return None
    chosen = found[best[1] : best[2] + 1]
    start, end, term = max(chosen, key=lambda each: weights[each[2]])
    return Passage(best[0], chosen[0][0], chosen[-1][1], (start, end), weights[term])
