"""Follows one text through a conversation: in which steps it was sent, when and why it left, and when it came back.

Rendering thousands of steps again would take minutes. So this reads the decisions that they were rendered from.
"""

import bisect
import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from backscroll import jsonio
from backscroll.core.entries import Part
from backscroll.core.text import readable
from backscroll.core.view import Offer, View
from backscroll.jsonio import Json
from backscroll.log.branch import request_of
from backscroll.log.log import Log
from backscroll.reports.compactions import explained
from backscroll.reports.inspection import as_shown, every_branch
from backscroll.reports.timeline import StepStats
from backscroll.reports.trail.phrase import Phrase
from backscroll.search.describe import label
from backscroll.search.texts import REPLY_PREFIX
from backscroll.wire import WIRES
from backscroll.wire.request import Request

PLACES = {
    "system": "the system prompt",
    "tools": "the tool definitions",
    "original": "its original message",
    "shortened": "the shortened form of its message",
    "read_back": "a history tool's answer",
    "recalled": "a passage recalled without being asked",
    "charter": "the pins and the user's earlier messages",
    "record": "the record of earlier work",
    "note": "a note from Backscroll",
}
_MOST_REASONS = 5
_REASONS = {
    "not_yet": "{item} had not arrived yet.",
    "other_branch": "{item} is on another branch, after an edit or a rewind.",
    "replaced": "{item} is in an earlier history, which the caller replaced.",
    "folded": "{item} left the request with its round at step {step:,}{cause}.",
    "preview": "{item} was too large when it arrived at step {step:,}, and its preview leaves this text out.",
    "stub": "{item} became a stub at step {step:,}{cause}.",
    "media": "{item} was left out as old media at step {step:,}{cause}.",
    "squeeze": "{item} was cut at step {step:,}, because the request was still too large after older rounds had left.",
    "thinking": "{item} was dropped at step {step:,}, because its signature covered history that had changed.",
    "repaired": "{item} was left out or changed to meet the provider's rules.",
}


class _Holder(NamedTuple):
    """A part of the history that has the text."""

    number: int
    at: int
    ref: str
    source: str
    kind: str
    call_id: str | None  # If references to the tools that this result loaded would be sent in its place.
    place: str
    can_stand: bool  # Whether it is sent while its entry stands; see `core/standing.py`.


class _Decided(NamedTuple):
    """What one view means for the text."""

    view: View  # Only which parts it sends, since the views of all steps are kept.
    places: frozenset[str]  # Those in the front and the notes that have the text.
    edits: frozenset[tuple[int, int]]  # The shortened parts that have it.


