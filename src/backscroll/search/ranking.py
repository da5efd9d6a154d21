"""Ranks entries for a query, from the index alone.

An entry scores for each of the query's terms that it holds, and more for a rare one. An answer often lacks the words
of its question, so it also gets a share of what its neighbours hold, and of what its whole conversation does.
"""

import functools
import math
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from backscroll.core.credentials import mask_credentials
from backscroll.core.terms import joined_terms, places, query_terms
from backscroll.search import dates, indexing
from backscroll.search.indexing import PARTLY, SPEAKER, STATED
from backscroll.search.scope import Scope
from backscroll.search.texts import indexed_text
from backscroll.store import index
from backscroll.store.base import Listing
from backscroll.store.full_text import ALL_TIME, EVERY_ROW, NUMBER_BITS, Posting, row_of, rows_of, scope_of

_MOST_TERMS = 32
# A term that more entries hold than this is common. Only its newest few that hold a rarer term too are read.
_MOST_POSTINGS, _POSTINGS_OF_COMMON = 1_000, 300
_MOST_PARTLY = 3  # The newest entries that are read because the index has only some of their terms.
# How much a neighbour counts, by its distance. They are in rising order, so that the strongest is read last.
_NEIGHBOURS = {2: 0.3, -2: 0.4, 1: 0.4, -1: 0.6}
_NEIGHBOUR_SHARE = 0.15
_COMMON = 0.3  # A term that this share of all entries holds says nothing about its neighbours.
# What an entry gains of its conversation's best score, and of the weight of all the terms that the conversation holds.
_BEST_SHARE, _COVERED_SHARE = 0.2, 0.12
_RARITY_POWER = 0.8  # Under 1, several words count for more against one rare word.
# An entry with few terms says little, and one with very many holds a query's terms by chance.
_SHORT, _LONG, _LENGTH_POWER = 30, 60, 0.15
_MEANING_WEIGHT, _NEAREST = 1.5, 300
_NEAR_NEIGHBOURS = {
    0: 1.0,
    -1: 0.3,
    1: 0.15,
}  # How much the closeness in meaning of an entry and its neighbours counts.
_FOR_SPEAKER = 1.3  # For what was said by someone whom the query names.
_PERIOD = " period"  # Stands for the date that a query names. No term has a space.
_AFTERWARDS = 3 * 86_400  # People speak of a day's events for some days afterwards.
_NUMBER = 2**NUMBER_BITS - 1


class Ranked(NamedTuple):
    listing: Listing
    number: int
    time: float
    score: float
    has_all: bool  # Whether it holds every term of the query.
    closeness: float  # In meaning, from 0 for an unrelated text to 1.


class Ranking(NamedTuple):
    entries: list[Ranked]  # The best first.
    weights: dict[str, float]  # Each term's rarity. A term that only one entry holds has 1.
    absent: int  # How many of the query's terms no entry holds.
    is_whole: bool  # Whether every entry that holds a term is listed.


class _Found:
    """The entries that hold each term."""

    def __init__(self) -> None:
        self.postings: defaultdict[str, dict[int, Posting]] = defaultdict(dict)
        self.counts = Counter[str]()
        self.size = 0  # The entries that were searched.
        self.partly: list[Posting] = []  # Entries of which the index has only some terms.
        self.spoken: set[int] = set()  # The rows whose speaker the query names.

    def add(self, term: str, postings: list[Posting], count: int) -> None:
        self.postings[term].update((each.row, each) for each in postings)
        self.counts[term] += count

    def leave_out(self, row: int) -> None:
        self.size -= 1
        self.counts.subtract(term for term, held in self.postings.items() if held.pop(row, None))


def rank(
    scope: Scope,
    query: str,
    within: dates.Period = ALL_TIME,
    *,
    now: float | None = None,
    wait: float = 5.0,
    asked_in: Collection[int] = (),
    stated: bool = False,
) -> Ranking:
    """`wait` is how many seconds the embedder gets. `asked_in` numbers the entries that hold the query itself.

    With `stated`, words count only where the user stated them, and a date in the query is just words.
    """
    query, field, found = mask_credentials(query), STATED if stated else "", _Found()
    terms = [field + term for term in sorted(query_terms(query), key=lambda term: (-len(term), term))[:_MOST_TERMS]]
    named = None if stated else dates.period_in(query, now or time.time(), scope.timezone)
    period = named and (named[0], named[1] + _AFTERWARDS)
    # An entry gains by these, but lacks nothing without them.
    joined = [] if stated else sorted(joined_terms(query) - {*terms})[: _MOST_TERMS - len(terms)]
    _read_unindexed(scope, terms + joined, period, found)
    by_key = {each.key: each for each in scope.listings}
    if indexed := [each for each in scope.listings if each.indexed]:
        _read_index(scope, indexed, terms, joined, within, found)
    if period and indexed:
        dated = index.written_between(scope.store, [each.key for each in indexed], *period, _MOST_POSTINGS)
        found.add(_PERIOD, dated, len(dated))
    if not stated:
        _read_partly_indexed(scope, by_key, terms, found)
    for home in (each for each in scope.listings if scope.is_home(each.name)):
        for number in (number for number in asked_in if scope.home and number <= scope.home.log.stored[1]):
            found.leave_out(row_of(home.key, number))
    postings = {row: each for held in found.postings.values() for row, each in held.items()}
    with_all = {row for row in postings if all(row in found.postings[term] for term in terms)}
    if stated and asked_in:  # An earlier asking, even without its question mark, has the query's terms and no other.
        for row in (row for row in with_all if postings[row].length <= len(terms)):
            found.leave_out(row)

    most = math.log(1 + max(1, found.size))
    weights = {term: math.log(1 + max(1, found.size) / n) / most for term, n in sorted(found.counts.items()) if n}
    softened = {term: weight**_RARITY_POWER for term, weight in weights.items()}
    own, closeness = _by_words(found, softened, postings), {}
    if scope.embedder and indexed:
        nearest = scope.embedder.nearest(scope.store, indexed, query, wait, _NEAREST)
        postings |= {each.row: each for each, _ in nearest}
        closeness = {each.row: close for each, close in nearest}
        for row in closeness.keys() | own.keys():
            near = sum(share * closeness.get(row + distance, 0) for distance, share in _NEAR_NEIGHBOURS.items())
            own[row] = own.get(row, 0) + _MEANING_WEIGHT * near
    own |= {row: own[row] * _FOR_SPEAKER for row in found.spoken & own.keys()}
    scores = _with_conversations({row: own[row] for row in own if row >> NUMBER_BITS in by_key}, found, softened)
    rows = [row for row in scores if within[0] <= postings[row].time <= within[1]]
    rows.sort(key=lambda row: (scores[row], postings[row].time, row), reverse=True)
    weights.pop(_PERIOD, None)
    return Ranking(
        [
            Ranked(
                by_key[row >> NUMBER_BITS],
                row & _NUMBER,
                postings[row].time,
                scores[row],
                row in with_all,
                closeness.get(row, 0),
            )
            for row in rows
        ],
        {term.removeprefix(field): weight for term, weight in weights.items()},
        sum(term not in weights for term in terms),
        all(
            len(held) >= found.counts[term] or len(held) < _POSTINGS_OF_COMMON for term, held in found.postings.items()
        ),
    )


