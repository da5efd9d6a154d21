"""The one packer: it ranks the candidates by worth, and a candidate loses worth as those before it say the same."""

import functools
import heapq
import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from backscroll.core.record.scoring import Scored
from backscroll.core.record.words import words_of
from backscroll.core.view import Candidate, Source

# A candidate with at least this share of new wording keeps all its worth, and one with less than `_STALE` has none.
_NEW, _STALE = 0.7, 0.1
# A call that differs in one word is still another call, and a refund that was made twice was paid twice.
_LEAST_NOVELTY = {"action": 0.5, "failure": 0.3, "edit": 0.3, "lookup": 0.2, "value": 0.7}
_LEAST_WORTH = 0.01  # Below this, a candidate is noise even where there is room for it.
_HEAD_SHARE = 0.5  # The first candidate of a source pays for this much of its head.
_NEARLY = 0.9  # A candidate that is nearly the best is taken, which saves most returns to the queue.
_LINE_CHARS = 8  # What a reference and a mark for a cut add.


class Choice(NamedTuple):
    source: int  # Its index.
    candidate: Candidate
    chars: int  # What this choice and all before it take.


def ranked(
    sources: Sequence[Source], candidates: Iterable[Scored], whole: Sequence[int], visible: str, chars: float
) -> list[Choice]:
    """The best candidates that fit in `chars`, each after those that it stands under and the request that it served.

    The sources at the indexes `whole` come first, with all their candidates. `visible` is the rest of the request.
    """
    choices: list[Choice] = []
    taken, total = set[tuple[int, int]](), 0
    by_place = functools.cache(lambda index: {each.at: each for each in sources[index].candidates})
    places = (at if each.candidates[0].kind == "request" else -1 for at, each in enumerate(sources))
    requests = list(itertools.accumulate(places, max))

    def take(index: int, at: int) -> None:
        nonlocal total
        chain = []
        while at >= 0 and (index, at) not in taken:
            taken.add((index, at))
            chain.append(by_place(index)[at])
            at = chain[-1].under
        if chain and at < 0 and 0 <= requests[index] < index:
            take(requests[index], 0)
        for each in reversed(chain):
            total += len(each.text) + (2 if each.at else _LINE_CHARS)
            choices.append(Choice(index, each, total))

    told = _wording(words_of(visible))
    for index in whole:
        wording = _wording(words_of(" ".join([each.text for each in sources[index].candidates])))
        for at in by_place(index) if len(wording - told) > _STALE * len(wording) else ():
            take(index, at)
        told |= wording

    # Novelty only falls, so it is enough to check a candidate's when it comes to the top of the queue.
    queue = [(-each.worth, at, each) for at, each in enumerate(candidates)]
    heapq.heapify(queue)
    while queue and total <= chars and -queue[0][0] >= _LEAST_WORTH:
        _, order, best = heapq.heappop(queue)
        worth, index, (at, kind, text, _), words = best
        if kind == "found":  # Repeating the call's own words, as a site's menu does with its address, is nothing new.
            asked = set(words_of(sources[index].candidates[0].text))
            words = [word for word in words if word not in asked]
        wording = _wording(words)
        is_bare = not at and sources[index].length > 1  # The head alone would not say how its call ended.
        if (novelty := max(len(wording - told) / len(wording), _LEAST_NOVELTY.get(kind, 0) * (not is_bare))) < _STALE:
            continue
        worth *= min(1.0, novelty / _NEW)
        if at and (index, 0) not in taken:
            worth *= len(text) / (len(text) + _HEAD_SHARE * (len(sources[index].candidates[0].text) + _LINE_CHARS))
        if queue and worth < -queue[0][0] * _NEARLY:
            heapq.heappush(queue, (-worth, order, best))
        else:
            told |= wording
            take(index, at)
    return choices


def _wording(words: list[bytes]) -> set[tuple[bytes, ...]]:
    return set(zip(words, words[1:], words[2:], strict=False)) or {tuple(words)}


def packed(sources: Sequence[Source], choices: Sequence[Choice], chars: float) -> list[Source]:
    """The sources in their order, cut down to the first choices that fit."""
    kept: dict[int, list[Candidate]] = {}
    for index, candidate, total in choices:
        if total > chars:
            break
        kept.setdefault(index, []).append(candidate)
    return [sources[index]._replace(candidates=tuple(sorted(kept[index]))) for index in sorted(kept)]
