"""Searches a scope: for a literal text or a regular expression by scanning, and for words through the index."""

import heapq
import itertools
import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

from backscroll import jsonio
from backscroll.core.entries import PartRef
from backscroll.errors import InvalidRequestError
from backscroll.log.branch import Branch
from backscroll.search import finders
from backscroll.search.describe import label
from backscroll.search.passages import best_passage
from backscroll.search.prefilter import Sieve, for_literal, for_regex, may_match
from backscroll.search.ranking import Ranking, rank
from backscroll.search.scope import Scope
from backscroll.search.texts import texts_of
from backscroll.store.base import Listing

MODES = ("literal", "regex", "ranked")
MAX_QUERY = 2_000
_CONTEXT = 120
_WHOLE_UP_TO = 500  # A text this short is shown whole by a ranked hit.
_PER_PART = 3
_COUNTED = 1_000  # A scan stops when it has found this many matches more than it was asked for.
_CHECKED_FOR_PHRASE, _LONGEST_PHRASE = 20, 4  # Hits, and words.


class Query(NamedTuple):
    text: str
    mode: str = "literal"
    limit: int = 10
    offset: int = 0  # How many hits to pass over, for a later page.
    since: float | None = None
    until: float | None = None
    within: Collection[int] | None = None  # Entry numbers, for a scope of one conversation.
    part: int | None = None  # The index of the one part to search in those entries.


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
    if not isinstance(query.text, str) or not query.text.strip() or len(query.text) > MAX_QUERY:
        raise InvalidRequestError(f"query must have between 1 and {MAX_QUERY:,} characters")
    if query.mode not in MODES:
        raise InvalidRequestError(f"mode must be one of {', '.join(MODES)}")
    if query.mode == "regex":
        return _scan(scope, query, finders.regex(query.text), for_regex(query.text))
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
    return Page([found[at][1] for at in chosen], len(found), len(found) < most)


def _matches(
    scope: Scope, listing: Listing, query: Query, find: finders.Finder, sieve: Sieve, most: int
) -> list[tuple[int, Hit]]:
    """A conversation's newest hits, each with its place among those of its part."""
    found: list[tuple[int, Hit]] = []
    if (branch := scope.branch(listing)) is None:
        return found
    log, numbers, firsts = branch.log, branch.lineage[::-1], 0
    if query.within is not None or query.since is not None or query.until is not None:
        since, until = query.since or -math.inf, query.until or math.inf
        numbers = [n for n in numbers if since <= log.tree.times[n] <= until and n in (query.within or (n,))]
    with scope.reading(listing):
        for number, data in log.raw(numbers):
            for part_ref, text in texts_of(log, log.entry_from(number, data)) if may_match(data, sieve) else ():
                if query.part in (None, part_ref.at):
                    hits = list(
                        itertools.islice(_hits(branch, part_ref, text, find), max(_PER_PART, most - len(found)))
                    )
                    found += enumerate(hits)
                    firsts += min(len(hits), _PER_PART)
            if len(found) >= most and firsts >= query.offset + query.limit:
                break
    return found


def _hits(branch: Branch, part_ref: PartRef, text: str, find: finders.Finder) -> Iterator[Hit]:
    shown_until, line, counted = -1, 1, 0
    for start, end in find(text):
        if start > shown_until:
            first, shown_until = _around(text, start, end)
            line, counted = line + text.count("\n", counted, start), start
            yield _hit(branch, part_ref, line, (start, end), text[first:shown_until])


def _around(text: str, start: int, end: int) -> tuple[int, int]:
    """A match with the rest of its line, as far as that is near."""
    end = min(end, start + 4 * _CONTEXT)
    line_end = text.find("\n", end, end + _CONTEXT)
    return max(text.rfind("\n", 0, start) + 1, start - _CONTEXT), end + _CONTEXT if line_end < 0 else line_end


def _hit(branch: Branch, part_ref: PartRef, line: int, span: tuple[int, int], excerpt: str) -> Hit:
    time = branch.log.tree.times[part_ref.entry.number]
    return Hit(part_ref.ref, label(part_ref), line, span[0], excerpt, span[1] - span[0], branch.log.name, time)


def _ranked(scope: Scope, query: Query) -> Page:
    ranking = rank(scope, jsonio.encodable(query.text), query.since, query.until)
    entries = [each for each in ranking.entries if query.within is None or each[1] in query.within]
    # A short query is often a name or a phrase, so among the best hits those that have it as written go first.
    phrase = finders.literal(query.text.strip()) if len(query.text.split()) <= _LONGEST_PHRASE else None
    wanted, total = max(query.offset + query.limit, _CHECKED_FOR_PHRASE if phrase else 0), len(entries)
    found: list[tuple[bool, Hit]] = []
    for listing, number in entries:
        if len(found) == wanted:
            break
        hit, branch = None, scope.branch(listing)
        with scope.reading(listing):
            if branch and branch.holds(number):
                hit = _best_in(branch, number, query, ranking, phrase if len(found) < _CHECKED_FOR_PHRASE else None)
        found += [hit] if hit else []
        total -= not hit
    hits = [hit for _, hit in sorted(found, key=lambda each: not each[0])]
    return Page(hits[query.offset : query.offset + query.limit], total, ranking.is_whole)


def _best_in(
    branch: Branch, number: int, query: Query, ranking: Ranking, phrase: finders.Finder | None
) -> tuple[bool, Hit] | None:
    """An entry's best hit, and whether that has the query as it was written."""
    (entry,) = branch.log.entries([number])
    choices = []
    for part_ref, text in texts_of(branch.log, entry):
        if query.part not in (None, part_ref.at):
            continue
        if phrase and (span := next(phrase(text), None)):
            choices.append((math.inf, part_ref, text, span, span))
        elif passage := best_passage(text, ranking.weights, 2 * _CONTEXT):
            choices.append((passage.score, part_ref, text, passage.rarest, (passage.start, passage.end)))
        else:  # It was found by its date or its meaning.
            choices.append((0, part_ref, text, (0, 0), (0, 0)))
    if not choices:
        return None
    score, part_ref, text, span, shown = max(choices, key=lambda each: each[0])
    first, last = (0, len(text)) if len(text) <= _WHOLE_UP_TO else _around(text, *shown)
    return score == math.inf, _hit(branch, part_ref, text.count("\n", 0, span[0]) + 1, span, text[first:last])
