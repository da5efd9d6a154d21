"""The one score: what a candidate is worth per token, whatever it was cut from."""

import collections
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from backscroll.core.record.reading import Turn
from backscroll.core.record.words import words_of
from backscroll.core.view import Candidate, Source

# What a candidate of each kind is worth when it is new, and how fast that falls with age.
WORTH = {
    # What the model said: to end its turn, beside a call, to itself, for the user to choose from, or as its plan.
    "reply": 1.4, "remark": 0.6, "reasoning": 0.4, "proposal": 2.5, "plan": 2.5,
    # The head of a call.
    "action": 1.8, "failure": 2.2, "edit": 1.6, "lookup": 0.75, "read": 0.7,
    # What the model wrote in a call.
    "argument": 1.8, "written": 1.1, "replaced": 0.7,
    # What a call returned.
    "output": 0.57, "verdict": 0.95, "found": 0.6, "value": 0.8, "code": 0.42, "signature": 1.55, "heading": 0.38,
    # The text of a document that governs the work, and text that the model had to fetch again.
    "guide": 1.5, "outline": 2.5, "needed": 1.0,
}  # fmt: skip
# Worth is multiplied by each sign to this power.
POWERS = {
    "age": -0.3,
    "again": 0.3,
    "rare": 0.73,  # Its words are rare in this conversation.
    "in_play": 0.6,  # The model or the user wrote its rare words, and lately.
    "wordy": 0.47,  # It is made of words, and not of hashes or times.
    "digits": 0.32,  # But it holds a number.
    "listed": 0.65,  # It is an item of a list.
    "place": -0.24,  # It comes late in its text.
    "bulk": -0.24,  # Its text is long.
    "alike": -0.12,  # Its tool was called often.
    "newer": -0.4,  # A later step had the same subject.
    "failed": 0.4,
}
FADING = {"guide": 0, "outline": 0, "reply": 1.6, "remark": 1.6, "reasoning": 1.6}
_FRESH_ROUNDS, _USUAL_CHARS = 10, 800
_DIGIT, _ITEM = re.compile(r"\d"), re.compile(r"\s*(?:[-*•]|\d+[.)]) ")


class Scored(NamedTuple):
    worth: float
    source: int  # Its index.
    candidate: Candidate
    words: list[bytes]


TRACE = None
_CODE = {"code", "written", "signature"}


def scored(sources: Sequence[Source], turns: Sequence[Turn], calls: Mapping[str, int]) -> Iterator[Scored]:
    """All the candidates that are worth anything alone. The others are shown only with what stands under them."""
    found = [[(each, words_of(each.text)) for each in source.candidates if each.kind in WORTH] for source in sources]
    spread = collections.Counter(itertools.chain.from_iterable(set(words) for each in found for _, words in each))
    total = sum(map(len, found)) + 20
    by_spread = {times: math.log(total / times) / math.log(total) for times in set(spread.values())}
    rarity = {word: by_spread[times] ** 2 for word, times in spread.items()}
    uses = collections.defaultdict[bytes, float](float)
    for turn in turns:
        for word in set(words_of(turn.said)):
            uses[word] += turn.recency
    lines = collections.Counter(
        line
        for each in found
        for one, _ in each
        if one.kind in _CODE
        for line in map(str.strip, one.text.split("\n"))
        if len(line) > 20
    )
    play = dict.fromkeys(spread, 0.0)
    play.update((word, rarity[word] * math.log1p(2 * used)) for word, used in uses.items() if word in rarity)
    for index, (source, candidates) in enumerate(zip(sources, found, strict=True)):
        age = 1 + max(0, turns[-1].round - source.round) / _FRESH_ROUNDS
        for each, words in candidates:
            if not words:
                continue
            distinct = dict.fromkeys(words)
            size = len(each.text.encode(errors="replace")) / 6 + 2
            signs = {
                "age": age ** FADING.get(each.kind, 1),
                "again": max([lines[line.strip()] or 1 for line in each.text.split("\n")]) if each.kind in _CODE else 1,
                "rare": 0.35 if each.kind in _CODE else 0.05 + sum(map(rarity.__getitem__, distinct)) / size,
                "in_play": 1 + 4 * sum(map(play.__getitem__, distinct)) / size,
                "wordy": 0.1 + sum([word.isalpha() or not word.isascii() for word in words]) / len(words),
                "digits": 1 + bool(_DIGIT.search(each.text)),
                "listed": 1 + bool(_ITEM.match(each.text)),
                "place": 1 + each.at / 5,
                "bulk": 1 + source.chars / _USUAL_CHARS * bool(each.at),
                "alike": 1 + calls.get(source.tool, 0) / 5,
                "newer": 1 + bool(source.newer),
                "failed": 1 + source.failed,
            }
            worth = WORTH[each.kind] * math.prod(map(pow, signs.values(), POWERS.values()))
            if TRACE is not None:
                TRACE.append((source, each, age, signs))
            yield Scored(worth, index, each, words)
