"""Ranks entries for a query, from the index alone.

An entry scores for each of the query's terms that it holds, and more for a rare one. An answer often lacks the words
of its question, so it also gets a share of what its neighbours hold, and of what its whole conversation does.
"""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from backscroll.search import dates, indexing
from backscroll.search.scope import Scope
from backscroll.search.terms import query_terms
from backscroll.store import index
from backscroll.store.base import Listing
from backscroll.store.full_text import EVERY_ROW, NUMBER_BITS, Posting, row_of, rows_of, scope_of

_MOST_TERMS = 32
# A term that more entries hold than this is common. Only its newest few that hold a rarer term too are read.
_MOST_POSTINGS, _POSTINGS_OF_COMMON = 1_000, 300
# How much a neighbour counts, by its distance. They are in rising order, so that the strongest is read last.
_NEIGHBOURS = {2: 0.3, -2: 0.4, 1: 0.4, -1: 0.6}
_NEIGHBOUR_SHARE = 0.15
_COMMON = 0.3  # A term that this share of all entries holds says nothing about its neighbours.
# What an entry gains of its conversation's best score, and of the weight of all the terms that the conversation holds.
_BEST_SHARE, _COVERED_SHARE = 0.2, 0.12
_RARITY_POWER = 0.8  # Under 1, several words count for more against one rare word.
# An entry with few terms says little, and one with very many holds a query's terms by chance.
_SHORT, _LONG, _LENGTH_POWER = 30, 60, 0.15
_MEANING_WEIGHT, _NEAREST = 0.5, 300
_PERIOD = " period"  # Stands for the date that a query names. No term has a space.
_NUMBER = 2**NUMBER_BITS - 1


class Ranking(NamedTuple):
    entries: list[tuple[Listing, int]]  # Conversations and entry numbers, the best first.
    weights: dict[str, float]  # Each term's rarity. A term that only one entry holds has 1.
    absent: int  # How many of the query's terms no entry holds.
    is_whole: bool  # Whether every entry that holds a term is listed.


class _Found:
    """The entries that hold each term."""

    def __init__(self) -> None:
        self.postings: defaultdict[str, dict[int, Posting]] = defaultdict(dict)
        self.counts = Counter[str]()
        self.size = 0  # The entries that were searched.

    def add(self, term: str, postings: list[Posting], count: int) -> None:
        self.postings[term].update((each.row, each) for each in postings)
        self.counts[term] += count

    def leave_out(self, row: int) -> None:
        self.size -= 1
        self.counts.subtract(term for term, held in self.postings.items() if held.pop(row, None))


def rank(
    scope: Scope,
    query: str,
    since: float | None = None,
    until: float | None = None,
    *,
    wait: float = 5.0,
    asked_in: Collection[int] = (),
) -> Ranking:
    """`wait` is how many seconds the embedder gets. `asked_in` numbers the entries that hold the query itself."""
    terms = sorted(query_terms(query), key=lambda term: (-len(term), term))[:_MOST_TERMS]
    period, found = dates.period_in(query, time.time()), _Found()
    by_key = {each.key: each for each in scope.listings}
    _read_unindexed(scope, terms, period, found)
    if indexed := [each for each in scope.listings if each.indexed]:
        _read_index(scope, indexed, terms, found, whole=since is not None or until is not None)
    if period and indexed:
        dated = index.written_between(scope.store, [each.key for each in indexed], *period, _MOST_POSTINGS)
        found.add(_PERIOD, dated, len(dated))
    for home in (each for each in scope.listings if scope.is_home(each.name)):
        for number in (number for number in asked_in if scope.home and number <= scope.home.log.stored[1]):
            found.leave_out(row_of(home.key, number))

    most = math.log(1 + found.size) or 1
    weights = {term: math.log(1 + found.size / count) / most for term, count in sorted(found.counts.items()) if count}
    postings = {row: each for held in found.postings.values() for row, each in held.items()}
    softened = {term: weight**_RARITY_POWER for term, weight in weights.items()}
    own = _by_words(found, softened, postings)
    if scope.embedder and indexed:
        nearest = scope.embedder.similarities(scope.store, indexed, query, wait, _NEAREST)
        postings |= {each.row: each for each, _ in nearest}
        _add_meaning(own, nearest)
    scores = _with_conversations(
        {row: score for row, score in own.items() if row >> NUMBER_BITS in by_key}, found, softened
    )
    rows = [row for row in scores if (since or -math.inf) <= postings[row].time <= (until or math.inf)]
    rows.sort(key=lambda row: (scores[row], postings[row].time, row), reverse=True)
    weights.pop(_PERIOD, None)
    return Ranking(
        [(by_key[row >> NUMBER_BITS], row & _NUMBER) for row in rows],
        weights,
        len(terms) - len(weights),
        all(len(found.postings[term]) >= count for term, count in found.counts.items()),
    )


