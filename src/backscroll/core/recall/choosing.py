"""What automatic recall quotes: which passages match well, and what must come with one so that it does not mislead.

A term's *weight* is its rarity among the entries that were searched. One that only a single entry holds weighs 1.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from backscroll.core.charter.voices import own_words, without_passing
from backscroll.core.draft import Draft
from backscroll.core.entries import Entry, PartRef
from backscroll.core.recall.envelopes import Envelope
from backscroll.core.recall.passages import BREAK, Passage, best_passage, ends_in_question, statements_in, widened
from backscroll.core.recalled import Cue, Quote
from backscroll.core.record.calls import call_in
from backscroll.core.record.reading import readings_of
from backscroll.core.record.superseding import is_same
from backscroll.core.rounds import rounds_of
from backscroll.core.spelling import unescaped
from backscroll.core.terms import places, query_terms, substance
from backscroll.core.text import ERROR_LINE, ends, readable, unwrapped

T = TypeVar("T")

# The most entries that are read for one search.
READ = 30
NEARBY = 8  # The entries on each side of a passage in which its call or its sequel is looked for.
HOPS = 3  # Through how many changes a statement is traced.
OF_PERIOD = 10  # The most messages that stand for a day that the user asks about.
_QUOTED, _ASKINGS, _MOST_NAMES, _HEADING_CHARS = 12, 2, 5, 60
_ALIKE, _FEW_TERMS = 2, 12  # Longer messages share words by chance.
_MATCH_CHARS, _PASSAGE_CHARS, _ANSWER_CHARS, _SEQUEL_CHARS = 500, 800, 1_200, 300
# A passage matches well if its words weigh this much in all,
_ENOUGH_FOR_QUESTION, _ENOUGH_FOR_ORDER = 1.8, 3.0
# or if one of them is this rare and they have this share of the weight of the user's words,
_RARE, _SHARE = 0.65, 0.3
# or if it has this share of a question's words, however common (one is enough only if the user stated it),
_MOST = 0.6
# or if it is this close in meaning, and among the closest few.
_CLOSE, _BY_MEANING, _FOR_CLOSENESS = 0.3, 3, 2.0
# A rare word is enough by itself if it names something, as a ticket's number or an identifier does.
_NAME = re.compile(r"\d{3}|[a-z][A-Z_]|[A-Za-z]\d")
_BESIDE_BEST = 0.45  # A passage must score this share of the best one's score.
_FOR_RANK, _FOR_PROSE = 0.3, 1.15  # A passage gains from its entry's rank, and from being somebody's own words.
# A later statement may be about the same thing if it shares a word this rare. The likeliest few are quoted.
_SAME_THING, _CHANGES, _BESIDE_LIKELIEST = 0.55, 4, 0.5


class Candidate(NamedTuple):
    """A part of an older entry, with the text that may be quoted from it."""

    conversation: str
    part_ref: PartRef
    text: str
    closeness: float = 0  # In meaning, to what was searched for.
    remark: str = ""  # How it stands to what came before or after it.

    @property
    def key(self) -> tuple[str, int, int]:
        return self.conversation, *self.part_ref.key

    @property
    def order(self) -> tuple[float, int]:
        return self.part_ref.entry.time, self.part_ref.entry.number

    @property
    def is_users(self) -> bool:
        return self.part_ref.entry.from_user and self.part_ref.part.kind == "text"

    @property
    def is_statement(self) -> bool:
        return self.is_users and bool(statements_in(self.text))

    def cut(self) -> "Candidate":
        return self._replace(text=ends(self.text, _SEQUEL_CHARS))


class Search(NamedTuple):
    """What one search found, the best first."""

    candidates: list[Candidate]
    weights: Mapping[str, float]
    absent: int  # How many of the query's terms no entry holds.


def quotable(part_ref: PartRef, envelope: Envelope) -> str:
    text = without_passing(unwrapped(readable(part_ref.part)))
    is_users = part_ref.entry.from_user and part_ref.part.kind == "text"
    return unescaped(envelope.stripped(text) if is_users else text).text.strip()


def matches(cue: Cue, everything: Search, stated: Search) -> list[Candidate]:
    """The passages that match the user's words well, the best first."""
    scored: dict[tuple[str, int, int], tuple[float, Candidate]] = {}
    chars = _ANSWER_CHARS if cue.is_question else _PASSAGE_CHARS
    for search in (everything, stated):
        closest = _closest(search.candidates, _BY_MEANING)
        for place, each in enumerate(search.candidates):
            passage = best_passage(each.text, search.weights, _MATCH_CHARS)
            if each.key in closest or _matches_well(passage, each, cue, search, is_stated=search is stated):
                # Nearly every word is rare among the user's statements, so those weights cannot be compared.
                words = passage if search is everything else best_passage(each.text, everything.weights, _MATCH_CHARS)
                score = (words.score + _FOR_CLOSENESS * each.closeness) * (1 + _FOR_RANK / (1 + place))
                score *= _FOR_PROSE if each.part_ref.part.kind == "text" else 1
                if score > scored.get(each.key, (0,))[0]:
                    scored[each.key] = score, each._replace(text=widened(each.text, passage, chars))
    found = sorted(scored.values(), key=lambda each: -each[0])
    # An earlier asking has all of a question's words and none of its answer, so it must not set the standard.
    asked = query_terms(cue.words)
    askings = [each for _, each in found if each.is_users and _repeats(each.text, asked)]
    found = _varied([each for each in found if each[1] not in askings], asked)[:_QUOTED]
    bar = found[0][0] * _BESIDE_BEST if found else 0
    if not cue.is_question:
        return [each for score, each in found if score >= bar]
    # Replies that echo a question outscore the statement that answers it.
    good = [each for score, each in found if score >= bar or each.is_statement]
    return [*_for_each_name(everything), *good, *askings[:_ASKINGS]]


