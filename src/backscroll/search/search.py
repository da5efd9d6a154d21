"""Searches a scope: for a literal text or a regular expression by scanning, and for words through the index."""

import heapq
import itertools
import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

from backscroll import jsonio
from backscroll.core.recall.passages import Passage, best_passage
from backscroll.core.tools.specs import MODES
from backscroll.errors import InvalidRequestError
from backscroll.log.branch import Branch
from backscroll.search import finders
from backscroll.search.dates import Period
from backscroll.search.describe import label
from backscroll.search.prefilter import Sieve, for_literal, for_regex, may_match
from backscroll.search.ranking import Ranked, Ranking, rank
from backscroll.search.related import with_related_words
from backscroll.search.scope import Scope
from backscroll.search.texts import Searched, searched_parts
from backscroll.store.base import Listing

MAX_QUERY = 2_000
_CONTEXT = 120
_WHOLE_UP_TO = 500  # A text this short is shown whole by a ranked hit.
_PER_PART = 3
_COUNTED = 1_000  # A scan stops when it has found this many matches more than it was asked for.
_CHECKED_FOR_PHRASE = 300  # Entries that hold all the words of a query.


class Query(NamedTuple):
    text: str
    mode: str = "literal"
    limit: int = 10
    offset: int = 0  # How many hits to pass over, for a later page.
    since: float | None = None
    until: float | None = None
    within: Collection[int] | None = None  # Entry numbers, for a scope of one conversation.
    part: int | None = None  # The index of the one part to search in those entries.

    @property
    def period(self) -> Period:
        return -math.inf if self.since is None else self.since, math.inf if self.until is None else self.until

    @property
    def is_dated(self) -> bool:
        return self.since is not None or self.until is not None


class Hit(NamedTuple):
    ref: str
    source: str
    line: int
    offset: int
    excerpt: str
    length: int  # Of the match at `offset`.
    conversation: str
    time: float


class Page(NamedTuple):
    hits: list[Hit]
    total: int
    is_exact: bool  # Otherwise there are at least `total` hits.


def search(scope: Scope, query: Query) -> Page:
    """The newest hits first, or the best first when ranked. Only a regex tells case apart."""
    if query.is_dated and query.text in ("", "*"):  # Every part of those days is a hit.
        return _scan(scope, query, lambda _: iter([(0, 0)]), [[]])
    if not isinstance(query.text, str) or not query.text.strip() or len(query.text) > MAX_QUERY:
        raise InvalidRequestError(f"query must have between 1 and {MAX_QUERY:,} characters, unless a date is given")
    if query.mode not in MODES:
        raise InvalidRequestError(f"mode must be one of {', '.join(MODES)}")
    if query.mode == "regex":
        return _scan(scope, query, finders.regex(query.text, scope.is_late), for_regex(query.text))
    if query.mode == "ranked" and (page := _ranked(scope, query)).total:
        return page
    # Punctuation, a piece of a word and the commonest words are not in the index, so a ranked search may end here too.
    return _scan(scope, query, finders.literal(query.text), for_literal(query.text))


def _scan(scope: Scope, query: Query, find: finders.Finder, sieve: Sieve) -> Page:
    most = query.offset + query.limit + _COUNTED
    each = (_matches(scope, listing, query, find, sieve, most) for listing in scope.listings)
    found = heapq.nlargest(most, itertools.chain.from_iterable(each), key=lambda match: match[1].time)
    # A part's first few hits come before any part's others, so that one long log does not crowd out the rest.
    order = sorted(range(len(found)), key=lambda at: found[at][0] >= _PER_PART)
    chosen = sorted(order[query.offset : query.offset + query.limit])
    return Page([found[at][1] for at in chosen], len(found), len(found) < most and not scope.gave_up)