class Trail:
    def __init__(self, log: Log, steps: Sequence[StepStats], phrase: Phrase) -> None:
        self._log, self._steps, self._phrase = log, steps, phrase
        self._holders = list(self._find_holders())
        self._numbers = [holder.number for holder in self._holders]
        self._views: dict[int, _Decided] = {}
        self._preambles: dict[tuple[bytes, Offer | None], frozenset[str]] = {}

    def spans(self) -> list[Json]:
        """Runs of steps that had the text in the same places. `why` tells what took it out of a place."""
        spans: list[Json] = []
        for (places, holder), run in itertools.groupby(self._steps, lambda at: (self._places(at), self._oldest(at))):
            first, *rest = run
            origin, message = self._holders[0].ref if holder else None, holder and f"{holder.ref} ({holder.source})"
            repeats = f", which repeats the text of {origin}" * (holder is not None and holder.ref != origin)
            spans.append(
                {
                    "first": first.number,
                    "last": first.number + len(rest),
                    "sent": bool(places),
                    "places": [place for place in PLACES if place in places],
                    "ref": holder and holder.ref,  # The oldest message that was sent whole with the text.
                    "origin": origin,  # The first message that had it.
                    "description": in_words(places, original=f"{message}{repeats}"),
                    "why": self._changes(first, places),
                }
            )
        return spans

    def why_not(self, stats: StepStats) -> list[Json]:
        """Why this step did not send the parts of the history that have the text. The nearest come first."""
        tip, path = stats.step.tip, self._log.tree.path(stats.step.tip)
        nearest = sorted(self._holders, key=lambda each: (not self._is_on(path, each.number), abs(tip - each.number)))
        # Later copies explain nothing, unless there is no earlier one.
        arrived = [each for each in nearest if each.number <= tip] or nearest[:1]
        reasons = [self._explained(holder, stats) for holder in arrived[:_MOST_REASONS]]
        if "tools" in self._in_preamble(stats, None):
            message = "It is in the definition of a tool that was not loaded."
            reasons.insert(0, {"ref": None, "reason": "not_loaded", "step": None, "message": message})
        return reasons

    def _find_holders(self) -> Iterator[_Holder]:
        for number, data in self._log.raw(every_branch(self._log).lineage):
            if self._phrase.may_be_in(data):
                entry = self._log.entry_from(number, data)
                for each in entry.part_refs():
                    if any(map(self._phrase.is_in, forms_of(part := each.part))):
                        stands = part.kind == "checkpoint" or not (entry.has("checkpoint") or entry.has("call"))
                        place = place_of(part.text, shortened=False)
                        call_id = None if WIRES[self._log.tree.wire(number)].has_tools_item else part.call_id
                        yield _Holder(number, each.at, each.ref, label(each), part.kind, call_id, place, stands)

    def _places(self, stats: StepStats) -> frozenset[str]:
        decided = self._decided(stats)
        places = {each.place for each in self._sent(stats) if (each.number, each.at) not in decided.edits}
        return self._in_preamble(stats, decided.view.tools) | decided.places | places

    def _oldest(self, stats: StepStats) -> _Holder | None:
        edits = self._decided(stats).edits
        whole = (each for each in self._sent(stats) if each.place == "original" and each[:2] not in edits)
        return min(whole, default=None, key=lambda each: each[:2])

    def _in_preamble(self, stats: StepStats, offer: Offer | None) -> frozenset[str]:
        if (key := (stats.step.preamble_blob, offer)) not in self._preambles:
            texts = preamble_texts(as_shown(request_of(self._log, stats.step), offer))
            self._preambles[key] = frozenset(place for place, text in texts if self._phrase.is_in(text))
        return self._preambles[key]

    def _sent(self, stats: StepStats) -> list[_Holder]:
        """The holders whose text this step sent, whole or in a shortened form."""
        decided, tip = self._decided(stats), stats.step.tip
        view = decided.view
        bounds = [(view.folded + 1, tip), *((number, number) for number in (*view.standing, view.thinking_carried))]
        near = [
            holder
            for first, last in bounds
            for holder in self._holders[bisect.bisect_left(self._numbers, first) : bisect.bisect(self._numbers, last)]
        ]
        path = self._log.tree.path(tip) if near else ()
        return [each for each in near if self._is_on(path, each.number) and not _absence(each, decided)]

    def _is_on(self, path: Sequence[int], number: int) -> bool:
        depth = self._log.tree.depths[number]
        return depth <= len(path) and path[depth - 1] == number

    def _decided(self, stats: StepStats) -> _Decided:
        if (seq := stats.step.view) not in self._views:
            view, is_in = self._log.view(seq), self._phrase.is_in
            places = {place for place, text in our_texts(view) if is_in(text)}
            kept = {key: edit.text for key, edit in view.edits.items() if key[0] > view.folded and is_in(edit.text)}
            places |= {place_of(text, shortened=True) for text in kept.values()}
            edits = {key: edit._replace(text="") for key, edit in view.edits.items()}
            slim = View(
                folded=view.folded,
                standing=view.standing,
                edits=edits,
                tools=view.tools,
                thinking_stale=view.thinking_stale,
                thinking_carried=view.thinking_carried,
            )
            self._views[seq] = _Decided(slim, frozenset(places), frozenset(kept))
        return self._views[seq]

    def _changes(self, stats: StepStats, places: frozenset[str]) -> list[str]:
        """Why the text is not where the step before had it, or why a part that arrived now was not sent."""
        before = self._steps[stats.number - 2] if stats.number > 1 else None
        gone = sorted({*self._sent(before)} - {*self._sent(stats)}) if before else []
        told = [self._explained(holder, stats)["message"] for holder in gone[-1:]]
        if others := [holder.ref for holder in gone[:-1]]:
            more = f" and {len(others) - _MOST_REASONS:,} more" if others[_MOST_REASONS:] else ""
            told.append(f"The text also left with {', '.join(others[:_MOST_REASONS])}{more}.")
        lost = self._places(before) - places - {"original", "shortened", "read_back"} if before else ()
        if lost:
            cause = ", which a compaction wrote anew" if stats.compaction and not {"system", "tools"} >= {*lost} else ""
            told.append(f"It was no longer in {in_words(lost, 'or')}{cause}.")
        if not told and not places:
            # The run may go on past the arrival of a part whose text was never sent, so its end tells more.
            end = next((each for each in self._steps[stats.number :] if self._places(each)), None)
            told = [each["message"] for each in self.why_not(self._steps[end.number - 2 if end else -1])[:1]]
        return told

    def _explained(self, holder: _Holder, stats: StepStats) -> Json:
        tree, tip = self._log.tree, stats.step.tip
        path, since = tree.path(tip), None
        if not self._is_on(path, holder.number):
            is_later = all(each.step.tip < holder.number for each in self._steps[: stats.number])
            reason = "not_yet" if is_later else "replaced" if holder.number in tree.lineage(tip) else "other_branch"
        elif reason := _absence(holder, self._decided(stats)):
            # It is the first step that held the text back that says why, though the rest of the part may leave later.
            earlier = (e for e in self._steps[: stats.number] if e.step.tip >= holder.number)
            held = (e for e in earlier if self._is_on(path, e.step.tip) and _absence(holder, self._decided(e)))
            since = next(held)
            reason = _absence(holder, self._decided(since))
        else:
            reason = "repaired"
        step, compaction = (since.number, explained(since)) if since else (None, None)
        cause = f", because {compaction['reason']}" if compaction else ""
        wording = _REASONS.get(reason, _REASONS["repaired"])
        message = wording.format(item=f"{holder.ref} ({holder.source})", step=step, cause=cause)
        return {"ref": holder.ref, "reason": reason, "step": step, "message": message}


