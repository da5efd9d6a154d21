"""Fetches the older text for automatic recall.

`core/recalled.py` says when to look and how to quote, and `core/recall/choosing.py` says what.
"""

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator

from backscroll import jsonio
from backscroll.core.charter.voices import own_words, without_passing
from backscroll.core.draft import Draft
from backscroll.core.entries import Entry, PartRef
from backscroll.core.recall import choosing
from backscroll.core.recall.choosing import Candidate, Search
from backscroll.core.recall.envelopes import Envelope, may_have_envelope
from backscroll.core.recall.passages import statements_in
from backscroll.core.recalled import Cue, Quote, points_back, with_quotes
from backscroll.core.terms import query_terms
from backscroll.core.text import leaves
from backscroll.log.branch import Branch
from backscroll.search.dates import Period, period_in
from backscroll.search.describe import label
from backscroll.search.prefilter import for_literal, may_match
from backscroll.search.ranking import Ranked, Ranking, rank
from backscroll.search.scope import Scope
from backscroll.search.search import MAX_QUERY
from backscroll.search.texts import searched_parts
from backscroll.store.base import Listing

_EMBEDDER_SECONDS = 0.5
_EARLIER_CALL_WITHIN = 3_000  # Entries.
_SAMPLED = 5  # The user's other messages that show what an envelope is.


def with_recalled(draft: Draft, cue: Cue, scope: Scope, home: Branch) -> Draft:
    """The draft with the older text that its cue calls for."""
    results = filter(None, (_earlier_result(home, call) for call in cue.calls))
    groups = [
        [Quote(each.ref, "the earlier result of this call", without_passing(each.part.text))]
        for each in results
        if each.entry.number <= draft.view.folded or each.key in draft.view.edits
    ]
    if cue.words:
        lookup = _Lookup(draft, cue, scope, home)
        return with_quotes(draft, itertools.chain(groups, lookup.quotes()), lookup.cue.room(draft))
    return with_quotes(draft, groups, cue.room(draft))