def _read_unindexed(scope: Scope, terms: list[str], period: dates.Period | None, found: _Found) -> None:
    caught_up: dict[int, Listing] = {}
    for listing in _behind(scope):
        if not scope.is_late() and (branch := scope.branch(listing)):
            with scope.reading(listing.name):
                if scope.writes_index:
                    listing = caught_up[listing.key] = indexing.catch_up(branch.log, listing, scope.is_late)
                for row, at, length, held in indexing.documents(branch.log, listing):
                    if scope.is_late():
                        break
                    found.size += 1
                    found.partly += [Posting(row, at, length)] if PARTLY in held else []
                    found.spoken.update(row for term in terms if SPEAKER + term in held)
                    is_dated = period and held and period[0] <= at < period[1]
                    for term in [*(term for term in terms if term in held), *([_PERIOD] if is_dated else [])]:
                        found.add(term, [Posting(row, at, length)], 1)
    scope.listings = [caught_up.get(each.key, each) for each in scope.listings]


def _behind(scope: Scope) -> Iterator[Listing]:
    yield from (each for each in scope.listings if scope.is_home(each.name))
    yield from index.has_unindexed(scope.store, [each for each in scope.listings if not scope.is_home(each.name)])


def _read_index(
    scope: Scope, listings: list[Listing], terms: list[str], joined: list[str], within: dates.Period, found: _Found
) -> None:
    groups: defaultdict[str, list[Listing]] = defaultdict(list)
    for each in listings:
        groups[scope_of(each.key, each.owner)].append(each)
        found.size += each.indexed
    full_text = scope.store.full_text
    for name, group in groups.items():
        rows = EVERY_ROW if group[0].owner is None or len(group) > 1 else rows_of(group[0].key)
        with scope.store.reading() as sql:
            read = functools.partial(full_text.postings, sql, name, rows, within)
            counts = {term: full_text.count(sql, name, rows, term) for term in terms + joined}
            present = sorted(filter(counts.__getitem__, counts), key=counts.__getitem__)
            rarer = [term for term in present if counts[term] <= _MOST_POSTINGS] or present[:1]
            found.partly += read(_MOST_POSTINGS, [PARTLY])
            if present:
                found.spoken.update(each.row for each in read(_MOST_POSTINGS, [SPEAKER + term for term in present]))
            # These may hold the query word for word, so none is passed over for being old.
            with_all = read(_MOST_POSTINGS, *([term] for term in terms)) if len(rarer) < len(present) else []
            for term in present:
                held = read(_MOST_POSTINGS, [term]) if term in rarer else read(_POSTINGS_OF_COMMON, [term], rarer)
                found.add(term, held + with_all * (term in terms), counts[term])


def _read_partly_indexed(scope: Scope, listings: dict[int, Listing], terms: list[str], found: _Found) -> None:
    partly = (each for each in found.partly if each.row >> NUMBER_BITS in listings)
    for posting in sorted(partly, key=lambda each: (each.time, each.row))[-_MOST_PARTLY:]:
        listing = listings[posting.row >> NUMBER_BITS]
        lacking = {term for term in terms if posting.row not in found.postings[term]}
        if lacking and not scope.is_late() and (branch := scope.branch(listing)):
            with scope.reading(listing.name):
                for entry in branch.log.entries([posting.row & _NUMBER]):
                    for term in {term for _, _, term in places(indexed_text(branch.log, entry), lacking)}:
                        found.add(term, [posting], 1)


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


def _with_conversations(own: dict[int, float], found: _Found, weights: dict[str, float]) -> dict[int, float]:
    gains = {row >> NUMBER_BITS: _BEST_SHARE * own[row] for row in sorted(own, key=own.__getitem__)}
    for term, weight in weights.items():
        for key in {row >> NUMBER_BITS for row in found.postings[term]} & gains.keys():
            gains[key] += _COVERED_SHARE * weight
    return {row: score + gains[row >> NUMBER_BITS] for row, score in own.items()}