def _matches(
    scope: Scope, listing: Listing, query: Query, find: finders.Finder, sieve: Sieve, most: int
) -> list[tuple[int, Hit]]:
    """A conversation's newest hits, each with its place among those of its part."""
    found: list[tuple[int, Hit]] = []
    if scope.is_late() or (branch := scope.branch(listing)) is None:
        return found
    log, numbers, firsts = branch.log, branch.lineage[::-1], 0
    if query.within is not None or query.is_dated:
        since, until = query.period
        numbers = [n for n in numbers if since <= log.tree.times[n] <= until and n in (query.within or (n,))]
    with scope.reading(listing.name):
        for number, data in log.raw(numbers):
            if scope.is_late() or (len(found) >= most and firsts >= query.offset + query.limit):
                break
            for part_ref in searched_parts(log, log.entry_from(number, data)) if may_match(data, sieve) else ():
                if query.part in (None, part_ref.at):
                    wanted = max(_PER_PART, most - len(found))
                    hits = list(itertools.islice(_hits(branch, Searched(part_ref), find), wanted))
                    found += enumerate(hits)
                    firsts += min(len(hits), _PER_PART)
    return found


def _hits(branch: Branch, part: Searched, find: finders.Finder) -> Iterator[Hit]:
    shown_until = -1
    for start, end in find(part.text):
        if start > shown_until:
            first, shown_until = _around(part.text, start, end)
            yield _hit(branch, part, (start, end), part.text[first:shown_until])


def _around(text: str, start: int, end: int) -> tuple[int, int]:
    """A match with the rest of its line, as far as that is near."""
    end = min(end, start + 4 * _CONTEXT)
    line_end = text.find("\n", end, end + _CONTEXT)
    return max(text.rfind("\n", 0, start) + 1, start - _CONTEXT), end + _CONTEXT if line_end < 0 else line_end


def _hit(branch: Branch, part: Searched, span: tuple[int, int], excerpt: str) -> Hit:
    (start, end), part_ref = map(part.offset, span), part.part_ref
    return Hit(
        part_ref.ref,
        label(part_ref),
        part.line(start),
        start,
        excerpt,
        end - start,
        branch.log.name,
        part_ref.entry.time,
    )


def _ranked(scope: Scope, query: Query) -> Page:
    """The entries that hold the query word for word come first."""
    ranking, phrase = rank(scope, jsonio.encodable(query.text), query.period), finders.literal(query.text.strip())
    entries = [each for each in ranking.entries if query.within is None or each.number in query.within]
    entries = with_related_words(scope, query.text, entries, ranking.weights)
    wanted, found, unseen = query.offset + query.limit, dict[Ranked, Hit](), set[Ranked]()

    likely = [(each, True) for each in entries if each.has_all][:_CHECKED_FOR_PHRASE]
    for ranked, is_exact in itertools.chain(likely, ((each, False) for each in entries)):
        # What indexing left of the time may be nothing, and a few hits are still better than none.
        if len(found) == wanted or (found and scope.is_late()):
            break
        if ranked not in found and (hit := _best_in(scope, ranked, query, ranking, phrase if is_exact else None)):
            found[ranked] = hit
        elif ranked not in found and not is_exact:
            unseen.add(ranked)
    return Page([*found.values()][query.offset :], len(entries) - len(unseen), ranking.is_whole and not scope.gave_up)


def _best_in(scope: Scope, ranked: Ranked, query: Query, ranking: Ranking, phrase: finders.Finder | None) -> Hit | None:
    """An entry's best hit. With `phrase`, only that counts."""
    if not (branch := scope.branch(ranked.listing)) or not branch.holds(ranked.number):
        return None
    choices = []
    with scope.reading(ranked.listing.name):
        (entry,) = branch.log.entries([ranked.number])
        for part in (Searched(each) for each in searched_parts(branch.log, entry) if query.part in (None, each.at)):
            if phrase is None:  # An entry that was found by its date or its meaning has an empty passage.
                choices.append((best_passage(part.text, ranking.weights, 2 * _CONTEXT), part))
            elif span := next(phrase(part.text), None):
                choices.append((Passage(0, *span, span), part))
    if not choices:
        return None
    passage, part = max(choices, key=lambda each: each[0].score)
    is_short = len(part.text) <= _WHOLE_UP_TO
    first, last = (0, _WHOLE_UP_TO) if is_short else _around(part.text, passage.start, passage.end)
    return _hit(branch, part, passage.rarest, part.text[first:last])