class _Lookup:
    def __init__(self, draft: Draft, cue: Cue, scope: Scope, home: Branch) -> None:
        self._draft, self._scope, self._home = draft, scope, home
        self._now = home.log.tree.times[home.tip]
        self._branches = {home.log.name: home}
        self._envelope = Envelope(self._other_messages(cue) if may_have_envelope(cue.words) else ())
        self.cue = cue._replace(words=self._envelope.stripped(cue.words))
        self._traces_left = choosing.most_traced(self.cue)

    def quotes(self) -> Iterable[list[Quote]]:
        """In groups that belong together, the best first."""
        cue, words = self.cue, jsonio.encodable(self.cue.words[:MAX_QUERY])
        if not query_terms(words):
            return []
        ranking = rank(self._scope, words, now=self._now, wait=_EMBEDDER_SECONDS, asked_in=cue.numbers)
        everything = self._read(ranking, ranking.entries)
        stated = self._stated(words, asked_in=cue.numbers) if cue.is_question else Search([], {}, 0)
        found = choosing.matches(cue, everything, stated)
        if cue.is_question and (period := period_in(words, self._now, self._scope.timezone)):
            dated = [each for each in found if period[0] <= each.order[0] < period[1]]
            found = [*dated, *self._said_during(period, ranking), *found]
        return choosing.unseen(self._groups(found), self._draft) if found else []

    def _groups(self, found: list[Candidate]) -> Iterator[list[Quote]]:
        quoted, passages = set[tuple[str, int, int]](), {each.key: each.text for each in reversed(found)}
        for match in (each for each in found if each.key not in quoted):
            # A neighbour that matches too is shown by its matching passage, and not by its ends.
            group = [each._replace(text=passages.get(each.key, each.text)) for each in self._with_neighbours(match)]
            statement = next((each for each in group if each.is_statement), None)
            # The charter has the user's later words too, unless they were said in another conversation.
            if statement and (len(self._scope.listings) > 1 or statement.order[1] not in self._draft.view.quoted):
                if self._traces_left <= 0:
                    continue
                group += self._changes(statement)
            quoted.update(each.key for each in group)
            yield [self._quote(each) for each in group if not self._is_in_charter(each)]

    def _is_in_charter(self, found: Candidate) -> bool:
        """Whether the charter has a message whole."""
        number, view = found.part_ref.entry.number, self._draft.view
        is_quoted = found.is_users and self._scope.is_home(found.conversation) and number in view.quoted
        return is_quoted and any(found.text in each.text for each in view.front)

    def _other_messages(self, cue: Cue) -> Iterator[str]:
        """The user's last few, here or else in their latest conversations."""
        others = (
            self._branch(each) for each in self._scope.listings[: _SAMPLED + 1] if each.name != self._home.log.name
        )
        latest = (
            (branch, number)
            for branch in filter(None, itertools.chain([self._home], others))
            for number in reversed(branch.lineage)
            if branch.log.tree.role(number) == "user" and not (branch is self._home and number in cue.numbers)
        )
        for branch, number in itertools.islice(latest, _SAMPLED):
            yield from map(own_words, self._entries(branch, [number]))

    def _stated(self, words: str, since: float = -math.inf, asked_in: Iterable[int] = ()) -> Search:
        ranking = rank(self._scope, words, (since, math.inf), wait=_EMBEDDER_SECONDS, asked_in=[*asked_in], stated=True)
        search = self._read(ranking, filter(self._is_users, ranking.entries))
        return search._replace(candidates=[each for each in search.candidates if each.is_users])

    def _is_users(self, ranked: Ranked) -> bool:
        branch = self._branch(ranked.listing)
        return bool(branch and branch.holds(ranked.number) and branch.log.tree.from_user(ranked.number))

    def _read(self, ranking: Ranking, entries: Iterable[Ranked]) -> Search:
        found = (self._candidates(each.listing, each.number, each.closeness) for each in entries)
        candidates = itertools.chain.from_iterable(itertools.islice(filter(None, found), choosing.READ))
        return Search(list(candidates), ranking.weights, ranking.absent)

    def _candidates(self, listing: Listing, number: int, closeness: float = 0) -> list[Candidate]:
        """The parts of an entry that the request does not have whole."""
        view, is_home = self._draft.view, self._scope.is_home(listing.name)
        is_in_view = is_home and number > view.folded
        if is_in_view and (number == self._home.tip or all(number != edited for edited, _ in view.edits)):
            return []
        if self._scope.is_late() or not (branch := self._branch(listing)) or not branch.holds(number):
            return []
        entries = (entry for entry in self._entries(branch, [number]) if entry.role != "system")
        return [
            Candidate(listing.name, each, choosing.quotable(each, self._envelope), closeness)
            for entry in entries
            for each in searched_parts(branch.log, entry)
            if each.part.kind != "media" and not (is_in_view and each.key not in view.edits)
        ]

    def _said_during(self, period: Period, ranking: Ranking) -> Iterator[Candidate]:
        """Some of the user's messages of that time, from each of its conversations."""
        during = sorted((each for each in ranking.entries if period[0] <= each.time < period[1]), key=lambda e: e.time)
        listings = list(dict.fromkeys(each.listing for each in during))
        for listing in choosing.spread(listings, 1):
            numbers = sorted(each.number for each in during if each.listing == listing and self._is_users(each))
            for number in choosing.spread(numbers, len(listings)):
                yield from (each.cut() for each in self._candidates(listing, number) if each.is_users)

    def _with_neighbours(self, match: Candidate) -> list[Candidate]:
        branch = self._branches[match.conversation]
        at = bisect.bisect_left(branch.lineage, match.part_ref.entry.number)
        before = self._entries(branch, branch.lineage[max(0, at - choosing.NEARBY) : at])
        if branch is self._home and match.part_ref.part.kind != "text":
            ref = choosing.later_change(match, before, self._draft)
            match = match._replace(remark=ref and f"from before the change in {ref}")
        following = self._entries(branch, branch.lineage[at + 1 : at + 1 + choosing.NEARBY])
        prompt = choosing.prompt_of(match, before, self._envelope)
        return [*prompt, match, *choosing.sequels(match, following, self._envelope)]

    def _changes(self, statement: Candidate) -> Iterator[Candidate]:
        """A change may have been changed in its turn, in words that the first statement does not have."""
        for _ in range(choosing.HOPS):
            self._traces_left -= 1
            words = jsonio.encodable(statements_in(statement.text))
            if not (later := choosing.changes(statement, self._stated(words, statement.order[0]))):
                return
            for statement in later:
                yield from self._with_neighbours(statement._replace(remark="a later statement"))

    def _quote(self, found: Candidate) -> Quote:
        day, today = (each.day(self._scope.timezone) for each in (found.part_ref.entry, self._draft.entries[-1]))
        ref = self._scope.full_ref(found.conversation, found.part_ref.ref)
        source = label(found.part_ref) + (f", {found.remark}" if found.remark else "")
        return Quote(ref, source, found.text, "" if (ref, day) == (found.part_ref.ref, today) else day)

    def _branch(self, listing: Listing) -> Branch | None:
        if branch := self._scope.branch(listing):
            self._branches[listing.name] = branch
        return branch

    def _entries(self, branch: Branch, numbers: list[int]) -> list[Entry]:
        """Those that are stored and can be read."""
        with self._scope.reading(branch.log.name):
            return list(branch.log.entries([number for number in numbers if number <= branch.log.stored[1]]))
        return []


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
                result = next(choosing.results_of(same, after), None)
                if result and not (result.part.failed or points_back(result)):
                    return result
    return None