def _absence(holder: _Holder, decided: _Decided) -> str:
    """Why a view holds back the text of a part on its branch, or "" if it sends it. `core/layout.py` has the rules."""
    view, key = decided.view, (holder.number, holder.at)
    if holder.kind == "thinking" and holder.number == view.thinking_carried:
        return ""
    if holder.number <= view.folded:
        return "" if holder.can_stand and holder.number in view.standing else "folded"
    if holder.kind == "thinking" and holder.number <= view.thinking_stale:
        return "thinking"
    if view.tools and any(each[:2] == (holder.number, holder.call_id) for each in view.tools.loadings):
        return "repaired"  # The provider's own references to the tools took the place of this answer.
    return view.edits[key].why if key in view.edits and key not in decided.edits else ""


def in_words(places: Collection[str], joint: str = "and", original: str = PLACES["original"]) -> str:
    names = [name for place, name in (PLACES | {"original": original}).items() if place in places]
    return f" {joint} ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def our_texts(view: View) -> Iterator[tuple[str, str]]:
    """Each text that Backscroll added to the history, after its place."""
    yield from ((section.kind, section.text) for section in view.front)
    yield from (("recalled" if note.recalled else "note", note.text) for note in view.notes)


def preamble_texts(request: Request) -> Iterator[tuple[str, str]]:
    yield from (("system", text) for text in request.system_texts())
    yield from (("tools", jsonio.to_text(value)) for value in request.wire.schemas(request.fields))


def place_of(text: str, *, shortened: bool) -> str:
    """The place of a part of the caller's history."""
    return "read_back" if text.startswith(REPLY_PREFIX) else "shortened" if shortened else "original"


def forms_of(part: Part) -> list[str]:
    """A person may ask for a call's arguments as our pages show them, or as the JSON that was sent."""
    return [with_name(part.kind, part.name, text) for text in dict.fromkeys((readable(part), part.text))]


def with_name(kind: str, name: str, text: str) -> str:
    """The model reads the name of a call as well as its arguments."""
    return f"{name} {text}" if kind == "call" else text