def _read_unindexed(scope: Scope, terms: list[str], period: dates.Period | None, found: _Found) -> None:
    caught_up: dict[int, Listing] = {}
    for listing in _behind(scope):
        if branch := scope.branch(listing):
            with scope.reading(listing):
                if scope.writes_index:
                    listing = caught_up[listing.key] = indexing.catch_up(branch.log, listing)
                for row, at, held in indexing.documents(branch.log, listing, branch.log.stored[1]):
                    found.size += 1
                    is_dated = period and held and period[0] <= at < period[1]
                    for term in [*(term for term in terms if term in held), *([_PERIOD] if is_dated else [])]:
                        found.add(term, [Posting(row, at, len(held))], 1)
    scope.listings = [caught_up.get(each.key, each) for each in scope.listings]


def _behind(scope: Scope) -> Iterator[Listing]:
    yield from (each for each in scope.listings if scope.is_home(each.name))
    yield from index.has_unindexed(scope.store, [each for each in scope.listings if not scope.is_home(each.name)])


def _read_index(scope: Scope, listings: list[Listing], terms: list[str], found: _Found, *, whole: bool) -> None:
    """With `whole` no posting is passed over, since the newest may all be outside the dates that were asked for."""
    groups: defaultdict[str, list[Listing]] = defaultdict(list)
    for each in listings:
        groups[scope_of(each.key, each.owner)].append(each)
        found.size += each.indexed
    full_text, limit = scope.store.full_text, 2**31 if whole else _MOST_POSTINGS
    for name, group in groups.items():
        is_all = group[0].owner is None or len(group) > 1
        rows = EVERY_ROW if is_all else rows_of(group[0].key)
        with scope.store.reading() as sql:
            counts = {term: full_text.count(sql, name, [term], rows) for term in terms}
            present = sorted((term for term in terms if counts[term]), key=counts.__getitem__)
            rarer = [term for term in present if counts[term] <= limit] or present[:1]
            for term in present:
                beside, most = ([], limit) if term in rarer else (rarer, _POSTINGS_OF_COMMON)
                found.add(term, full_text.postings(sql, name, term, rows, most, beside), counts[term])


def _by_words(found: _Found, weights: dict[str, float], postings: dict[int, Posting]) -> dict[int, float]:
    own: defaultdict[int, float] = defaultdict(float)
    for term, weight in weights.items():
        for row in found.postings[term]:
            own[row] += weight
    scores = dict(own)
    for term, weight in weights.items():
        held, borrowed = found.postings[term], dict[int, float]()
        for distance, share in _NEIGHBOURS.items() if found.counts[term] < found.size * _COMMON else ():
            borrowed |= {row - distance: share for row in held}
        for row in (borrowed.keys() & own.keys()) - held.keys():
            scores[row] += weight * borrowed[row]
    for row in scores:
        length = max(1, postings[row].length)
        scores[row] *= min(1, length / _SHORT, _LONG / length) ** _LENGTH_POWER
    for distance, share in _NEIGHBOURS.items():
        for row in own.keys() & {row - distance for row in own}:
            scores[row] += _NEIGHBOUR_SHARE * share * own[row + distance]
    return scores


def _add_meaning(own: dict[int, float], nearest: list[tuple[Posting, float]]) -> None:
    """Cosines differ from model to model, so they are spread between nothing and the best score by words."""
    if nearest:
        best, highest, lowest = max(own.values(), default=1), nearest[0][1], max(0, nearest[-1][1])
        lowest = lowest if highest > lowest else 0
        for posting, cosine in nearest:
            if cosine > lowest:
                share = (cosine - lowest) / (highest - lowest)
                own[posting.row] = own.get(posting.row, 0) + _MEANING_WEIGHT * best * share


def _with_conversations(own: dict[int, float], found: _Found, weights: dict[str, float]) -> dict[int, float]:
    gains = {row >> NUMBER_BITS: _BEST_SHARE * own[row] for row in sorted(own, key=own.__getitem__)}
    for term, weight in weights.items():
        for key in {row >> NUMBER_BITS for row in found.postings[term]} & gains.keys():
            gains[key] += _COVERED_SHARE * weight
    return {row: score + gains[row >> NUMBER_BITS] for row, score in own.items()}