def _repeats(message: str, asked: set[str]) -> bool:
    """Whether an earlier message states nothing that this one lacks, or is a long one from the same template."""
    stated = query_terms(statements_in(message))
    words = set(filter(str.isalpha, stated))
    return stated <= asked or (len(words) > _FEW_TERMS and len(words & asked) >= _MOST * len(words))


def _for_each_name(search: Search) -> Iterator[Candidate]:
    """A message that asks about several numbered things, such as tickets, gets a short passage for each.

    The number is often at the top of a text, and what is asked about it far below.
    """
    names = [term for term, weight in search.weights.items() if weight >= _SAME_THING and _NAME.search(term)]
    others = {term: weight for term, weight in search.weights.items() if term not in names}
    if not 1 < len(names) <= _MOST_NAMES:
        return
    asked_about = [(each, best_passage(each.text, others, _MATCH_CHARS)) for each in search.candidates]
    for name in names:
        holders = [(each, about) for each, about in asked_about if any(places(each.text, [name]))]
        for each, about in sorted(holders, key=lambda holder: -holder[1].score)[:1]:
            text = widened(each.text, about, _SEQUEL_CHARS)
            heading = widened(each.text, best_passage(each.text, {name: 1}, 0), _HEADING_CHARS)
            yield each._replace(text=text if any(places(text, [name])) else f"{heading}\n{text}")


def _closest(candidates: list[Candidate], most: int) -> set[tuple[str, int, int]]:
    return {
        each.key for each in sorted(candidates, key=lambda each: -each.closeness)[:most] if each.closeness >= _CLOSE
    }


def _varied(scored: list[tuple[float, Candidate]], sought: set[str]) -> list[tuple[float, Candidate]]:
    """Only two short messages that share some other word. Then "live music" cannot crowd out "I live in"."""
    kept, seen = [], Counter[str]()
    for score, each in scored:
        is_prose = each.part_ref.part.kind == "text"
        others = {term for term in query_terms(each.text) - sought if substance(term) == 1} if is_prose else ()
        if len(others) > _FEW_TERMS or all(seen[term] < _ALIKE for term in others):
            kept.append((score, each))
            seen.update(others if len(others) <= _FEW_TERMS else ())
    return kept


def _matches_well(passage: Passage, found: Candidate, cue: Cue, search: Search, *, is_stated: bool) -> bool:
    share = passage.score / (sum(search.weights.values()) + search.absent or 1)
    # A long order has enough words in common with almost anything.
    if passage.score >= _ENOUGH_FOR_ORDER and share >= _SHARE:
        return True
    if cue.is_question and passage.score >= _ENOUGH_FOR_QUESTION:
        return True
    if passage.highest >= _RARE and _NAME.search(found.text, *passage.rarest):
        return True
    if cue.is_question and share >= _MOST and (is_stated or passage.score > passage.highest):
        return True
    # Code and logs share a rare word with an order by chance far more often than what somebody said does.
    is_wanted = cue.is_question or found.part_ref.part.kind == "text"
    return is_wanted and passage.highest >= _RARE and share >= _SHARE


def prompt_of(match: Candidate, before: Sequence[Entry], envelope: Envelope) -> list[Candidate]:
    """The user's short statement that a reply answers. The reply may name its subject, and leave out the fact."""
    is_reply = match.part_ref.entry.role == "model" and match.part_ref.part.kind == "text"
    texts = before[-1].part_refs("text") if is_reply and before else ()
    said = (Candidate(match.conversation, each, quotable(each, envelope)) for each in texts)
    return [each for each in said if each.is_statement and len(each.text) <= _SEQUEL_CHARS]


