"""Looks up the older text that a step's cue points at; `core/recalled.py` says when, and quotes what is found."""

import bisect
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from backscroll import jsonio
from backscroll.core.charter.voices import without_passing
from backscroll.core.draft import Draft
from backscroll.core.entries import Entry, PartRef
from backscroll.core.recalled import Cue, Quote, points_back
from backscroll.core.rounds import rounds_of
from backscroll.core.text import ERROR_LINE, ends, leaves, readable, unwrapped
from backscroll.log.branch import Branch
from backscroll.search.dates import day_of
from backscroll.search.describe import label
from backscroll.search.passages import Passage, best_passage
from backscroll.search.prefilter import for_literal, may_match
from backscroll.search.ranking import Ranking, rank
from backscroll.search.scope import Scope
from backscroll.search.search import MAX_QUERY
from backscroll.search.texts import texts_of

_READ, _QUOTED = 30, 12  # The most entries that are read, and the most passages that are offered.
_MATCH_CHARS, _PASSAGE_CHARS = 500, 800
_WHOLE = 1.5  # A text of up to this many times a passage's length is quoted whole.
# A word that only one entry holds weighs 1. A passage matches well if its words weigh this much in all,
_ENOUGH_FOR_QUESTION, _ENOUGH_FOR_ORDER = 1.8, 3.0
# or if one of them is this rare and they have this share of the weight of the user's words.
_RARE, _SHARE = 0.65, 0.3
# A rare word is enough by itself if it names something, as a ticket's number or an identifier does.
_NAME = re.compile(r"\d{3}|[a-z][A-Z_]|[A-Za-z]\d")
_BESIDE_BEST = 0.45  # A passage must score this share of the best one's score.
_FOR_RANK, _FOR_PROSE = 0.3, 1.15  # A passage gains from its entry's rank, and from being somebody's own words.
_SEQUEL_WITHIN, _SEQUEL_CHARS = 6, 300  # Entries, and characters.
_EMBEDDER_SECONDS = 0.5
_EARLIER_CALL_WITHIN = 3_000  # Entries.
_DAY = 86_400
_BREAK = re.compile(r"\n|(?<=[.!?。]) ?(?=\D)|\\n")


class _Match(NamedTuple):
    score: float
    branch: Branch
    part_ref: PartRef
    text: str


def quotes_for(cue: Cue, scope: Scope, home: Branch, draft: Draft) -> list[Quote]:
    """The best first."""
    results = filter(None, (_earlier_result(home, call) for call in cue.calls))
    earlier = [
        Quote(each.ref, "the earlier result of this call", without_passing(each.part.text))
        for each in results
        if each.entry.number <= draft.view.folded or each.key in draft.view.edits
    ]
    return [*earlier, *(_about(cue, scope, home, draft) if cue.words else ())]


def _about(cue: Cue, scope: Scope, home: Branch, draft: Draft) -> list[Quote]:
    ranking = rank(scope, jsonio.encodable(cue.words[:MAX_QUERY]), wait=_EMBEDDER_SECONDS, asked_in=cue.numbers)
    found = list[_Match]()
    for place, (branch, entry) in enumerate(itertools.islice(_not_sent(ranking, scope, draft), _READ)):
        is_in_view = scope.is_home(branch.log.name) and entry.number > draft.view.folded
        for part_ref, text in texts_of(branch.log, entry):
            if part_ref.part.kind == "media" or (is_in_view and part_ref.key not in draft.view.edits):
                continue
            text = without_passing(unwrapped(text))
            passage = best_passage(text, ranking.weights, _MATCH_CHARS)
            if passage and _matches_well(passage, text, part_ref, cue, ranking):
                score = (
                    passage.score * (1 + _FOR_RANK / (1 + place)) * (_FOR_PROSE if part_ref.part.kind == "text" else 1)
                )
                found.append(_Match(score, branch, part_ref, _widened(text, passage.start, passage.end)))
    found.sort(key=lambda each: -each.score)
    now, groups = home.log.tree.times[home.tip], list[list[Quote]]()
    for match in (each for each in found[:_QUOTED] if each.score >= found[0].score * _BESIDE_BEST):
        log = match.branch.log
        groups.append(quotes := [])
        for part_ref, text in ((match.part_ref, match.text), *_sequel(match.branch, match.part_ref, match.text)):
            then = log.tree.times[part_ref.entry.number]
            source = label(part_ref) + (f", {day_of(then)}" if log is not home.log or now - then > _DAY else "")
            quotes.append(Quote(scope.full_ref(log.name, part_ref.ref), source, text))
    return _unseen(groups, draft)


