"""One branch of a log, which is all that a request may see or recall."""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property

from backscroll.core.charter.charter import CANDIDATES_SHARE
from backscroll.core.draft import Draft, OlderHistory
from backscroll.core.entries import Entry
from backscroll.core.layout import StoredContents
from backscroll.core.standing import as_standing
from backscroll.core.view import Said, Summary, View
from backscroll.jsonio import Json
from backscroll.log.log import Log
from backscroll.log.records import Step
from backscroll.wire import WIRES
from backscroll.wire.render import Sent, render
from backscroll.wire.request import Request

# How far back a compaction reads if it has no candidates to go on from. It bounds the cost of one.
_RECENT_ENTRIES, _RECENT_BYTES = 800, 420_000
_RECENT_PAGE = 40  # Small, since what is read past the bound is wasted.
_RECENT_SUMMARIES = 16
# A story that starts late samples this many places in the history before the recent entries, and looks this many
# entries on from each for a request and its end.
_SAMPLED_PLACES, _SAMPLED_ENTRIES = 48, 400
_OPENING_ENTRIES = 12  # It also reads the start, where the documents that govern the work come.


class Branch:
    """The entries that lead to `tip`, with the histories that they replaced."""

    def __init__(self, log: Log, tip: int) -> None:
        self.log, self.tip = log, tip

    @cached_property
    def lineage(self) -> list[int]:
        return self.log.tree.lineage(self.tip)

    @cached_property
    def members(self) -> frozenset[int]:
        return frozenset(self.lineage)

    @property
    def summary_numbers(self) -> list[int]:
        return [number for number, each in enumerate(self.log.summary_records, 1) if each.anchor in self.members]

    @property
    def summarised(self) -> int:
        """The last entry that a summary covers."""
        anchors = (record.anchor for record in reversed(self.log.summary_records))
        return next((anchor for anchor in anchors if self.holds(anchor)), 0)

    def holds(self, number: int) -> bool:
        return 0 < number <= self.tip if self.log.tree.is_line else number in self.members

    def summaries(self) -> list[Summary]:
        return self.log.summaries(self.summary_numbers[-_RECENT_SUMMARIES:])

    def history(self) -> list[Json]:
        """The items as the caller last passed them, system messages included."""
        step = self.log.step_at(self.tip)
        entries = self.log.entries(self.log.tree.path(self.tip), media=True)
        if step is None:
            return [entry.item for entry in entries]
        request, markers = request_of(self.log, step), step.marked
        marked = (request.wire.mark(e.item, markers[e.number]) if e.number in markers else e.item for e in entries)
        return [*request.leading, *marked]

    def older(self, draft: Draft) -> OlderHistory:
        """What a compaction of this draft needs to know of the entries that are not in it."""
        tree, shown = self.log.tree, {entry.number for entry in draft.entries}
        if tree.inherits:
            gone: Sequence[int] = [number for number in self.lineage if number not in shown]
        else:
            gone = tree.path(self.tip)[: tree.depths[self.tip] - len(shown)]
        last = self._last_view()
        story, said = last.story, self._still_good(last.said, draft.limits.charter_capacity)
        # These are empty, except after a history was replaced, a message was erased or a release changed the story.
        untold = gone[bisect.bisect(gone, story.told) :]
        newest = list(self._newest(untold))[::-1]
        sampled = self.log.entries(self._sample(untold[: len(untold) - len(newest)]))
        # There are many only once: in a store from before candidates were kept, or after the window has grown.
        unheard = gone[bisect.bisect(gone, said.heard) :]
        heard_now = {entry.number: entry for entry in (newest if story.told == said.heard else self._newest(unheard))}
        heard_now |= {
            entry.number: entry
            for entry in self.log.entries([n for n in unheard if tree.from_user(n) and n not in heard_now])
        }
        messages = sorted(filter(tree.from_user, {*heard_now, *(quote.number for quote in said.quotes)}))
        repeated = {*messages} - {*self._said_once(messages)}
        return OlderHistory(
            story=story,
            untold=[*sampled, *newest],
            said=said._replace(quotes=tuple(quote for quote in said.quotes if quote.number not in repeated)),
            unheard=[heard_now[number] for number in sorted(heard_now.keys() - repeated)],
            first=gone[0] if gone else 0,
            summaries=self.summaries() if self.log.summary_records else (),
        )

    def _last_view(self) -> View:
        """The view of the last step. A history that replaced another starts with that one's."""
        log, inherits = self.log, self.log.tree.inherits
        step = log.previous_step(self.tip)
        if step is None and (replaced := [tip for number, tip in inherits.items() if number in self.members]):
            step = log.previous_step(max(replaced))
        return log.view(step.view) if step else View()

    def _still_good(self, said: Said, capacity: int) -> Said:
        """Candidates are read again if they were cut down for a much smaller charter, or stored without their days."""
        is_cut = said.left_out or any(quote.shortened for quote in said.quotes)
        is_undated = any(not quote.time and self.log.tree.from_user(quote.number) for quote in said.quotes)
        if is_undated or (is_cut and capacity > said.capacity * CANDIDATES_SHARE):
            return Said(tuple(quote for quote in said.quotes if not self.log.tree.from_user(quote.number)))
        return said

    def _sample(self, numbers: Sequence[int]) -> list[int]:
        """The first entries, and some requests, spread evenly, each with the model's last words before the next one."""
        tree, found = self.log.tree, set(numbers[:_OPENING_ENTRIES])
        stride = max(1, len(numbers) // _SAMPLED_PLACES)
        for start in range(0, len(numbers), stride):
            nearby = numbers[start : start + _SAMPLED_ENTRIES]
            requests = list(itertools.islice((at for at, n in enumerate(nearby) if tree.role(n) == "user"), 2))
            before = nearby[: requests[1]] if len(requests) == 2 else nearby[: max(stride, 2)]
            found.update(nearby[at] for at in requests[:1])
            found.update(itertools.islice((n for n in reversed(before) if tree.role(n) == "model"), 1))
        return sorted(found)

    def _newest(self, numbers: Sequence[int]) -> Iterator[Entry]:
        size = 0
        newest = numbers[: -_RECENT_ENTRIES - 1 : -1]
        pages = (self.log.entries(newest[at : at + _RECENT_PAGE]) for at in range(0, len(newest), _RECENT_PAGE))
        for entry in itertools.chain.from_iterable(pages):
            yield entry
            size += min(entry.size, _RECENT_BYTES // 10)
            if size > _RECENT_BYTES and entry.role == "model":
                return

    def _said_once(self, spoken: list[int]) -> list[int]:
        """A client that compacts its own history repeats some of the user's messages."""
        tree = self.log.tree
        if not tree.inherits:
            return spoken
        path = set(tree.path(self.tip))
        current = {tree.digest(number) for number in path}
        earlier = {tree.digest(number): number for number in spoken if number not in path}
        return sorted(
            {*(n for n in spoken if n in path), *(n for digest, n in earlier.items() if digest not in current)}
        )


def request_of(log: Log, step: Step) -> Request:
    """A step's request without its history."""
    preamble, leading, as_string = log.blob(step.preamble_blob)
    fields = log.blob(bytes.fromhex(step.options_blob)) | preamble
    return Request(WIRES[step.wire], fields, leading, [], as_string, routed_model=step.model)


def sent_at(log: Log, step: Step) -> Sent:
    """Render a step again. It is what was sent, except that a store with `redact` has only the redacted text."""
    request, view, markers = request_of(log, step), log.view(step.view), step.marked
    carried = [view.thinking_carried] if view.thinking_carried else []
    numbers = [number for number in log.tree.path(step.tip) if number > view.folded]
    contents = StoredContents(
        view,
        list(log.entries(numbers, media=True)),
        [as_standing(entry) for entry in log.entries(view.standing, media=True)],
        next(log.entries(carried), None),
    )
    return render(
        request,
        contents,
        lambda entry: request.wire.mark(entry.item, markers.get(entry.number, ())),
        markers,
        place_breakpoints=step.placed_breakpoints,
        cache_ttl=step.cache_ttl,
        rendering=step.rendering,
    )
