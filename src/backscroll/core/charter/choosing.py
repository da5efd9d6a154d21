"""Fits quotes into their room. Repeats give way first, then the longest are shortened, then the least needed go."""

import bisect
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from backscroll.core.charter import instructions as orders
from backscroll.core.charter.instructions import FIRM, GAP, LIFTING, Rule
from backscroll.core.charter.quotes import SPOKEN, STANDING
from backscroll.core.entries import Counter
from backscroll.core.text import within
from backscroll.core.view import Quote

_LABEL_TOKENS = 5
_QUOTED_TOKENS = 30  # The label and tags around text that is not in the user's voice.
_SHORTEST = 200
_ONE_SENTENCE = 20  # A text of this many tokens is kept whole or not at all.
_LAST_FEW = 3
_LEAST_FOR_REQUEST = 0.7
# Standing instructions get what the user's words leave, but at least this share of the room.
_LEAST_FOR_STANDING = 0.4
# A word that more messages than this use does not tie a message to a rule, unless the message also allows something.
_RARE = 4
_MOST_SEQUELS = 3
_NEW_WORDS = 0.24  # What a message gains if all its words are new. It is less than any step between strengths.
# A sentence is part of a template if this many later messages have it too.
_LATER_COPIES = 2
# Once the charter is crowded, the newest repeats of templates stay whole in at most this share of it.
_REPEATS_SHARE = 0.5
# The opening message is mostly the brief, so it is not cut below this share to make room for later talk.
_LEAST_FOR_OPENING = 0.25


class Candidate:
    """A quote, with what is costly to find out about it. One compaction fits the same quotes several times."""

    def __init__(self, quote: Quote, count: Counter, origin: str = "") -> None:
        """`origin` is what its label says of its day and its speaker."""
        self.quote = quote
        self.label_tokens = _LABEL_TOKENS + len(quote.remark) // 4 if quote.voice == "user" else _QUOTED_TOKENS
        self.label_tokens += count(origin) + 1 if origin else 0
        self.tokens = count(quote.text) + self.label_tokens + _LABEL_TOKENS * quote.shortened

    @cached_property
    def rules(self) -> list[Rule]:
        return [] if self.quote.voice in ("notice", "summary") else orders.instructions(self.quote.text)

    @cached_property
    def vocabulary(self) -> set[str]:
        return orders.vocabulary(self.quote.text)

    @cached_property
    def firm(self) -> set[str]:
        return {sentence for strength, sentence in self.rules if strength >= FIRM}

    @cached_property
    def shapes(self) -> dict[str, tuple[str, str]]:
        """For each sentence, what is the same in its repeats. An order with other numbers is another order."""
        return {
            each: (self.quote.speaker, each if each in self.firm else orders.pattern_of(each))
            for each in orders.sentences(self.quote.text)
        }

    @cached_property
    def topics(self) -> dict[str, set[str]]:
        """What each sentence is about. Of a long text, only the sentences that allow something are read."""
        sentences = orders.sentences(self.quote.text)
        return {each: orders.topics(each) for each in sentences if len(sentences) <= 40 or orders.permits(each)}


@dataclass(eq=False)
class _Words:
    """A candidate as it is being shortened."""

    whole: Candidate
    text: str
    tokens: int
    lifts: tuple[str, ...] = ()  # Its sentences that bear on an earlier rule.

    @property
    def voice(self) -> str:
        return self.whole.quote.voice

    @property
    def rules(self) -> list[Rule]:
        return [(LIFTING, each) for each in self.lifts] + [r for r in self.whole.rules if r[1] not in self.lifts]

    def cut_to(self, text: str, count: Counter) -> None:
        self.text, self.tokens = text, count(text) + self.whole.label_tokens + _LABEL_TOKENS

    def abridge(self, tokens: float, count: Counter) -> None:
        if self.tokens > max(tokens, self.whole.label_tokens + _ONE_SENTENCE):
            text, rules = self.whole.quote.text, self.rules
            room, chars = tokens - self.whole.label_tokens - _LABEL_TOKENS, len(text) * tokens / self.tokens
            short = within(room, count, lambda n: orders.abridged(text, n, rules), chars)
            if self.lifts and self.lifts[0] not in short:  # It matters more than the start and the end.
                short = within(room, count, lambda n: GAP.join(self.lifts)[:n], chars)
            self.cut_to(short, count)