def sequels(match: Candidate, following: Sequence[Entry], envelope: Envelope) -> list[Candidate]:
    """What a passage would mislead without, among the entries that follow it.

    That is a call's result, what the model made of an error, a question's answer, and the user's correction.
    """
    part = match.part_ref.part

    def first(part_refs: Iterable[PartRef]) -> list[Candidate]:
        found = (Candidate(match.conversation, each, quotable(each, envelope)) for each in part_refs)
        return next(([each.cut()] for each in found if each.text), [])

    if part.kind == "call":
        return first(results_of(match.part_ref, following))
    turn = next((at for at, entry in enumerate(following) if entry.role == "user" and own_words(entry)), len(following))
    reply = first(each for entry in following[:turn] if entry.role == "model" for each in entry.part_refs("text"))
    if part.kind != "text":
        return reply if part.failed or ERROR_LINE.search(match.text) else []
    answer = first(each for entry in following[turn : turn + 1] for each in entry.part_refs("text"))
    is_question = ends_in_question(match.text)
    if not match.is_users:
        return [each for each in answer if not turn and (is_question or _may_correct(each.text, match.text))]
    return (reply if is_question else []) + [each for each in answer if _may_correct(each.text, match.text)]


def _may_correct(turn: str, earlier: str) -> bool:
    """No wording marks a correction in every language. But it states something, briefly or about the same thing."""
    stated = query_terms(statements_in(turn))
    return bool(stated) and (len(turn) <= _SEQUEL_CHARS * 2 // 3 or bool(stated & query_terms(earlier)))


def results_of(call: PartRef, following: Iterable[Entry]) -> Iterator[PartRef]:
    """Ids alone cannot pair them, since Gemini's and Ollama's calls have none."""
    exchanges = rounds_of([call.entry, *following]).exchanges
    return (each.result for each in exchanges if each.result and each.call and each.call.key == call.key)


def changes(statement: Candidate, later: Search) -> list[Candidate]:
    """The user's later statements that are likely to be about the same thing, the oldest first."""
    # Several common words say less about the subject than one rare word does.
    weights, scored = {term: (weight * substance(term)) ** 3 for term, weight in later.weights.items()}, []
    candidates = [each for each in later.candidates if each.order > statement.order]
    closest = _closest(candidates, 1)
    for each in candidates:
        passage = best_passage(text := statements_in(each.text), weights, _SEQUEL_CHARS)
        if text and (passage.highest >= _SAME_THING**3 or each.key in closest):
            scored.append((passage.score + each.closeness, each._replace(text=widened(text, passage, _SEQUEL_CHARS))))
    scored.sort(key=lambda each: (each[0], each[1].order), reverse=True)
    varied = _varied(scored, query_terms(statement.text))
    likely = (each for score, each in varied[:_CHANGES] if score >= scored[0][0] * _BESIDE_LIKELIEST)
    return sorted(likely, key=lambda each: each.order)


def most_traced(cue: Cue) -> int:
    """How many searches for changes one message is worth. A statement that was not traced is not quoted."""
    return 10 if cue.is_question else 3


def later_change(match: Candidate, before: Sequence[Entry], draft: Draft) -> str:
    """The reference of a later step that changed what a call or a result of this conversation shows, or nothing."""
    exchanges = rounds_of([*before, match.part_ref.entry]).exchanges
    own = (each for each in exchanges if match.part_ref.key in [part.key for part in (each.call, each.result) if part])
    subjects = [reading.subject for each in own for reading in readings_of(call_in(each)) if reading.subject]
    if not subjects:
        return ""
    in_view = ((each, readings_of(call_in(each))) for each in draft.rounds.exchanges)
    changed = [(each.subject, each.newer) for each in draft.view.story.sources if each.newer] + [
        (change.subject, each.last.ref) for each, readings in in_view for one in readings for change in one.changes
    ]
    refs = [ref for subject, ref in changed if any(is_same(subject, each) for each in subjects)]
    return next((ref for ref in reversed(refs) if int(float(ref[1:])) > match.part_ref.entry.number + 1), "")


def spread(items: Sequence[T], conversations: int) -> Sequence[T]:
    """One conversation's share of the messages that stand for a period, evenly from its first."""
    return items[:: max(1, math.ceil(len(items) / max(1, OF_PERIOD // conversations)))]


def unseen(groups: Iterable[Sequence[Quote]], draft: Draft) -> Iterator[list[Quote]]:
    """Without the quotes that the request, or a better quote, already has most of."""
    view = draft.view
    parts = (each for entry in draft.entries for each in entry.part_refs())
    texts = (view.edits[each.key].text if each.key in view.edits else readable(each.part) for each in parts)
    ours = [each.text for each in view.front] + [each.text.replace("\n> ", "\n") for each in view.notes]
    seen, quoted = " ".join(" ".join([*ours, *texts]).split()), set[str]()
    for group in groups:
        new = list[Quote]()
        for quote in (quote for quote in group if quote.ref not in quoted):
            pieces = [" ".join(piece.split()) for piece in BREAK.split(quote.text.strip("…"))]
            # Many calls get the same refusal, and without its own a call would pass for done.
            if new or sum(len(piece) for piece in pieces if piece not in seen) > 0.15 * sum(map(len, pieces)):
                new.append(quote)
                quoted.add(quote.ref)
                seen += " " + " ".join(pieces)
        if new:
            yield new
