"""Search for a person: across conversations and branches, and also in what is kept beside the history."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from backscroll.core import terms
from backscroll.core.recall.passages import best_passage
from backscroll.jsonio import Json
from backscroll.log.branch import request_of
from backscroll.log.log import Log
from backscroll.log.records import step_of
from backscroll.reports.inspection import every_branch
from backscroll.reports.trail.phrase import around
from backscroll.search import finders
from backscroll.search.scope import Scope
from backscroll.search.search import Hit, Query, search
from backscroll.store.base import Database, Listing

# Pins, prompts and summaries are few and important, so they go first. But many summaries must not bury the history.
_LEADING = 5
_BEST = 3  # They have no rank, so in a ranked search they follow this many of the history's hits.
_PASSAGE_CHARS, _PHRASE_CHARS = 240, 60


class _Beside(NamedTuple):
    """A text that is no item of the history."""

    ref: str  # Only a summary has one.
    source: str
    text: str
    time: float
    step: int | None = None  # The first step that could have sent it.


def search_store(store: Database, listings: Sequence[Listing], query: Query) -> Json:
    """One page of hits, with the total. It writes nothing, not even to the search index."""
    scope = Scope(store, listings, branch_of=every_branch, writes_index=False)
    # How many hits will lead is not known yet, so enough of the history's are asked for either way.
    start = max(0, query.offset - _LEADING)
    page = search(scope, query._replace(offset=start, limit=query.limit + _LEADING))
    matcher = _Matcher(query)
    beside = _hits_beside(scope, matcher)
    leading, trailing = beside[:_LEADING], beside[_LEADING:]
    ahead = min(_BEST, page.total) if query.mode == "ranked" else 0
    placed = [
        *enumerate(leading, ahead),
        *((at if at < ahead else at + len(leading), (hit, None)) for at, hit in enumerate(page.hits, start)),
        *enumerate(trailing, len(leading) + page.total),
    ]
    owners = {each.name: each.owner for each in listings}
    return {
        "hits": [
            hit._asdict() | {"owner": owners[hit.conversation], "step": step, **matcher.marks_in(hit.excerpt)}
            for place, (hit, step) in sorted(placed, key=lambda each: each[0])
            if query.offset <= place < query.offset + query.limit
        ],
        "total": page.total + len(beside),
        "exact": page.is_exact,
        "damaged": [f"conversation {name!r} is damaged: {cause}" for name, cause in scope.damaged.items()],
    }


class _Matcher:
    def __init__(self, query: Query) -> None:
        self._query = query
        self._find = finders.regex(query.text) if query.mode == "regex" else finders.literal(query.text)
        self._terms = terms.query_terms(query.text) if query.mode == "ranked" else set()

    def first_in(self, text: str) -> tuple[int, int] | None:
        """These texts are not ranked, so a ranked query has to have all its words close together."""
        if (span := next(self._find(text), None)) or not self._terms:
            return span
        passage = best_passage(text, dict.fromkeys(self._terms, 1), _PASSAGE_CHARS)
        return (passage.start, passage.end) if passage.score == len(self._terms) else None

    def marks_in(self, excerpt: str) -> Json:
        """Where the excerpt matches, and the `phrase` in it that can be followed through the steps."""
        spans = [span for span in self._find(excerpt) if span[0] < span[1]]
        phrase = excerpt[slice(*spans[0])] if spans else ""
        if not spans and (spans := sorted({each[:2] for each in terms.places(excerpt, self._terms)})):
            passage = best_passage(excerpt, dict.fromkeys(self._terms, 1), _PHRASE_CHARS)
            phrase = excerpt[passage.start : passage.end]
        return {"marks": spans, "phrase": self._query.text if self._query.mode == "literal" else phrase}


def _hits_beside(scope: Scope, matcher: _Matcher) -> list[tuple[Hit, int | None]]:
    """Many steps and conversations share a prompt or a pin, so each passage is listed once."""
    found: dict[tuple[str, str], tuple[Hit, int | None]] = {}
    for listing in scope.listings:
        with scope.reading(listing.name):
            for each in _texts_beside(branch.log) if (branch := scope.branch(listing)) else ():
                if span := matcher.first_in(each.text):
                    start, end = span
                    line, excerpt = each.text.count("\n", 0, start) + 1, around(each.text, start, end)
                    hit = Hit(each.ref, each.source, line, start, excerpt, end - start, listing.name, each.time)
                    found.setdefault((each.source, excerpt), (hit, each.step))
    return sorted(found.values(), key=lambda each: bool(each[0].ref))


def _texts_beside(log: Log) -> Iterator[_Beside]:
    steps, preambles = 0, set[bytes]()
    for record in log.records():
        if record.kind == "step":
            steps += 1
            if record.digest not in preambles:
                preambles.add(record.digest)
                texts = request_of(log, step_of(record)).system_texts()
                yield from (_Beside("", "system prompt", text, record.time, steps) for text in texts)
        elif record.kind == "board":
            pinned, step = log.pinned(record.seq), steps + 1 if steps < log.step_count else None
            state = [f"{key} = {value}" for key, value in pinned.state.items()]
            for source, kept in (("pin", pinned.pins), ("model's note", pinned.model_notes), ("state", state)):
                yield from (_Beside("", source, text, record.time, step) for text in kept)
    summaries = log.summaries(range(1, len(log.summary_records) + 1))
    for record, summary in reversed(list(zip(log.summary_records, summaries, strict=True))):
        yield _Beside(summary.ref, "summary", summary.text, record.time)
