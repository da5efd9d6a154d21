"""Finds the stretch of a long text that best matches a query's terms, and cuts text at its sentences."""

import re
from collections import Counter, deque
from collections.abc import Mapping
from typing import NamedTuple

from backscroll.core.terms import places

BREAK = re.compile(r"\n|(?<=[.!?。！？؟।]) ?(?=\D)|\\n")
_QUESTION_MARKS = ("?", "？", "؟")


class Passage(NamedTuple):
    score: float = 0  # The sum of the weights of the terms in it.
    start: int = 0  # Of its first match.
    end: int = 0  # Of its last match.
    rarest: tuple[int, int] = (0, 0)  # The start and end of its most telling match.
    highest: float = 0  # That match's weight.


def best_passage(text: str, weights: Mapping[str, float], chars: int) -> Passage:
    """The matches within `chars` characters that weigh most. If the text has none, it is empty and scores nothing."""
    window, inside, score, best = deque[tuple[int, int, str]](), Counter[str](), 0.0, Passage()
    for place in places(text, weights):
        _, end, term = place
        window.append(place)
        score += 0 if inside[term] else weights[term]
        inside[term] += 1
        while len(window) > 1 and (end - window[0][0] > chars or inside[window[0][2]] > 1):
            inside[gone := window.popleft()[2]] -= 1
            score -= 0 if inside[gone] else weights[gone]
        if score > best.score + 1e-9:
            rarest = max(window, key=lambda each: weights[each[2]])
            best = Passage(score, window[0][0], end, rarest[:2], weights[rarest[2]])
    return best


def widened(text: str, passage: Passage, chars: int) -> str:
    """The matches with the whole lines or sentences around them. What follows a match tells more than what precedes."""
    if len(text) <= chars * 1.5:
        return text
    spare = max(0, chars - (passage.end - passage.start))
    first = max(0, min(passage.start - spare // 3, len(text) - chars))
    last = min(len(text), max(passage.end, first + chars))
    if first and (opening := BREAK.search(text, first, passage.start)):
        first = opening.end()
    if last < len(text):
        last = max((each.start() for each in BREAK.finditer(text, max(passage.end, first + 1), last)), default=last)
    return "…" * bool(first) + text[first:last] + "…" * (last < len(text))


def statements_in(text: str) -> str:
    """The sentences that are not questions."""
    if not any(mark in text for mark in _QUESTION_MARKS):
        return text
    return "\n".join(each for each in BREAK.split(text) if not each.rstrip().endswith(_QUESTION_MARKS)).strip()


def ends_in_question(text: str) -> bool:
    return text.rstrip().endswith(_QUESTION_MARKS)
