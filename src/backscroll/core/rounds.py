"""Pairs calls with their results, and finds the rounds of a history.

A round is a turn of the model with the results of its calls, or a message from the user. A history may be cut only
where a round starts. Call ids are matched only within a round, because real agents reuse them.
"""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass, field

from backscroll.core.entries import Entry, Part, PartRef
from backscroll.core.text_calls import text_call

_MOST_OVERDUE = 1_000  # How many unanswered calls a late result is compared with.


@dataclass(slots=True)
class Exchange:
    """A call and its result. Either may be missing.

    Some agents write their calls as text ("Action: search"), and then the call is the model's text.
    """

    call: PartRef | None
    result: PartRef | None = None
    round: int = 0

    @property
    def name(self) -> str:
        if self.call is None:
            return "tool"
        return self.call.part.name if self.call.part.kind == "call" else text_call(self.call.part.text)[0]

    @property
    def input(self) -> str:
        if self.call is None:
            return ""
        return text_call(self.call.part.text)[1] if self.call.part.kind == "text" else self.call.part.text

    @property
    def by_program(self) -> bool:
        """Whether a program at the provider made the call. It parses the result, which must therefore stay whole."""
        return self.call is not None and self.call.part.by_program

    @property
    def last(self) -> PartRef:
        part_ref = self.result or self.call
        assert part_ref is not None
        return part_ref


@dataclass(slots=True)
class Rounds:
    """The structure of a list of entries."""

    starts: list[int] = field(default_factory=list)  # The index of each round's first entry.
    exchanges: list[Exchange] = field(default_factory=list)
    # Calls without a result, and results without a call. A provider refuses both, so they are repaired in the request.
    # The key is the index of the entry that the repair follows.
    unanswered: dict[int, list[PartRef]] = field(default_factory=dict)
    orphans: dict[int, list[PartRef]] = field(default_factory=dict)
    # The calls that are in `unanswered` although a result came in a later round, by that result's key.
    late: dict[tuple[int, int], PartRef] = field(default_factory=dict)
    hosted_call_pending: bool = False  # A tool that the provider runs itself has not returned yet.
    for_programs: list[PartRef] = field(default_factory=list)  # Results that a program reads, and the model does not.
    checkpoint: int | None = None  # The index of the newest entry that the provider reads in place of all before it.
    is_plain: bool = True  # Nothing in one round bears on another, so a later scan can resume at the last round.


def rounds_of(entries: Sequence[Entry], earlier: Rounds | None = None) -> Rounds:
    """Find the rounds. If `earlier` is the result for the first entries, its finished rounds are not scanned again."""
    scan, start = _Scan(), 0
    if earlier and earlier.is_plain and len(earlier.starts) > 1 and not (earlier.unanswered or earlier.orphans):
        *scan.rounds.starts, start = earlier.starts
        finished = bisect.bisect_left(earlier.exchanges, len(scan.rounds.starts), key=lambda each: each.round)
        scan.rounds.exchanges, scan.previous = earlier.exchanges[:finished], entries[start - 1]
        scan.rounds.checkpoint = earlier.checkpoint
    for index in range(start, len(entries)):
        scan.take(index, entries[index])
    scan.close()
    scan.rounds.hosted_call_pending = bool(scan.hosted)
    return scan.rounds


def _answers(result: Part, call: Part) -> bool:
    """Gemini and Ollama need no ids, and then a result answers the first waiting call that has its name."""
    if result.call_id and call.call_id:
        return result.call_id == call.call_id
    return result.name == call.name if result.name else not call.call_id or not result.call_id


class _Scan:
    def __init__(self) -> None:
        self.rounds = Rounds()
        self.waiting: list[Exchange] = []
        self.overdue: list[Exchange] = []  # The calls whose round ended without their result.
        self.running: dict[str, Exchange] = {}
        self.hosted: set[str | None] = set()
        self.strays: list[PartRef] = []
        self.calls_hidden = False
        self.previous: Entry | None = None
        self.round_end = 0

    def take(self, index: int, entry: Entry) -> None:
        previous = self.previous
        same_turn = entry.joins and entry.role == "model" and previous is not None and previous.role == "model"
        # Responses lets a message stand between a call and its output.
        interjection = entry.joins and entry.role != "model" and bool(self.waiting)
        if entry.role == "user":
            self.hosted.clear()
        if entry.is_checkpoint:
            self.rounds.checkpoint = index
        if entry.role not in ("tool", "other") and not same_turn and not interjection:
            self.close()
            if not self.hosted:
                self.rounds.starts.append(index)
        elif index == 0 or (entry.role == "tool" and self._observes_again(entry)):
            self.rounds.starts.append(index)
        if entry.role in ("model", "tool"):
            self.round_end = index
            for at, part in enumerate(entry.parts):
                self.rounds.is_plain &= not (part.hosted or part.open or part.by_program)
                if part.hosted:
                    (self.hosted.add if part.open else self.hosted.discard)(part.call_id)
                elif part.kind == "call":
                    self._call(PartRef(entry, at))
                elif part.kind == "result":
                    self._result(PartRef(entry, at))
                elif part.open:
                    self.calls_hidden = True
        if entry.role != "other":
            self.previous = entry
        else:
            self.rounds.is_plain = False

    def close(self) -> None:
        if self.waiting:
            self.rounds.unanswered[self.round_end] = [each.call for each in self.waiting if each.call]
            self.overdue += self.waiting
            self.waiting = []
        if self.strays:
            self.rounds.orphans[self.round_end] = self.strays
            self.strays = []

    def _observes_again(self, entry: Entry) -> bool:
        """A run of text observations has no calls to keep together, so it can be cut anywhere."""
        follows_result = self.previous is not None and self.previous.role == "tool" and not self.waiting
        return follows_result and any(part.kind == "result" and part.call_id is None for part in entry.parts)

    def _add(self, call: PartRef | None, result: PartRef | None = None) -> Exchange:
        exchange = Exchange(call, result, len(self.rounds.starts) - 1)
        self.rounds.exchanges.append(exchange)
        return exchange

    def _call(self, call: PartRef) -> None:
        exchange = self._add(call)
        if call.part.open:
            self.running[call.part.call_id or ""] = exchange
        else:
            self.waiting.append(exchange)

    def _result(self, result: PartRef) -> None:
        call_id = result.part.call_id
        if call_id is None and (legacy := self.running.pop("", None)):
            legacy.result = result
            return
        if call_id is None:
            asked = self.previous if self.previous and self.previous.role == "model" else None
            self._add(next(asked.part_refs("text"), None) if asked else None, result)
            return
        for position, each in enumerate(self.waiting):
            if each.call and _answers(result.part, each.call.part):
                exchange = self.waiting.pop(position)
                break
        else:
            if call_id not in self.running:
                self._stray(result)
                return
            exchange = self.running.pop(call_id)
        if exchange.by_program:
            self.rounds.for_programs.append(result)
        if exchange.result:
            self._add(exchange.call, result)
        else:
            exchange.result = result
        if result.part.open:
            self.running[call_id] = exchange

    def _stray(self, result: PartRef) -> None:
        """A result that no call of its round waits for. The user may have spoken while its tool was running."""
        for exchange in reversed(self.overdue[-_MOST_OVERDUE:]):
            if exchange.call and not exchange.result and _answers(result.part, exchange.call.part):
                exchange.result, self.rounds.late[result.key] = result, exchange.call
                break
        else:
            self._add(None, result)
        if not self.calls_hidden:
            self.strays.append(result)
