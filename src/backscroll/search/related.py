"""Orders the best entries of a search again, crediting a word that is related to one of the query's: "dog" for "pets".

One vector for a whole message blurs that. It takes a vector for each word, so it is done only with the local model.
"""

import re
from collections.abc import Mapping

from backscroll.core.terms import terms_of
from backscroll.search.ranking import Ranked
from backscroll.search.scope import Scope
from backscroll.search.texts import indexed_text

_WORD = re.compile(r"\b[^\W\d_]{3,20}\b")
_ENTRIES, _CHARS, _ASKED = 30, 400, 12  # How many entries are read, how much of each, and how many words of the query.
_UNRELATED, _WEIGHT = 0.2, 1.0


def with_related_words(scope: Scope, query: str, entries: list[Ranked], weights: Mapping[str, float]) -> list[Ranked]:
    model, best = scope.embedder and scope.embedder.local, entries[:_ENTRIES]
    if not model or not any(each.closeness for each in best):  # Then it has not answered, and may not be loaded.
        return entries
    held = [_words_in(scope, each) for each in best]
    vocabulary, scores = sorted(set[str]().union(*held)), [each.score for each in best]
    for word in sorted(_words(query))[:_ASKED] if vocabulary else ():
        terms, likeness = terms_of(word), dict(zip(vocabulary, model.likeness(word, vocabulary), strict=True))
        weight = _WEIGHT * max(weights.get(term, 1) for term in terms)
        for at, words in enumerate(held):
            if words and terms.isdisjoint(terms_of(" ".join(words))):
                scores[at] += weight * max(0, max(map(likeness.__getitem__, words)) - _UNRELATED)
    return [best[at] for at in sorted(range(len(best)), key=lambda at: -scores[at])] + entries[_ENTRIES:]


def _words_in(scope: Scope, ranked: Ranked) -> set[str]:
    with scope.reading(ranked.listing.name):
        if (branch := scope.branch(ranked.listing)) and branch.holds(ranked.number):
            return _words(indexed_text(branch.log, next(branch.log.entries([ranked.number])))[:_CHARS])
    return set()


def _words(text: str) -> set[str]:
    return set(filter(terms_of, _WORD.findall(text.lower())))
