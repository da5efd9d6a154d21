"""The one score: what a candidate is worth per token, whatever it was cut from.

It is the worth of its kind, times a few signs, each raised to a power. docs/record.md says how they were fitted.
"""

import bisect
import collections
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from backscroll.core.record.reading import FRESH_ROUNDS, Turn
from backscroll.core.record.words import words_of
from backscroll.core.view import Candidate, Source

WORTH = {
    # What the model said: to end its turn, beside a call, to itself, for the user to choose from, or as its plan.
    "reply": 1.4, "remark": 0.6, "reasoning": 0.4, "proposal": 2.5, "plan": 2.5,
    # The head of a call.
    "action": 1.8, "failure": 2.2, "edit": 1.6, "lookup": 0.75, "read": 0.7,
    # What the model wrote in a call.
    "argument": 1.8, "written": 1.1, "replaced": 0.7,
    # What a call returned.
    "output": 0.57, "verdict": 0.95, "found": 0.6, "value": 0.8, "code": 0.42, "signature": 1.55, "heading": 0.38,
    # The text and the headings of a document that governs the work, and text that the model had to fetch again.
    "guide": 1.5, "outline": 2.5, "needed": 1.0,
}  # fmt: skip

# The powers of the signs that a source gives all its candidates.
AGE = -0.3
AGE_OF_KIND = {"guide": 0.0, "outline": 0.0, "reply": -0.48, "remark": -0.48, "reasoning": -0.48}
BULK = -0.24  # It is long.
ALIKE = -0.12  # Its tool was called often.
NEWER = -0.4  # A later step had the same subject.
FAILED = 0.4
# The powers of a candidate's own signs.
RARE = 0.73  # Its words are rare in this conversation.
IN_PLAY = 0.6  # The model or the user wrote its rare words, and lately.
WORDY = 0.47  # It is made of words, and not of hashes or times.
DIGITS = 0.32  # But it holds a number.
LISTED = 0.65  # It is an item of a list, and not a link.
PLACE = -0.24  # It comes late in its source.
# Code is needed line by line, and a line that was read or written several times is needed more and not less. So for
# these kinds that count takes the place of rarity.
AGAIN = 0.3
_EXACT, _EXACT_RARITY, _SHORTEST_LINE = {"code", "written", "signature"}, 0.46, 20

_USUAL_CHARS, _USUAL_CALLS, _USUAL_PLACE, _CHARS_PER_WORD = 800, 5, 5, 6
_DIGIT, _DIGITS, _ITEM = re.compile(r"\d"), re.compile(rb"\d\S*"), re.compile(r"\s*(?:[-*•]|\d+[.)]) [^\[]")


class Scored(NamedTuple):
    worth: float
    source: int  # Its index.
    candidate: Candidate
    words: list[bytes]


def scored(
    sources: Sequence[Source], turns: Sequence[Turn], calls: Mapping[str, int], chars: float
) -> Iterator[Scored]:
    """The candidates that are worth anything alone. The others are shown only with what stands under them.

    The words are what takes time, so they are looked at only in the most promising candidates, of `chars` in all.
    """
    likely = sorted(_by_place(sources, turns[-1].round, calls), reverse=True)
    del likely[bisect.bisect(list(itertools.accumulate([len(each.text) for _, _, each in likely])), chars) :]
    texts = [words_of(each.text) for _, _, each in likely]
    rarity = _rarity(texts)
    in_play = _in_play(turns, rarity)
    code = "".join([each.text for source in sources for each in source.candidates if each.kind in _EXACT])
    lines = collections.Counter(map(str.strip, code.split("\n")))
    again = {line: times for line, times in lines.items() if times > 1 and len(line) > _SHORTEST_LINE}
    for (worth, index, each), words in zip(likely, texts, strict=True):
        if words:
            _, kind, text, _ = each
            distinct, size = set(words), len(text.encode(errors="replace")) / _CHARS_PER_WORD + 2
            worth *= (1 + 4 * math.fsum(map(in_play.__getitem__, distinct)) / size) ** IN_PLAY
            if kind in _EXACT:
                repeats = again.keys() & map(str.strip, text.split("\n"))
                worth *= _EXACT_RARITY * (max(map(again.__getitem__, repeats)) ** AGAIN if repeats else 1)
            else:
                worth *= (0.05 + math.fsum(map(rarity.__getitem__, distinct)) / size) ** RARE
                worth *= 2**LISTED if _ITEM.match(text) else 1
            if _DIGIT.search(text):
                worth *= 2**DIGITS * (1 - 0.9 * len(_DIGITS.findall(b" ".join(words))) / len(words)) ** WORDY
            yield Scored(worth, index, each, words)


def _by_place(sources: Sequence[Source], now: int, calls: Mapping[str, int]) -> Iterator[tuple[float, int, Candidate]]:
    """What each candidate is worth for its kind and for where it stands, with the index of its source."""
    for index, source in enumerate(sources):
        age = 1 + max(0, now - source.round) / FRESH_ROUNDS
        standing = (1 + calls.get(source.tool, 0) / _USUAL_CALLS) ** ALIKE
        standing *= (1 + bool(source.newer)) ** NEWER * (1 + source.failed) ** FAILED
        bulk = (1 + source.chars / _USUAL_CHARS) ** BULK
        for each in source.candidates:
            if each.kind in WORTH:
                is_inside = each.at and each.kind != "outline"
                worth = WORTH[each.kind] * standing * age ** AGE_OF_KIND.get(each.kind, AGE)
                yield worth * bulk * (1 + each.at / _USUAL_PLACE) ** PLACE if is_inside else worth, index, each


def _rarity(texts: Sequence[list[bytes]]) -> dict[bytes, float]:
    """From 1 for a word that only one text has, down to 0 for one that all have."""
    spread, total = collections.Counter(itertools.chain.from_iterable(map(set, texts))), len(texts) + 20
    by_spread = {times: (math.log(total / times) / math.log(total)) ** 2 for times in set(spread.values())}
    return dict(zip(spread, map(by_spread.__getitem__, spread.values()), strict=True))


def _in_play(turns: Sequence[Turn], rarity: Mapping[bytes, float]) -> dict[bytes, float]:
    uses = collections.defaultdict[bytes, float](float)
    for turn in turns:
        for word in rarity.keys() & words_of(turn.said):
            uses[word] += turn.recency
    return dict.fromkeys(rarity, 0.0) | {word: rarity[word] * math.log1p(2 * used) for word, used in uses.items()}