def fit(candidates: Sequence[Candidate], request: Candidate | None, room: float, count: Counter) -> list[Quote]:
    """The quotes that stay, in order. `request` is the one being worked on, which has the first claim."""
    everything = [_Words(each, each.quote.text, each.tokens) for each in candidates]
    if _total(everything) <= room:
        return [each.quote for each in candidates]
    said = [words for words in everything if words.voice not in STANDING]
    standing = [words for words in everything if words.voice == "standing"]
    kept = _fit_standing(standing, max(room - _total(said), room * _LEAST_FOR_STANDING), count)
    kept += _fit_said(said, request, room - _total(kept), count)
    kept += _while_fits([words for words in reversed(everything) if words.voice == "tool"], room - _total(kept))
    chosen = set(kept)
    return [
        quote if words.text == (quote := words.whole.quote).text else quote._replace(text=words.text, shortened=True)
        for words in everything
        if words in chosen
    ]


def _total(said: Sequence[_Words]) -> int:
    return sum(words.tokens for words in said)


def _while_fits(ranked: Sequence[_Words], room: float) -> list[_Words]:
    chosen = []
    for words in ranked:
        if words.tokens <= room:
            chosen.append(words)
            room -= words.tokens
    return chosen


def _fit_standing(standing: list[_Words], room: float, count: Counter) -> list[_Words]:
    _level(standing, room, count)
    # The first is the project's own file, as a rule, and after it the newest matter most.
    return _while_fits([*standing[:1], *reversed(standing[1:])], room)


def _fit_said(said: list[_Words], request: Candidate | None, room: float, count: Counter) -> list[_Words]:
    if _total(said) <= room:
        return said
    # One huge paste must not drive out the repeats, since it has to be shortened anyway.
    if sum(min(words.tokens, room / 2) for words in said) > room:
        said = _without_repeats(said, request, room, count)
    sequels = _sequels(said)
    first = [words for words in said if words.whole is request]
    others = [words for words in said if words.whole is not request]
    for words in first:
        words.abridge(max(room * _LEAST_FOR_REQUEST, room - sum(_least(other, count) for other in others)), count)
        room -= words.tokens
    _level(others, room, count, _LEAST_FOR_OPENING)
    return first + (others if _total(others) <= room else _choose(others, sequels, room, count))


def _without_repeats(said: list[_Words], request: Candidate | None, room: float, count: Counter) -> list[_Words]:
    """Cut the older messages that mostly repeat later ones down to their own sentences. Those with none are left out.

    A program's status reports are known this way, and so is an envelope that a gateway puts around each message.
    """
    later: defaultdict[tuple[str, str], int] = defaultdict(int)
    own: dict[_Words, str] = {}
    ruled = orders.values_in(" ".join(each for words in said for each in words.whole.firm))

    def is_own(sentence: str, shape: tuple[str, str]) -> bool:
        # "Server 5 is fine now" may lift an order, however many other servers are fine later.
        return later[shape] < _LATER_COPIES or bool(ruled & orders.values_in(sentence) and orders.permits(sentence))

    for words in reversed(said[1:]):
        if words.tokens <= room / 2:
            shapes = words.whole.shapes
            text = GAP.join(each for each, shape in shapes.items() if is_own(each, shape))
            retracts = any(strength == LIFTING for strength, _ in words.whole.rules)  # Its place gives it its meaning.
            if len(text) < len(words.text) / 2 and not retracts and words.whole is not request:
                own[words] = text
            for shape in {*shapes.values()}:
                later[shape] += 1
    spare = min(room * _REPEATS_SHARE, room - sum(words.tokens for words in said if words not in own))
    spare -= sum(count(text) + words.whole.label_tokens + _LABEL_TOKENS for words, text in own.items() if text)
    for words, text in own.items():
        if (spare := spare - words.tokens) < 0:
            words.cut_to(text, count)
    return [words for words in said if words.text]


def _least(words: _Words, count: Counter) -> int:
    """The tokens of a short message, or of a long one that is cut down to its start, its end and its orders."""
    if words.tokens <= _SHORTEST:
        return words.tokens
    return _SHORTEST + sum(count(rule) + _LABEL_TOKENS for strength, rule in words.rules if strength >= FIRM)


def _level(said: list[_Words], room: float, count: Counter, for_first: float = 0) -> None:
    """Shorten the longest to the highest limit at which all fit, but none to so little that it says nothing.

    The first is not cut below the share `for_first` of the room.
    """
    if said and for_first:
        said[0].abridge(max(room * for_first, _limit(said, room)), count)
        said, room = said[1:], room - said[0].tokens
    limit = _limit(said, room)
    for words in said:
        words.abridge(limit, count)