def _matches_well(passage: Passage, text: str, part_ref: PartRef, cue: Cue, ranking: Ranking) -> bool:
    if passage.score >= (_ENOUGH_FOR_QUESTION if cue.is_question else _ENOUGH_FOR_ORDER):
        return True
    if passage.highest >= _RARE and _NAME.search(text, *passage.rarest):
        return True
    # Code and logs share a rare word with an order by chance far more often than what somebody said does.
    is_wanted = cue.is_question or part_ref.part.kind == "text"
    whole = sum(ranking.weights.values()) + ranking.absent
    return is_wanted and passage.highest >= _RARE and passage.score >= whole * _SHARE


def _sequel(branch: Branch, part_ref: PartRef, text: str) -> list[tuple[PartRef, str]]:
    """What a passage would mislead without: a call's result, or what the model made of an error."""
    part, lineage = part_ref.part, branch.lineage
    if not (part.kind == "call" or (part.kind == "result" and (part.failed or ERROR_LINE.search(text)))):
        return []
    start = bisect.bisect(lineage, part_ref.entry.number)
    after = branch.log.entries([n for n in lineage[start : start + _SEQUEL_WITHIN] if n <= branch.log.stored[1]])
    if part.kind == "call":
        sequels = _results_of(part_ref, after)
    else:
        sequels = (each for entry in after if entry.role == "model" for each in entry.part_refs("text"))
    shown = ((each, without_passing(unwrapped(each.part.text)).strip()) for each in sequels)
    return [(each, ends(words, _SEQUEL_CHARS)) for each, words in itertools.islice(shown, 1) if words]


def _results_of(call: PartRef, after: Iterable[Entry]) -> Iterator[PartRef]:
    """Ids alone cannot pair them, since Gemini's and Ollama's calls have none."""
    exchanges = rounds_of([call.entry, *after]).exchanges
    return (each.result for each in exchanges if each.result and each.call and each.call.key == call.key)


def _not_sent(ranking: Ranking, scope: Scope, draft: Draft) -> Iterator[tuple[Branch, Entry]]:
    shortened = {number for number, _ in draft.view.edits} - {draft.entries[-1].number}
    for listing, number in ranking.entries:
        if scope.is_home(listing.name) and number > draft.view.folded and number not in shortened:
            continue
        if (branch := scope.branch(listing)) and branch.holds(number):
            entries = []
            with scope.reading(listing):
                entries = list(branch.log.entries([number]))
            yield from ((branch, entry) for entry in entries if entry.role != "system")


def _widened(text: str, start: int, end: int) -> str:
    """The matches with the whole lines or sentences around them. What follows a match tells more than what precedes."""
    if len(text) <= _PASSAGE_CHARS * _WHOLE:
        return text
    spare = _PASSAGE_CHARS - (end - start)
    first = max(0, min(start - spare // 3, len(text) - _PASSAGE_CHARS))
    last = min(len(text), first + _PASSAGE_CHARS)
    if first and (opening := _BREAK.search(text, first, start)):
        first = opening.end()
    if last < len(text):
        last = max((each.start() for each in _BREAK.finditer(text, end, last)), default=last)
    return "…" * bool(first) + text[first:last] + "…" * (last < len(text))


def _unseen(groups: list[list[Quote]], draft: Draft) -> list[Quote]:
    """Without those that the request, or a better quote, already has most of. A group is a quote and its sequel."""
    if not groups:
        return []
    view = draft.view
    parts = (each for entry in draft.entries for each in entry.part_refs())
    texts = (view.edits[each.key].text if each.key in view.edits else readable(each.part) for each in parts)
    ours = [each.text for each in view.front] + [each.text for each in view.notes]
    seen = " ".join(" ".join([*ours, *texts]).split())
    kept = list[Quote]()
    for group in groups:
        for quote in group:
            pieces = [" ".join(piece.split()) for piece in _BREAK.split(quote.text.strip("…"))]
            is_new = sum(len(piece) for piece in pieces if piece not in seen) > 0.15 * sum(map(len, pieces))
            # Many calls get the same refusal, and without its own this one would pass for done.
            is_needed = kept[-1:] == group[:1] and all(each.ref != quote.ref for each in kept)
            if is_new or is_needed:
                kept.append(quote)
                seen += " " + " ".join(pieces)
    return kept


def _earlier_result(home: Branch, call: PartRef) -> PartRef | None:
    """The last real answer to the same call."""
    log, asked = home.log, jsonio.parse(call.part.text) or call.part.text
    sieve = for_literal(max((str(value) for _, value in leaves(asked)), key=len, default=call.part.name))
    recent = [number for number in home.lineage[-_EARLIER_CALL_WITHIN:] if number <= log.stored[1]]
    turns = [number for number in reversed(recent) if log.tree.role(number) == "model" and number < call.entry.number]
    for number, data in log.raw(turns):
        for same in log.entry_from(number, data).part_refs("call") if may_match(data, sieve) else ():
            if same.part.name == call.part.name and (jsonio.parse(same.part.text) or same.part.text) == asked:
                after = log.entries(recent[recent.index(number) + 1 :][:20])
                result = next(_results_of(same, after), None)
                if result and not (result.part.failed or points_back(result)):
                    return result
    return None