def _limit(said: list[_Words], room: float) -> float:
    left, sizes = room, sorted(words.tokens for words in said)
    for index, size in enumerate(sizes):
        if size * (len(sizes) - index) > left:
            return max(left / (len(sizes) - index), min(_SHORTEST, room / 2))
        left -= size
    return room


def _sequels(said: list[_Words]) -> dict[_Words, list[_Words]]:
    """For each message with an order, the later ones that may have lifted or changed it. Sets their `lifts`."""
    spoken = [words for words in said if words.voice in SPOKEN]
    uses: dict[str, list[int]] = defaultdict(list)
    permissions: dict[str, list[int]] = defaultdict(list)
    for at, words in enumerate(spoken):
        topics = words.whole.topics
        for topic in set().union(*topics.values()):
            uses[topic].append(at)
        for topic in set().union(*(topics[each] for each in topics if orders.permits(each))):
            permissions[topic].append(at)
    found: dict[_Words, list[_Words]] = defaultdict(list)
    ordered_last: _Words | None = None
    for at, words in enumerate(spoken):
        strength = max((strength for strength, _ in words.whole.rules), default=0)
        if strength == LIFTING and ordered_last:  # "Scratch that" names nothing, and means the last order.
            found[ordered_last].append(words)
        if strength >= FIRM:
            ordered_last = words
        for rule in orders.strongest([each for each in words.whole.rules if each[0] >= FIRM], 4_000):
            about, ties = orders.topics(rule), defaultdict[int, float](float)
            for topic in sorted(about):
                for users in (permissions[topic], uses[topic] if len(uses[topic]) <= _RARE else []):
                    for later in users[bisect.bisect(users, at) :][-_RARE * 2 :]:
                        ties[later] += 1 / len(users)
            for later in sorted(ties, key=lambda later: (ties[later], later))[-_MOST_SEQUELS:]:
                sequel, topics = spoken[later], spoken[later].whole.topics
                named = [each for each in topics if topics[each] & about]
                named.sort(key=lambda each: (not orders.permits(each), -len(topics[each] & about)))
                sequel.lifts = tuple(dict.fromkeys((*sequel.lifts, *named[:2])))
                found[words].append(sequel)
    return found


def _ranks(said: list[_Words]) -> dict[_Words, float]:
    """Retractions, orders and the opening request first, then the last few, hints, and what says something new."""
    rank: dict[_Words, float] = {}
    patterns: set[str] = set()
    heard: set[str] = set()
    for age, words in enumerate(reversed(said)):
        if words.voice not in SPOKEN:
            rank[words] = FIRM - 0.5 if words.voice == "summary" else -1
            continue
        rules = [(strength, orders.pattern_of(rule)) for strength, rule in words.whole.rules]
        novel = [strength for strength, pattern in rules if pattern not in patterns]
        patterns.update(pattern for _, pattern in rules)
        # Small talk repeats its words. This finds a rule in any language, and one that has no cue.
        new = len(words.whole.vocabulary - heard) / max(1, len(words.whole.vocabulary))
        heard |= words.whole.vocabulary
        worth = max(*novel, FIRM - 0.25 if age < _LAST_FEW else 0, 0) + _NEW_WORDS * new
        # Output can imitate the other voices, and must not crowd out the user's own orders that way.
        rank[words] = worth if words.voice == "user" else min(worth, FIRM if words.voice == "reported" else FIRM - 0.5)
    if opening := next((words for words in said if words.voice in SPOKEN), None):
        rank[opening] = max(rank[opening], FIRM + 0.5)
    return rank


def _choose(said: list[_Words], sequels: dict[_Words, list[_Words]], room: float, count: Counter) -> list[_Words]:
    """The best that fit. An order stays only together with its sequels."""
    rank = _ranks(said)
    opening = next((words for words in said if words.voice in SPOKEN), None)
    needed = [words for words in said if rank[words] >= FIRM or words.lifts]
    if _total(needed) > room:
        for words in needed:
            firm = orders.strongest([rule for rule in words.rules if rule[0] >= FIRM], 600)
            text = GAP.join(sorted(firm, key=words.whole.quote.text.find))
            if text and words is not opening and count(text) + words.whole.label_tokens + _LABEL_TOKENS < words.tokens:
                words.cut_to(text, count)
    chosen: set[_Words] = set()
    for words in sorted(said, key=lambda words: (-rank[words], -words.whole.quote.number)):
        together = [each for each in {words, *sequels.get(words, ())} - chosen if each in rank]
        if _total(together) <= room:
            chosen.update(together)
            room -= _total(together)
    return [words for words in said if words in chosen]
